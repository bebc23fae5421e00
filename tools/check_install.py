"""Check that each way of installing runs the main job outside the checkout: python tools/check_install.py PYTHON

PYTHON is that of an empty virtual environment.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = {"textgym": "textgym", "agents": "textgym/agents", "envs_configs": "textgym/envs_configs"}


def run(*command: object, **options: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True, **options)


def committed_files() -> set[Path]:
    paths = (Path(name) for name in run("git", "ls-files", *FOLDERS, cwd=ROOT).splitlines())
    return {Path(FOLDERS[path.parts[0]], *path.parts[1:]) for path in paths if path.as_posix() not in FOLDERS.values()}


def check(python: str, source: object, folder: Path, editable: bool = False) -> None:
    folder.mkdir()
    no_compiler = os.environ | {"CC": "false", "CXX": "false"}
    run(python, "-m", "pip", "install", "-q", *["-e"] * editable, source, env=no_compiler)
    elsewhere = {"cwd": folder, "env": no_compiler | {"HOME": str(folder)}}
    if not editable:
        package = Path(run(python, "-c", "import textgym; print(textgym.__file__)", **elsewhere)).parent
        files = (path for path in package.rglob("*") if path.is_file() and path.parent.name != "__pycache__")
        if difference := {path.relative_to(package.parent) for path in files} ^ committed_files():
            sys.exit(f"{source} and the tree differ in: {sorted(map(str, difference))}")
    run(Path(python).with_name("textgym"), "train", "updates=3", **elsewhere)
    run(python, "-m", "pip", "uninstall", "-q", "-y", "textgym")
    print(f"{source} trains on {run(python, '--version').strip()}.")


def main(python: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, clone = Path(scratch), Path(scratch, "clone")
        run("git", "clone", "-q", "-c", "core.symlinks=false", ROOT, clone)  # as Git does on Windows
        run(sys.executable, "-m", "build", "--outdir", folder, clone, stderr=subprocess.STDOUT)  # by way of the sdist
        check(python, clone, folder / "editable", editable=True)  # first: the others leave kernels that would hide it
        check(python, next(folder.glob("*.whl")), folder / "wheel")
        check(python, f"git+{ROOT.as_uri()}", folder / "git")


if __name__ == "__main__":
    main(sys.argv[1])
