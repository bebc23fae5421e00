"""The rows of CSV and TSV files, each with its line number."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from textgym.data.columns import COLUMNS_ADVICE as COLUMNS_ADVICE
from textgym.data.columns import LAYOUTS, REFERENCE_COLUMNS, UNNAMED, Column, column_key, names_references
from textgym.data.text_files import format_of, read_text
from textgym.errors import InputError

Rows = Iterator[tuple[int, Mapping[Any, Any]]]
TABLE_FORMATS = (".csv", ".tsv", ".tab")
SEPARATORS = ",\t;|"

_Cells = Iterator[tuple[int, list[str]]]
_HEADER_WITHIN = 50  # lines: a title and notes may stand above it
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*(?=\n|\Z)', re.IGNORECASE)  # Excel's

csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))


def table_rows(path: Path, *known: Column) -> Rows:
    """Rows by column name, under the first row that holds a known column; by position if that is a number."""
    text = read_text(path)
    if "\ufeff" in text and (header := text.partition("\n")[0]):  # joined to a file whose last line had no ending
        text = text.replace(f"\ufeff{header}\n", f"\n{header}\n")
    if "\r" not in text:
        return _rows(path, text, known)
    # A lone carriage return ends a row only if whole rows result, which a single column cannot show.
    with contextlib.suppress(InputError):
        rows = list(_rows(path, text.replace("\r", "\n"), known))
        if rows and (len(rows[0][1]) > 1 or len(rows) == len(list(_rows(path, text.replace("\r", " "), known)))):
            return iter(rows)
    return _rows(path, text.replace("\r", " "), known)


def is_header(line: str) -> bool:
    """Whether the line names a column of prompts and one of references."""
    return any(_are_usual(_names_in(line, separator)) for separator in SEPARATORS)


def _are_usual(names: Sequence[str]) -> bool:
    return not {"prompt", *LAYOUTS}.isdisjoint(names) and any(map(names_references, names))


def _rows(path: Path, text: str, known: Sequence[Column]) -> Rows:
    separators = SEPARATORS if format_of(path) == ".csv" else "\t" + SEPARATORS
    if declared := _SEPARATOR_LINE.match(text):
        separators, text = declared[1], text[declared.end() :]
    if isinstance(known[0], int):
        separator = _even_separator(path, text, separators)
        return _by_number(path, _cells(path, text, separator), separator)
    separator, header_line, column = _find_header(path, text, separators, list(map(column_key, known)))
    cells = itertools.dropwhile(lambda row: row[0] < header_line, _cells(path, text, separator, header_line))
    return _by_name(path, cells, separator, column)


def _by_name(path: Path, rows: _Cells, separator: str, column: str) -> Rows:
    head = list(itertools.islice(rows, 5))
    if not head or column not in (header := _names(head[0][1])):
        raise InputError(f"{path}: a quote above the header is not closed. Delete the lines above the header.")
    indices = [cells[0].strip() for _, cells in head[1:]]
    if not header[0] and indices[1:] and all(indices[1:]) and not indices[0]:
        raise InputError(f"{path}, line {head[1][0]}: this looks like a second row of the header. Keep one row.")
    starts = {*header, *REFERENCE_COLUMNS, "", "id", f"# {header[0]}"}
    names, place, width = _labels(path, head[0][0], header), header.index(column), _width(header)
    for line, cells in itertools.chain(head[1:], rows):
        if cells[0].strip().lower() in starts or (len(cells) > place and cells[place] == column):
            again = _names(cells)
            if again == header or (column in again and (set(again) == set(header) or _are_usual(again))):
                names, place, width = _labels(path, line, again), again.index(column), _width(again)
                continue  # another header, where files were joined
        if len(cells) == len(names) or _is_row(path, line, cells, separator, width, len(names)):
            yield line, dict(zip(names, cells, strict=False))


def _by_number(path: Path, rows: _Cells, separator: str) -> Rows:
    """A header is passed over if it has the usual names, or the numbers that pandas gives to columns."""
    head = list(itertools.islice(rows, 2))
    if not head:
        return
    first = head[0][1]
    indexed = not first[0]
    numbered = first[indexed:] == list(map(str, range(len(first) - indexed)))
    numbered = numbered and not all(map(str.isdecimal, head[-1][1][indexed:]))
    header = first if numbered or _are_usual(_names(first)) else None
    names = range(-(numbered and indexed), len(first) - (numbered and indexed))
    for line, cells in itertools.chain(head, rows):
        if cells != header and (len(cells) == len(names) or _is_row(path, line, cells, separator, *[len(names)] * 2)):
            yield line, dict(zip(names, cells, strict=False))


def _is_row(path: Path, line: int, cells: list[str], separator: str, fewest: int, most: int) -> bool:
    """For a line of another width than the header. Blank cells may be added or missing at its end."""
    if _SEPARATOR_LINE.fullmatch(separator.join(cells)):
        return False
    if len(cells) < fewest or "".join(cells[most:]).strip():
        advice = "Fill in the row, and put quotes around any text that holds a line break"
        advice = advice if len(cells) < fewest else f"Put quotes around any text that holds {separator!r}"
        raise InputError(f"{path}, line {line}: {len(cells)} fields where {fewest} were expected. {advice}.")
    return True


def _names(cells: list[str]) -> list[str]:
    """NumPy's `savetxt` writes its header as a comment."""
    return [column_key(re.sub(r"^# ?(?=\w)", "", cell) if not place else cell) for place, cell in enumerate(cells)]


def _names_in(line: str, separator: str) -> list[str]:
    return _names(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))


def _labels(path: Path, line: int, names: list[str]) -> list[str]:
    if twice := {name for name in names if name and names.count(name) > 1}:
        raise InputError(
            f"{path}, line {line}: two columns are named {min(twice)!r}. Rename one, as to {min(twice) + '2'!r}."
        )
    return [name or f"{UNNAMED}{place}" for place, name in enumerate(names)]


def _width(names: list[str]) -> int:
    return max(place for place, name in enumerate(names, 1) if name)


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


def _find_header(path: Path, text: str, separators: str, known: list[str]) -> tuple[str, int, str]:
    """The separator, the header's line, and the known column that it holds. Comments are tried last."""
    lines = list(enumerate(_first_lines(text), 1))
    headers = [
        (separator, number, _names_in(line, separator))
        for number, line in sorted(lines, key=lambda each: each[1].startswith("#") and not is_header(each[1]))
        for separator in separators
    ]
    for column, (separator, number, names) in itertools.product(known, headers):
        if column in names:
            return separator, number, column
    if not text.strip():
        raise InputError(f"{path} is empty.")
    number, line = next(((number, line) for number, line in lines if line.strip()), (1, ""))
    raise InputError(
        f"{path}, line {number}: no column is named {known[0]!r}; the file starts with {line.strip()!r:.100}. "
        f"{COLUMNS_ADVICE}, by number from 0 if there is no header."
    )


def _cells(path: Path, text: str, separator: str, header_line: int = 0) -> _Cells:
    """The rows that are not blank."""
    quoting: Any = csv.QUOTE_NONE if separator == "\t" and not _quotes_fields(text) else csv.QUOTE_MINIMAL
    padded = not header_line or not _has_indents(text, separator, header_line)
    reader = csv.reader(io.StringIO(text), delimiter=separator, quoting=quoting, strict=True, skipinitialspace=padded)
    line = 1
    try:
        for cells in reader:
            if cells and (cells[-1].strip() or any(map(str.strip, cells))):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quote is not closed, or text follows it ({error}). "
            'Put quotes around the whole field and double each " inside it.'
        ) from None


def _has_indents(text: str, separator: str, header_line: int) -> bool:
    """Whether spaces that start a cell are its text's, as in code, and not padding, which the header would have too."""
    if f"{separator}    " not in text or f"{separator} " in separator + _first_lines(text)[header_line - 1]:
        return False
    return not re.search(f'{re.escape(separator)} +"(?!")', text)


def _quotes_fields(text: str) -> bool:
    """Whether a TSV file's quotes wrap fields, as a spreadsheet's do, or are plain text, as a corpus's are."""
    if '"' not in text:
        return False

    def rows(quoting: Any = csv.QUOTE_MINIMAL) -> Iterator[list[str]]:
        return filter(None, csv.reader(io.StringIO(text), delimiter="\t", quoting=quoting, strict=True))

    try:
        if not any("\t" in cell for cells in rows() for cell in cells):
            return True
        return len(set(map(len, rows()))) == 1 < len(set(map(len, rows(csv.QUOTE_NONE))))
    except csv.Error:
        return False
