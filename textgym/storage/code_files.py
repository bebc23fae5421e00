"""Find the files behind a name such as `mine.py:reward` or `package.module:reward`, without running any of them."""

import ast
import contextlib
import importlib.util
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path


def code_file(name: str) -> Path | None:
    """The file that defines it; None if there is none."""
    place = name.rpartition(":")[0]
    if place.endswith(".py"):
        path = Path(place).expanduser().resolve()
        return path if path.is_file() else None
    top, *inner = place.split(".")
    with contextlib.suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(top) or PathFinder.find_spec(top, [str(Path.cwd())])
        for part in inner:
            folders = spec and spec.submodule_search_locations
            spec = PathFinder.find_spec(part, list(folders)) if folders else None
        if spec and spec.origin and Path(spec.origin).is_file():
            return Path(spec.origin).resolve()
    return None


def code_files(name: str) -> list[Path]:
    """That file, then the modules beside it that it imports, and those that they import."""
    if (first := code_file(name)) is None:
        return []
    root = first.parent
    while not name.rpartition(":")[0].endswith(".py") and (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    is_library = root.name in ("site-packages", "dist-packages")  # then its neighbours are not the user's
    files = [first]
    for file in () if is_library else files:
        files += [found for found in dict.fromkeys(_imported(file, root)) if found not in files]
    return files


def _imported(file: Path, root: Path) -> Iterator[Path]:
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except SyntaxError, ValueError:
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _modules_along(root, alias.name.split("."))
        elif isinstance(node, ast.ImportFrom):
            start = file.parents[min(node.level, len(file.parents)) - 1] if node.level else root
            for alias in node.names:
                yield from _modules_along(start, [*(node.module.split(".") if node.module else ()), alias.name])


def _modules_along(folder: Path, parts: Sequence[str]) -> Iterator[Path]:
    for part in parts if parts[0] != "textgym" else ():
        yield from filter(Path.is_file, (folder / f"{part}.py", folder / part / "__init__.py"))
        folder /= part
