"""The texts that a value holds: one in a record, or a table's cell in which pandas or NumPy wrote it."""

import ast
import contextlib
import json
import re
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from textgym.errors import InputError
from textgym.text.conversations import Conversation, holds_messages

GIVEN_TWICE = object()
"""Stands for the value of a key that a JSON object repeats."""

_EMPTY = frozenset({"nan", "NaN", "<NA>", "#N/A"})
_FORMULA_ERRORS = frozenset({"#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#ERROR!"})
_MARKERS = _EMPTY | _FORMULA_ERRORS
_QUOTED = r"""[bu]?(?:'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+")"""
_SCALAR = re.compile(rf"np\.(?:str|bytes)_\(({_QUOTED})\)|(?=b)({_QUOTED})")
_OPENING = re.compile(r"[\[({]|array\(\[|Index\(\[")
_PYTHON_DICT = re.compile(r"\[?\{(.*, )?'(text|content)': .*\}\]?\Z", re.DOTALL)
_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](role|content)["']\s*:.*\]\s*""", re.DOTALL)
_PANDAS_ARRAY = re.compile(r"(?:<\w+>\n)?(\[.*\])\n(?:Length: \d+, dtype: |Categories \().*", re.DOTALL)
_SERIES_END = re.compile(r"\n(?:Name: .*, )?(?:Length: \d+, )?dtype: \w+\Z")
_PARTS = re.compile(
    rf"""[\s,]*+(?:
    (?P<text>{_QUOTED})
    | np\.(?:str|bytes)_\((?P<scalar>{_QUOTED})\)
    | (?P<empty>None|nan|NaN|null|<NA>|np\.float\d+\(nan\))
    | (?P<gap>\.\.\.|…)
    | (?P<number>-?\d[\d.e+-]*|True|False)
    | (?P<open>(?:array\(|list\(|Index\()?[\[({{])
    | (?P<close>[\])}}])
    | (?:dtype|name)=(?:{_QUOTED}|\w+(?:\(\))?) | shape=\([\d,\ ]*\) | length=\d+
    | (?P<other>.))""",
    re.VERBOSE | re.DOTALL,
)
_AS_JSON = "Save the table as JSON Lines: frame.to_json(FILE, orient='records', lines=True)."


def texts_of(value: Any) -> Sequence[str]:
    """Text, a number or a collection of texts, as Python, NumPy or pandas holds it. A missing item is blank."""
    if isinstance(value, str):
        return (value if isinstance(value, Conversation) else str(value),)
    if type(value) is list and set(map(type, value)) <= {str}:
        return value
    if value is GIVEN_TWICE:
        raise InputError("is given twice. Give it once, with a list if there are several texts.")
    if is_missing(value):
        return ()
    if isinstance(value, int | float | Decimal | np.number) and not isinstance(value, bool):
        return (str(value),)
    if isinstance(value, bytes):
        return (_decoded(value),)
    if holds_messages(value):
        return (Conversation(value),)
    if hasattr(value, "tolist"):
        return texts_of(value.tolist())
    if isinstance(value, list | tuple | set | frozenset):
        items = ["" if is_missing(item) else item for item in value]
        if all(isinstance(item, str | bytes) for item in items):
            texts = [_decoded(item) for item in items]
            return texts if isinstance(value, Sequence) else sorted(texts)
    raise InputError(f"must hold text or a list of texts, not {value!r:.60}.")


def is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT))


def _decoded(text: str | bytes) -> str:
    try:
        return text.decode() if isinstance(text, bytes) else str(text)
    except UnicodeDecodeError:
        raise InputError("holds bytes that are not UTF-8. Decode them first.") from None


def texts_in_cell(cell: str, is_prompt: bool = False) -> Sequence[str]:
    """The texts of a list, array, tuple or set that is written out; any other cell is one text.

    A prompt may well be about a tuple or a nested list, so there only a list of texts is taken apart.
    """
    if len(cell) < 8 and cell in _MARKERS:  # the length spares hashing long texts
        if cell in _FORMULA_ERRORS:
            raise InputError(f"holds the spreadsheet error {cell}. Format the column as text and enter it again.")
        return (cell,) if is_prompt and cell == "nan" else ()
    if "\n" in cell:
        if array := _PANDAS_ARRAY.fullmatch(cell):
            if "\\" in cell or (texts := _items(array[1], is_prompt)) is None:
                raise InputError(f"holds a printed pandas array, which does not escape its quotes. {_AS_JSON}")
            return texts
        if not is_prompt and _SERIES_END.search(cell):
            raise InputError("holds a printed Series, whose texts may be cut short. Store Series.tolist() instead.")
    if cell[:1] not in "[({ abnI":
        return (cell,)
    if _MESSAGES.fullmatch(cell):
        return (Conversation(_messages_in(cell)),)
    literal = cell.strip()
    if literal.startswith("['") and literal.endswith("...") and "]" not in literal:
        raise InputError(f"holds a list that was cut short with '...'. {_AS_JSON}")
    if literal[-1:] not in "])}'\"":
        return (cell,)
    if scalar := _SCALAR.fullmatch(literal):
        return (_unquoted(scalar[1] or scalar[2]),)
    if not _OPENING.match(literal) or (is_prompt and literal[0] in "({"):
        return (cell,)
    if not is_prompt and _PYTHON_DICT.match(literal):
        raise InputError(f"holds a dict, {literal!r:.60}. {_AS_JSON} Then name the field, as in answers.text.")
    texts = _items(literal, is_prompt)
    return (cell,) if texts is None else texts


def _messages_in(cell: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return parse(cell.strip())
    raise InputError(f"holds messages that cannot be read. {_AS_JSON}")


def _items(literal: str, is_prompt: bool) -> list[str] | None:
    """None if this is only text in brackets. Python's own parser will not do: it joins `'a' 'b'` into one text."""
    if literal.startswith('["'):
        with contextlib.suppress(ValueError, RecursionError):
            if set(map(type, texts := json.loads(literal))) == {str}:
                return list(texts)
    kinds: list[str | None] = []
    items, depth = [], 0
    for part in _PARTS.finditer(literal):
        kind = part.lastgroup
        if kind == "other" or (kinds and not depth and kind not in ("close", None)):
            return None
        kinds.append(kind)
        depth += (kind == "open") - (kind == "close" and depth > 0)
        if kind in ("text", "scalar", "empty"):
            items.append("" if kind == "empty" else part[kind])
    if depth or (literal[0] == "(" and not re.search(r"""['")],""", literal)):
        return None
    if not any(items):
        return items if literal[0] == "[" and not is_prompt and not {"number", "gap"}.intersection(kinds) else None
    if "gap" in kinds:
        raise InputError(f"holds an array whose middle was left out as '...'. {_AS_JSON}")
    if kinds.count("open") > 1 or "number" in kinds:
        if is_prompt:
            return None
        raise InputError(f"must hold text or a list of texts, not {literal!r:.60}. Make each item one text.")
    return [item and _unquoted(item) for item in items]


def _unquoted(quoted: str) -> str:
    if "\\" not in quoted:
        return quoted.lstrip("bu")[1:-1]
    try:
        value = ast.literal_eval(quoted)
    except SyntaxError:
        raise InputError(f"holds {quoted:.60}, whose backslashes cannot be read. {_AS_JSON}") from None
    return _decoded(value)
