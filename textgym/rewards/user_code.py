"""Users' functions and classes, by the names that YAML and the command line give them."""

import functools
import hashlib
import importlib
import sys
import traceback
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from textgym.errors import InputError, unknown
from textgym.settings import NameTaken
from textgym.storage.files import content_hash
from textgym.storage.trust import Untrusted
from textgym.storage.trust import names_code as names_code

_FILE_MODULE = "_textgym_file_"
IMPORTED: list[str] = []
"""What `import_extensions` has run, which a new process must run too."""


def import_name(name: str | Untrusted) -> Any:
    """What `module:name` or `file.py:name` stands for."""
    if isinstance(name, Untrusted):
        raise name.refusal()
    place, _, attribute = name.rpartition(":")
    if "<" in attribute:
        raise InputError(f"The function {name!r} cannot be loaded by name. Define it with `def` at a file's top level.")
    module = _module(place)
    try:
        found = functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        defined = [key for key, value in vars(module).items() if callable(value)]
        raise unknown(f"name in {place}:", attribute, defined) from None
    if not callable(found):
        raise InputError(f"{name!r} is neither a function nor a term class.")
    return found


def import_extensions(places: Iterable[str]) -> None:
    """Run files or modules, whose rewards, envs, objectives and policies can then be named."""
    for place in places:
        with warnings.catch_warnings(action="error", category=NameTaken):
            _module(place)
        IMPORTED.append(place)


def _module(place: str) -> ModuleType:
    if place.endswith(".py"):
        path = Path(place).expanduser().resolve()
        if not path.is_file():
            raise InputError(f"There is no file {place}.")
        return _run_file(path, content_hash(path))
    try:
        _let_import_from(Path.cwd())
        return importlib.import_module(place)
    except (ImportError, ValueError, TypeError, NameTaken) as error:
        raise InputError(f"Cannot import {place!r}: {error}. A file's name ends in .py.") from None


def name_of(code: Any) -> str:
    """The name by which `import_name` finds a function or class that is defined at a module's top level."""
    code = code if hasattr(code, "__qualname__") else type(code)
    place = code.__module__
    if place == "__main__" or place.startswith(_FILE_MODULE):
        place = getattr(sys.modules[place], "__file__", place)
    return f"{place}:{code.__qualname__}"


def code_name(term: object) -> str | None:
    """That of a term's function or class, unless it is one of textgym's."""
    name = name_of(getattr(term, "function", None) or type(term))
    return None if name.startswith("textgym.") else name


def failure(error: Exception) -> str:
    """What went wrong in a user's code, and on which of its lines."""
    places = (
        f" ({frame.f_code.co_filename}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith("textgym.")
    )
    return f"{type(error).__name__}: {error}{next(places, '')}"


def _let_import_from(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


@functools.cache
def _run_file(path: Path, version: str) -> ModuleType:
    name = _FILE_MODULE + hashlib.sha256(bytes(path)).hexdigest()[:12]
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    _let_import_from(path.parent)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{path} failed to load: {failure(error)}") from error
    return module
