"""A record's columns apart from its prompt, as rewards see them."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from textgym.data.cells import is_missing
from textgym.data.columns import ABSENT, find
from textgym.errors import InputError


class MissingField(InputError, KeyError):
    __str__ = InputError.__str__  # a KeyError would quote it


class Fields(dict[Any, Any]):
    """Names match whatever their case, and `a.b` looks inside a nested value."""

    def __missing__(self, name: Any) -> Any:
        if (value := find(self, name)) is ABSENT:
            raise MissingField(f"there is no column {name!r}, {only(self)}")
        return value

    def get(self, name: Any, default: Any = None) -> Any:
        return default if (value := find(self, name)) is ABSENT else value


def own_copy(value: Any) -> Any:
    """With lists, dicts and arrays that a reward may change. A missing value is None."""
    if type(value) in (dict, Fields):
        return type(value)({key: own_copy(inner) for key, inner in value.items()})
    if type(value) is list:
        return [*map(own_copy, value)]
    return None if is_missing(value) else value.copy() if isinstance(value, set | np.ndarray) else value


def only(names: Iterable[Any]) -> str:
    """Says which columns there are."""
    listed = textwrap.shorten(", ".join(map(repr, names)), 200, placeholder=" ...")
    return f"only {listed}" if listed else "nor any other beside the prompt"


def checked_fields(given: Any, origin: str) -> Fields:
    if not isinstance(given, Mapping):
        raise InputError(f"{origin}: fields must be a dict, such as {{'answer': '42'}}, not {given!r:.60}.")
    return Fields(given)
