"""Which of a record's columns hold its prompt and its references."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from textgym.errors import InputError
from textgym.settings import Settings

Column = str | int
ABSENT = object()
COLUMNS_ADVICE = "Name yours with columns={'prompt': ..., 'references': ...}"
UNNAMED = "unnamed: "
"""With its number, the name of a column whose header is blank, as in pandas."""
REFERENCE_COLUMNS = ("references", "reference", "completion", "response", "target")
LAYOUTS = {"article": "highlights", "document": "summary", "mr": "ref", "image": "caption"}
"""CNN/Daily Mail, Gigaword, E2E and Flickr."""

_REFERENCE_STEMS = ("references", "reference", "refs", "ref")
_NUMBERED = re.compile(r"([a-z]+)(?:[\W_]*(\d+)[)\]]?|[ _-]([a-z]))")


class Columns(Settings):
    """Where a record keeps its text. `a.b` looks inside a nested record; numbers count columns from 0."""

    prompt: Column = "prompt"
    references: Column | tuple[Column, ...] | None = None
    """By default any column named `references`, `reference`, `completion`, `response` or `target`, with its numbered
    fellows, such as `reference2`. `[]` takes none."""


def column_key(name: object) -> str:
    """Column names match whatever their case and the spaces around them."""
    return str(name).strip().lstrip("\ufeff").lower()


def find(row: Mapping[Any, Any], column: Column) -> Any:
    """The column's value, or `ABSENT`."""
    if column in row:
        return row[column]
    for key, value in row.items():
        if column_key(key) == column_key(column):
            return value
    outer, dot, inner = str(column).partition(".")
    nested = find(row, outer) if dot else None
    return find(nested, inner) if isinstance(nested, Mapping) else ABSENT


def no_column(row: Mapping[Any, Any], column: Column) -> InputError:
    present = textwrap.shorten(", ".join(map(repr, row)), 200, placeholder=" ...")
    return InputError(f"there is no column {column!r}, only {present}. {COLUMNS_ADVICE}.")


def prompt_names(columns: Columns) -> list[Column]:
    """The names that the prompt's column may have, the likeliest first."""
    return [columns.prompt, *(LAYOUTS if columns == Columns() else ())]


def names_references(name: str) -> bool:
    """Whether this is a usual name for a column of references, numbered or not."""
    stem = numbered[1] if (numbered := _NUMBERED.fullmatch(name)) else name
    return stem in (*REFERENCE_COLUMNS, *_REFERENCE_STEMS, *LAYOUTS.values())


class Layout(NamedTuple):
    """The columns in use."""

    prompt: Column
    references: tuple[Column, ...]
    group_by: Column | None
    unnamed: Column | None = None
    """A column without a name straight after references that were not named either; text in it is in doubt."""

    @classmethod
    def of(cls, row: Mapping[Any, Any], columns: Columns, group_by: Column | None) -> Layout:
        prompt = next((name for name in prompt_names(columns) if find(row, name) is not ABSENT), columns.prompt)
        group_by = prompt if group_by == columns.prompt else group_by
        if (named := columns.references) is not None:
            return cls(prompt, named if isinstance(named, tuple) else (named,), group_by)
        names = list(map(column_key, row))
        if prompt == columns.prompt:
            references = _usual_references(names, column_key(prompt))
        else:
            references = _family(names, LAYOUTS[str(prompt)]) or (LAYOUTS[str(prompt)],)
        last = max((place for place, name in enumerate(names) if name in references), default=len(names))
        unnamed = next((name for name in names[last + 1 : last + 2] if name.startswith(UNNAMED)), None)
        return cls(prompt, references, group_by, unnamed)


def _usual_references(names: list[str], prompt: str) -> tuple[str, ...]:
    others = [name for name in names if name != prompt]
    plain = next((name for name in REFERENCE_COLUMNS if name in names), None)
    if plain in _REFERENCE_STEMS:
        return (plain, *_numbered(others, _REFERENCE_STEMS))
    numbered = _numbered(others, _REFERENCE_STEMS)
    if plain and numbered:
        raise InputError(f"either {plain!r} or {numbered[0]!r} could hold the references. {COLUMNS_ADVICE}.")
    if plain:
        return (plain, *_numbered(others, [plain]))
    # Alone, `ref` is often an id, and `response_1` and `response_2` are a pair to choose between.
    return _family(others, "ref", _REFERENCE_STEMS) if numbered else _numbered(others, ["target"])


def _family(names: list[str], plain: str, stems: Iterable[str] = ()) -> tuple[str, ...]:
    return (*[plain] * (plain in names), *_numbered(names, [plain, *stems]))


def _numbered(names: list[str], stems: Iterable[str]) -> tuple[str, ...]:
    """Such as `reference2`, `ref_1`, `reference.1` and `reference_b`, in the order of their numbers."""
    found = [match for match in map(_NUMBERED.fullmatch, names) if match and match[1] in stems]
    found = [match for match in found if match[2] or match[1] in _REFERENCE_STEMS]
    return tuple(match[0] for match in sorted(found, key=lambda match: (int(match[2] or 0), match[0])))
