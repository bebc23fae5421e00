"""Check that a wheel, and an install from a git URL, hold every source file and run the main job elsewhere."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = {"textgym": "textgym", "agents": "textgym/agents", "envs_configs": "textgym/envs_configs"}


def run(*command: object, **options: object) -> str:
    return subprocess.check_output([sys.executable, *map(str, command)], text=True, **options)


def committed_files() -> set[Path]:
    names = subprocess.check_output(["git", "ls-files", *FOLDERS], cwd=ROOT, text=True).splitlines()
    paths = (Path(name) for name in names if not (ROOT / name).is_symlink())
    return {Path(FOLDERS[path.parts[0]], *path.parts[1:]) for path in paths}


def check(source: object, folder: Path) -> None:
    site = folder / "site"
    run("-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", site, source)
    installed = {path.relative_to(site) for path in (site / "textgym").rglob("*") if path.is_file()}
    if difference := installed ^ committed_files():
        sys.exit(f"{source} and the tree differ in: {sorted(map(str, difference))}")
    elsewhere = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(site), "HOME": str(folder)}}
    if not run("-c", "import textgym.agents as agents; print(agents.__file__)", **elsewhere).startswith(str(site)):
        sys.exit("textgym was not imported from the install.")
    run("-m", "textgym", "train", "updates=3", **elsewhere)
    print(f"{source} trains.")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subprocess.run(["git", "clone", "-q", ROOT, folder / "clone"], check=True)
        run("-m", "build", "--outdir", folder, folder / "clone", stderr=subprocess.STDOUT)  # by way of the sdist
        check(next(folder.glob("*.whl")), folder / "wheel")
        check(f"git+{ROOT.as_uri()}", folder / "git")


if __name__ == "__main__":
    main()
