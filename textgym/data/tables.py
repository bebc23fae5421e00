"""The rows of CSV, TSV and JSON files, each with its line number."""

import ast
import contextlib
import csv
import io
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from textgym.data.files import format_of, read_text
from textgym.errors import InputError

Rows = Iterator[tuple[int, Mapping[Any, Any]]]
JSON_FORMATS = (".jsonl", ".ndjson", ".json")
TABLE_FORMATS = (".csv", ".tsv", ".tab")
COLUMNS_ADVICE = "Name yours with columns={'prompt': ..., 'references': ...}"
_SEPARATORS = ",\t;|"
_HEADER_WITHIN = 50  # lines: a title and notes may stand above it

csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))


def column_key(name: object) -> str:
    """Column names match whatever their case and the spaces around them."""
    return str(name).strip().lower()


def json_rows(path: Path) -> Rows:
    """One object a line, objects spread over lines, or one array of objects."""
    text, decoder, skip = read_text(path), json.JSONDecoder(), json.decoder.WHITESPACE.match  # type: ignore[attr-defined]
    at, line = 0, 1
    while (start := skip(text, at).end()) < len(text):
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: this is not valid JSON ({error.msg}).") from None
        if isinstance(value, list):
            for row in value:  # each is found again, for its line
                first = skip(text, start + 1).end()
                yield (line := line + text.count("\n", start, first)), row
                start = skip(text, decoder.raw_decode(text, first)[1]).end()
                line += text.count("\n", first, start)
        else:
            yield line, value
        line += text.count("\n", start, at)


def table_rows(path: Path, known_column: str | int, *or_else: str) -> Rows:
    """Rows by column name, under the first row that holds a known column; by position if that is a number."""
    text = read_text(path)
    separators = _SEPARATORS if format_of(path) == ".csv" else "\t" + _SEPARATORS
    names: Sequence[Any] = ()
    if isinstance(known_column, int):
        separator, header_line = _even_separator(path, text, separators), 0
    else:
        separator, header_line, names = _find_header(path, text, separators, [column_key(known_column), *or_else])
    for line, cells in _cells(path, text, separator):
        if line <= header_line or not "".join(cells).strip():
            continue
        names = names or range(len(cells))
        if header_line and column_key(cells[0]) == names[0] and list(map(column_key, cells)) == names:
            continue  # the header again, where files were joined
        named = sum(name != "" for name in names)
        if len(cells) < named or "".join(cells[len(names) :]).strip():
            raise InputError(
                f"{path}, line {line}: {len(cells)} fields where {named} were expected. "
                f"Put quotes around any text that holds {separator!r}."
            )
        yield line, dict(zip(names, map(_text_or_list, cells), strict=False))


def _first_lines(text: str) -> list[str]:
    return list(itertools.islice(io.StringIO(text[: 1 << 20]), _HEADER_WITHIN))


def _even_separator(path: Path, text: str, separators: str) -> str:
    """With no header to go by, the one that cuts the first rows into as many cells each."""
    lines = [line for line in _first_lines(text) if line.strip()]
    counts = {each: {len(cells) for cells in csv.reader(lines, delimiter=each)} for each in separators}
    even = [each for each, found in counts.items() if len(found) == 1 and min(found) > 1]
    if len(even) > 1 and "\t" not in even:
        raise InputError(f"{path}: either {even[0]!r} or {even[1]!r} could part its columns. Add a header row.")
    return "\t" if "\t" in even else (even or separators)[0]


def _find_header(path: Path, text: str, separators: str, known: list[str]) -> tuple[str, int, list[str]]:
    lines = _first_lines(text)
    headers = [
        (separator, number, [column_key(cell) for cell in next(csv.reader([line], delimiter=separator), [])])
        for number, line in enumerate(lines, 1)
        for separator in separators
    ]
    for column, (separator, number, names) in itertools.product(known, headers):
        if column in names:
            if twice := {name for name in names if name and names.count(name) > 1}:
                raise InputError(f"{path}, line {number}: two columns are named {twice.pop()!r}. Rename one.")
            return separator, number, names
    if not text.strip():
        raise InputError(f"{path} is empty.")
    number, line = next(((number, line) for number, line in enumerate(lines, 1) if line.strip()), (1, ""))
    raise InputError(
        f"{path}, line {number}: no column is named {known[0]!r}; the file starts with {line.strip()!r:.100}. "
        f"{COLUMNS_ADVICE}, by number from 0 if there is no header."
    )


def _cells(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    quoting: Any = csv.QUOTE_NONE if separator == "\t" and not _quotes_fields(text) else csv.QUOTE_MINIMAL
    reader = csv.reader(io.StringIO(text), delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quote is not closed, or text follows it ({error}). "
            'Put quotes around the whole field and double each " inside it.'
        ) from None


def _quotes_fields(text: str) -> bool:
    """Whether a TSV file's quotes wrap fields, as a spreadsheet's do, or are plain text, as a corpus's are."""
    try:
        rows = csv.reader(io.StringIO(text), delimiter="\t", strict=True)
        return '"' in text and not any("\t" in cell for cells in rows for cell in cells)
    except csv.Error:
        return False


def _text_or_list(cell: str) -> str | list[str]:
    """pandas and spreadsheets write a list of references as its Python or JSON spelling."""
    if cell.startswith(("['", '["')):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            texts = ast.literal_eval(cell)
            if isinstance(texts, list) and all(isinstance(text, str) for text in texts):
                return texts
    return cell
