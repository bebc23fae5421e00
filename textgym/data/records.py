"""Prompts and references as text, from any one source."""

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, islice
from pathlib import Path
from typing import Any, NamedTuple

from textgym.data.files import format_of, read_lines
from textgym.data.tables import COLUMNS_ADVICE, JSON_FORMATS, TABLE_FORMATS, Rows, column_key, json_rows, table_rows
from textgym.errors import InputError
from textgym.limits import MAX_REFERENCES
from textgym.settings import Settings

Column = str | int
_ABSENT = object()
_REFERENCE_COLUMNS = ("references", "reference", "completion", "response", "target")
# CNN/Daily Mail, Gigaword, E2E and Flickr.
_LAYOUTS = {"article": "highlights", "document": "summary", "mr": "ref", "image": "caption"}
_UNREAD_FORMATS = (".xlsx", ".xls", ".ods", ".parquet", ".arrow", ".zip", ".tar", ".tgz", ".docx", ".pdf")


class Columns(Settings):
    """Where a record keeps its text. `a.b` looks inside a nested record; numbers count columns from 0."""

    prompt: Column = "prompt"
    references: Column | tuple[Column, ...] | None = None
    """By default any column named `references`, `reference`, `completion`, `response` or `target`."""


@dataclass
class Records:
    """Example i has `prompts[i]` and the next `counts[i]` of the references."""

    prompts: list[str] = field(default_factory=list)
    references: list[str] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)

    def grouped(self) -> list[list[str]]:
        """Each example's references."""
        texts = iter(self.references)
        return [list(islice(texts, count)) for count in self.counts]

    def where(self, keeps: Callable[[str], bool]) -> "Records":
        """The examples whose prompt passes."""
        kept = list(map(keeps, self.prompts))
        references = [text for group in compress(self.grouped(), kept) for text in group]
        return Records([*compress(self.prompts, kept)], references, [*compress(self.counts, kept)])


def is_plain(path: Path, columns: Columns) -> bool:
    """Whether the file is lines of text. Naming columns makes any text file a table."""
    return format_of(path) not in JSON_FORMATS + TABLE_FORMATS + _UNREAD_FORMATS and columns == Columns()


def read_file(path: Path, columns: Columns, group_by: Column | None) -> Records:
    file_format = format_of(path)
    if file_format in _UNREAD_FORMATS:
        raise InputError(f"{path}: textgym does not read {file_format} files. Save it as CSV or JSON Lines.")
    if file_format in JSON_FORMATS:
        return from_rows(json_rows(path), f"{path}, line", columns, group_by)
    if not is_plain(path, columns):
        return read_table(path, columns, group_by)
    prompts = [line for line in read_lines(path) if line.strip()]
    return Records(prompts, [], [0] * len(prompts))


def read_table(path: Path, columns: Columns, group_by: Column | None) -> Records:
    rows = table_rows(path, columns.prompt, *(_LAYOUTS if columns == Columns() else ()))
    return from_rows(rows, f"{path}, line", columns, group_by)


def read_objects(objects: Iterable[Any], columns: Columns, group_by: Column | None) -> Records:
    """From dicts, as in a list or a Hugging Face data set, or from bare prompts."""
    rows = ({columns.prompt: item} if isinstance(item, str) else item for item in objects)
    return from_rows(enumerate(rows, 1), "data, record", columns, group_by)


def read_parallel(prompts: Path, references: Sequence[Path]) -> Records:
    """Line i of each reference file belongs to line i of the prompts. Lines blank in every file are passed over."""
    if len(references) > MAX_REFERENCES:
        raise InputError(f"An example may have at most {MAX_REFERENCES:,} references.")
    paths = [prompts, *references]
    files = [read_lines(path) for path in paths]
    lengths = [_without_blank_end(lines) for lines in files]
    longest = lengths.index(max(lengths))
    for path, lines, length in zip(paths, files, lengths, strict=True):
        if len(lines) < lengths[longest]:
            raise InputError(
                f"{paths[longest]} has {lengths[longest]:,} lines but {path} has {length:,}. "
                "Parallel files need one line for each example."
            )
    records = Records()
    for number, (prompt, *texts) in enumerate(zip(*files, strict=False), 1):
        given = [text for text in texts if text.strip()]
        if given:
            records.prompts.append(prompt)
            records.references += given
            records.counts.append(len(given))
        elif prompt.strip():
            raise InputError(f"{references[0]}, line {number}: the reference is empty. Fill it in.")
    return records


def read_hypotheses(path: Path, references: Sequence[Path]) -> tuple[list[str], list[list[str]] | None]:
    """A hypothesis on each line, where a blank one is an empty output; and its references, if any."""
    if references:
        records = read_parallel(path, references)
        hypotheses, groups = records.prompts, records.grouped()
    else:
        lines = read_lines(path)
        hypotheses, groups = lines[: _without_blank_end(lines)], None
    if not hypotheses:
        raise InputError(f"{path} is empty.")
    return hypotheses, groups


def _without_blank_end(lines: list[str]) -> int:
    length = len(lines)
    while length and not lines[length - 1].strip():
        length -= 1
    return length


def from_rows(rows: Rows, unit: str, columns: Columns, group_by: Column | None) -> Records:
    records = Records()
    groups: dict[str, tuple[str, list[str]]] = {}
    layout = None
    for number, row in rows:
        try:
            if not isinstance(row, dict | Mapping):
                raise InputError(f"expected a record with a {columns.prompt!r} field, not {row!r:.60}.")
            layout = layout or _Layout.of(row, columns, group_by)
            if not layout.references and _usual_references(row):
                raise InputError("this record has references, and the first has none.")
            prompt = " ".join(_texts(row, layout.prompt))
            references = _references(row, layout.references)
            if layout.group_by is None:
                records.prompts.append(prompt)
                records.references += references
                records.counts.append(len(references))
            else:
                first_prompt, shared = groups.setdefault(" ".join(_texts(row, layout.group_by)), (prompt, []))
                if first_prompt != prompt:
                    raise InputError(f"the prompt differs from an earlier one with the same {group_by!r}.")
                shared += references
                references = shared
            if len(references) > MAX_REFERENCES:
                raise InputError(f"an example may have at most {MAX_REFERENCES:,} references.")
        except InputError as error:
            raise InputError(f"{unit} {number}: {error}") from None
    for prompt, references in groups.values():
        records.prompts.append(prompt)
        records.references += references
        records.counts.append(len(references))
    return records


class _Layout(NamedTuple):
    """The columns in use, as the first record settles them."""

    prompt: Column
    references: tuple[Column, ...]
    group_by: Column | None

    @classmethod
    def of(cls, row: Mapping[Any, Any], columns: Columns, group_by: Column | None) -> "_Layout":
        prompt, references = columns.prompt, columns.references
        if columns == Columns() and _find(row, prompt) is _ABSENT:
            known = (pair for pair in _LAYOUTS.items() if _find(row, pair[0]) is not _ABSENT)
            prompt, references = next(known, (prompt, references))
        if references is None:
            references = _usual_references(row)
        several = references if isinstance(references, tuple) else (references,)
        return cls(prompt, several, prompt if group_by == columns.prompt else group_by)


def _usual_references(row: Mapping[Any, Any]) -> tuple[str, ...]:
    names = set(map(column_key, row))
    return tuple(column for column in _REFERENCE_COLUMNS if column in names)[:1]


def _references(row: Mapping[Any, Any], columns: Sequence[Column]) -> list[str]:
    """With several columns some may be blank, as where examples have more or fewer references."""
    texts = [text for column in columns for text in _texts(row, column)]
    given = [text for text in texts if text.strip()]
    if columns and (not given or (len(columns) == 1 and len(given) < len(texts))):
        raise InputError("a reference is empty. Fill it in or remove the record.")
    return given


def _texts(row: Mapping[Any, Any], column: Column) -> Sequence[str]:
    value = _find(row, column)
    if isinstance(value, str):
        return (value,)
    if value is _ABSENT:
        present = textwrap.shorten(", ".join(map(repr, row)), 200, placeholder=" ...")
        raise InputError(f"there is no column {column!r}, only {present}. {COLUMNS_ADVICE}.")
    if value is None or value != value:  # NaN is how pandas spells an empty cell
        return ()
    if type(value) in (int, float):
        return (str(value),)
    if isinstance(value, list | tuple) and all(isinstance(text, str) for text in value):
        return value
    raise InputError(f"{column!r} must hold text or a list of texts, not {value!r:.60}.")


def _find(row: Mapping[Any, Any], column: Column) -> Any:
    if column in row:
        return row[column]
    for key, value in row.items():
        if column_key(key) == column_key(column):
            return value
    outer, dot, inner = str(column).partition(".")
    nested = _find(row, outer) if dot else None
    return _find(nested, inner) if isinstance(nested, Mapping) else _ABSENT
