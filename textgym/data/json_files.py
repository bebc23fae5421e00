"""The records of JSON and JSON Lines files, in any of the shapes that pandas gives them."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from textgym.data.cells import GIVEN_TWICE
from textgym.data.columns import ABSENT, Columns, Layout, find, prompt_names
from textgym.data.text_files import read_text
from textgym.errors import InputError
from textgym.text.conversations import holds_messages

JSON_FORMATS = (".jsonl", ".ndjson", ".json")
Values = Iterator[tuple[int, Any]]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        counts = Counter(key for key, _ in pairs)
        fields |= {key: GIVEN_TWICE for key, value in pairs if counts[key] > 1 and value != fields[key]}
    return fields


def json_values(path: Path, *, mark_repeats: bool = True) -> Values:
    """Each value with its line: one a line, spread over lines, or in an array.

    Repeated keys are looked for in the first value only, since that makes reading up to twice as slow.
    """
    text, skip = read_text(path), json.decoder.WHITESPACE.match  # type: ignore[attr-defined]
    plain = json.JSONDecoder().raw_decode
    decode = json.JSONDecoder(object_pairs_hook=_object).raw_decode if mark_repeats else plain
    at, line = 0, 1
    while (start := skip(text, at).end()) < len(text):
        line += text.count("\n", at, start)
        try:
            value, at = (plain if text[start] == "[" else decode)(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: this is not valid JSON ({error.msg}).") from None
        except (RecursionError, ValueError) as error:
            raise InputError(f"{path}, line {line}: this JSON cannot be read ({error}).") from None
        if isinstance(value, list):
            for _ in value:  # each is read again, for its line
                first = skip(text, start + 1).end()
                (item, end), decode = decode(text, first), plain
                yield (line := line + text.count("\n", start, first)), item
                start = skip(text, end).end()
                line += text.count("\n", first, start)
        else:
            yield line, value
        line += text.count("\n", start, at)
        decode = plain


def json_rows(path: Path, columns: Columns) -> tuple[Values, str]:
    """The numbered records, and what their numbers count: lines, or the records of an object that is a table."""
    values = json_values(path)
    head = list(itertools.islice(values, 2))
    values = itertools.chain(head, values)
    if not head:
        return values, "line"
    line, first = head[0]
    try:
        if _table(first, columns) is not None:
            return enumerate((row for _, value in values for row in _rows_of(value, columns)), 1), "record"
        if len(head) == 1 and _has_even_lists(first, columns) and read_text(path).lstrip()[0] == "{":
            raise InputError(
                "this could be a table with a list for each column, or one example whose prompt is in parts. "
                "Write an object for each example, all inside [ ], as pandas does with orient='records'."
            )
    except InputError as error:
        raise InputError(f"{path}, line {line}: {error}") from None
    return values, "line"


def _rows_of(value: Any, columns: Columns) -> list[Any]:
    rows = _table(value, columns)
    return [value] if rows is None else rows


def _table(value: Any, columns: Columns) -> list[Any] | None:
    """The rows of an object that is a whole table; None for anything else."""
    if not isinstance(value, dict) or not value:
        return None
    prompt = _prompt_of(value, columns)
    if isinstance(data := value.get("data"), list) and (prompt is ABSENT or "columns" in value):
        if isinstance(names := value.get("columns"), list):  # orient="split"
            if not all(isinstance(row, list) and len(row) == len(names) for row in data):
                return None
            return [_object([*zip(map(str, names), row, strict=True)]) for row in data]
        if "schema" in value:  # orient="table"
            return data
    if all(isinstance(part, dict) for part in value.values()):
        labels = dict.fromkeys(label for part in value.values() for label in part)
        if all(_prompt_of(part, columns) is not ABSENT for part in value.values()) and not _is_by_column(value):
            return None if isinstance(prompt, str | list) else list(value.values())  # orient="index"
        if prompt is ABSENT or isinstance(prompt, dict):  # orient="columns"
            rows = [{name: part.get(label) for name, part in value.items()} for label in labels]
            return rows if rows and _prompt_of(rows[0], columns) is not ABSENT else None
    if _has_even_lists(value, columns):  # a list for each column, which is certain if they hold lists in turn
        lists = {name: part for name, part in value.items() if isinstance(part, list) and len(part) == len(prompt)}
        references = (find(value, name) for name in Layout.of(value, columns, None).references)
        if any(isinstance(item, list) for part in references for item in part):
            return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    return None


def _is_by_column(value: dict[str, Any]) -> bool:
    """Where rows and columns are both numbered, pandas' default is meant."""
    return all(map(str.isdecimal, itertools.chain(value, *value.values())))


def _prompt_of(row: dict[str, Any], columns: Columns) -> Any:
    return next((value for name in prompt_names(columns) if (value := find(row, name)) is not ABSENT), ABSENT)


def _has_even_lists(value: Any, columns: Columns) -> bool:
    """Whether the prompt is a list of several, and any references are lists of as many."""
    if not isinstance(value, dict) or not isinstance(prompts := _prompt_of(value, columns), list) or len(prompts) < 2:
        return False
    references = (find(value, name) for name in Layout.of(value, columns, None).references)
    return not holds_messages(prompts) and all(
        isinstance(part, list) and len(part) == len(prompts) for part in references
    )
