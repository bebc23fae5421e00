"""Whether the code that a run's config names may run. What the user has trusted is kept outside any run folder.

A name is trusted if the user vouched for its file's present content, or wrote the run themselves.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NoReturn

from textgym.errors import InputError
from textgym.registration import built_in_configs
from textgym.storage.code_files import code_file, code_files
from textgym.storage.files import cache_home, content_hash

_LEAD_TO_FILES = {"base", "recipe", "env", "id", "config"}  # keys that can name another YAML file, and so any code
_trusting = ContextVar("trusting", default=False)
_recorded: set[Path] = set()  # for a cache that cannot be written


class Untrusted:
    """Stands in a config for a name that may not run, so that an override can still replace it."""

    def __init__(self, name: str, origin: object) -> None:
        self.name, self.origin = name, origin

    def __repr__(self) -> str:
        return self.name

    def to_config(self) -> NoReturn:
        """It is never written into a config of the user's own."""
        raise self.refusal()

    def refusal(self) -> InputError:
        return InputError(
            f"{self.origin} names {self.name}, which could run any code, and which you have not trusted. "
            f"Read it, then add --trust to the command. From Python, name the function yourself."
        )


def names_code(name: object) -> bool:
    return isinstance(name, Untrusted) or (isinstance(name, str) and ":" in name)


@contextlib.contextmanager
def trusting(trust: bool = True) -> Iterator[None]:
    """Trust, from now on, the code of the runs that the block opens. This is `--trust`; False suspends it."""
    with _trusting.set(trust):
        yield


def guarded(keys: Mapping[str, Any], fingerprints: Mapping[str, Any], origin: Path) -> dict[str, Any]:
    """A run's keys, with `Untrusted` in the place of each reward or constraint that may not run."""

    def guard(name: str, is_reward: bool) -> str | Untrusted:
        if _is_trusted(name, fingerprints, origin.parent):
            return name
        if _trusting.get():
            _record(_content_entry(name))
            return name
        if not is_reward:
            raise Untrusted(name, origin).refusal()
        return Untrusted(name, origin)

    return dict(_with_names(keys, guard))


def vouch_for(keys: Mapping[str, Any]) -> None:
    """Trust the code in keys that the user gave."""
    for name in _names_in(keys):
        _record(_content_entry(name))


def remember_own(keys: Mapping[str, Any], fingerprints: Mapping[str, Any]) -> None:
    """Trust the code of a run that is being written, even after its author edits it."""
    for name in _names_in(keys):
        if not _was_vouched_for(name):  # someone else's stays trusted only as it is
            _record(_content_entry(name, "written"))
            _record(_own_entry(name, fingerprints))


def _is_trusted(name: str, fingerprints: Mapping[str, Any], folder: Path) -> bool:
    if _was_vouched_for(name) or _is_recorded(_content_entry(name, "written")):
        return True
    if not fingerprints:
        return False
    file = code_file(name)  # one inside the folder is replaced along with it
    return not (file and file.is_relative_to(folder.resolve())) and _is_recorded(_own_entry(name, fingerprints))


def _was_vouched_for(name: str) -> bool:
    return _is_recorded(_content_entry(name))


def _content_entry(name: str, kind: str = "vouched") -> object:
    files = [Path(name).resolve()] if os.path.isfile(name) else code_files(name)  # noqa: PTH113 (any length)
    return kind, _from_anywhere(name), [content_hash(file) for file in files]


def _own_entry(name: str, fingerprints: Mapping[str, Any]) -> object:
    return "own", _from_anywhere(name), fingerprints.get("reward")


def _from_anywhere(name: str) -> str:
    file = code_file(name)
    return f"{file}:{name.rpartition(':')[2]}" if file else name


def _path_of(entry: object) -> Path:
    return cache_home() / "trusted" / hashlib.sha256(repr(entry).encode()).hexdigest()


def _is_recorded(entry: object) -> bool:
    return (path := _path_of(entry)) in _recorded or path.is_file()


def _record(entry: object) -> None:
    path = _path_of(entry)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    except OSError:
        _recorded.add(path)


def _names_in(keys: Mapping[str, Any]) -> list[str]:
    names: list[str] = []
    _with_names(keys, lambda name, _: names.append(name))
    return names


def _with_names(value: Any, change: Callable[[str, bool], Any], path: tuple[str, ...] = ()) -> Any:
    """A copy in which `change(name, is_reward)` has replaced each name of code, or of a file that may name some."""
    in_reward, last = "reward" in path, path[-1] if path else None
    if value is None or path[:1] == ("started_with",) or (last == "data" and not in_reward):
        return value
    if last == "constraint" and not in_reward:
        return change(value, True) if isinstance(value, str) else value
    if last in ("schema", "chat_template_kwargs"):
        return value
    if isinstance(value, Mapping) and (in_reward or last == "env" or last not in _LEAD_TO_FILES):
        return {key: _with_names(inner, change, (*path, *str(key).split("."))) for key, inner in value.items()}
    if in_reward and last in ("reward", "name"):
        if isinstance(value, list | tuple):
            return [_with_names(inner, change, path) for inner in value]
        return change(value, True) if isinstance(value, str) and names_code(value) else value
    if last in _LEAD_TO_FILES and not in_reward:
        is_built_in = last in ("env", "id") and {str(value), f"textgym/{value}"} & built_in_configs().keys()
        return value if is_built_in else change(str(value), False)
    return value
