"""Prompts and references as text, from any one source."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, islice
from pathlib import Path
from typing import Any

from textgym.data.cells import texts_in_cell, texts_of
from textgym.data.columns import ABSENT, COLUMNS_ADVICE, Layout, column_key, find, no_column, prompt_names
from textgym.data.columns import Column as Column
from textgym.data.columns import Columns as Columns
from textgym.data.fields import Fields
from textgym.data.json_files import JSON_FORMATS, json_rows
from textgym.data.lines import BINARY_FORMATS, read_texts, refuse_binary
from textgym.data.tables import TABLE_FORMATS, Rows, is_header, table_rows
from textgym.data.text_files import first_line, format_of
from textgym.errors import InputError
from textgym.limits import MAX_REFERENCES
from textgym.text.conversations import Conversation

_PERHAPS_EMPTY = frozenset({"None", "NA", "N/A", "NULL", "null"})


@dataclass
class Records:
    """Example i has `prompts[i]` and the next `counts[i]` of the references."""

    prompts: list[str] = field(default_factory=list)
    references: list[str] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    fields: list[Fields] = field(default_factory=list, repr=False)
    """Each example's other columns; empty for a source that has none."""

    def grouped(self) -> list[list[str]]:
        """Each example's references."""
        texts = iter(self.references)
        return [list(islice(texts, count)) for count in self.counts]

    def where(self, keeps: Callable[[str], bool]) -> Records:
        """The examples whose prompt passes."""
        kept = list(map(keeps, self.prompts))
        references = [text for group in compress(self.grouped(), kept) for text in group]
        prompts, counts, fields = ([*compress(each, kept)] for each in (self.prompts, self.counts, self.fields))
        return Records(prompts, references, counts, fields)  # type: ignore[arg-type]


def is_plain(path: Path, columns: Columns) -> bool:
    """Whether the file is lines of text. Naming columns makes any text file a table, as does a usual header."""
    if format_of(path) in JSON_FORMATS + TABLE_FORMATS + BINARY_FORMATS or columns != Columns():
        return False
    return not is_header(first_line(path))


def read_file(path: Path, columns: Columns, group_by: Column | None) -> Records:
    if format_of(path) in JSON_FORMATS:
        rows, unit = json_rows(path, columns)
        return from_rows(rows, f"{path}, {unit}", columns, group_by)
    if not is_plain(path, columns):
        return read_table(path, columns, group_by)
    prompts = [line for line in read_texts(path) if line.strip()]
    return Records(prompts, [], [0] * len(prompts))


def read_table(path: Path, columns: Columns, group_by: Column | None) -> Records:
    refuse_binary(path, "CSV or JSON Lines")
    return _gather(table_rows(path, *prompt_names(columns)), f"{path}, line", columns, group_by, in_cells=True)


def read_objects(objects: Iterable[Any], columns: Columns, group_by: Column | None) -> Records:
    """From dicts, as in a list or a Hugging Face data set, from NumPy's or pandas' rows, or from bare prompts."""
    rows = ({columns.prompt: item} if isinstance(item, str | bytes) else item for item in objects)
    return from_rows(enumerate(rows, 1), "data, record", columns, group_by)


def read_parallel(prompts: Path, references: Sequence[Path]) -> Records:
    """Line i of each reference file belongs to line i of the prompts. Lines blank in every file are passed over."""
    if len(references) > MAX_REFERENCES:
        raise InputError(f"An example may have at most {MAX_REFERENCES:,} references.")
    paths = [prompts, *references]
    files = [read_texts(path) for path in paths]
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
        lines = read_texts(path)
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
    return _gather(rows, unit, columns, group_by, in_cells=False)


def _gather(rows: Rows, unit: str, columns: Columns, group_by: Column | None, *, in_cells: bool) -> Records:
    """`in_cells` says that the values are a table's cells, in which a list can only be spelled out."""
    records = Records()
    groups: dict[str, tuple[str, list[str]]] = {}
    layouts: dict[tuple[Any, ...], Layout] = {}
    for number, row in rows:
        try:
            if type(row) is not dict:
                row = _as_mapping(row, columns)
            if (layout := layouts.get(names := tuple(row))) is None:
                layout = layouts[names] = _layout(row, columns, group_by, next(iter(layouts.values()), None))
            parts = _texts(row, layout.prompt, in_cells, True)
            prompt = parts[0] if len(parts) == 1 else " ".join(parts)
            references = _references(row, layout, in_cells)
            if layout.group_by is None:
                records.prompts.append(prompt)
                records.references += references
                records.counts.append(len(references))
                records.fields.append(_fields(row, layout))
            else:
                same = layout.group_by == layout.prompt
                key = prompt if same else " ".join(_texts(row, layout.group_by, in_cells, True))
                if key not in groups:
                    records.fields.append(_fields(row, layout))
                first_prompt, shared = groups.setdefault(key, (prompt, []))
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


def _fields(row: Mapping[Any, Any], layout: Layout) -> Fields:
    fields = Fields(row)
    if fields.pop(layout.prompt, ABSENT) is ABSENT:
        return Fields({key: value for key, value in row.items() if column_key(key) != column_key(layout.prompt)})
    return fields


def _as_mapping(row: Any, columns: Columns) -> Mapping[Any, Any]:
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "keys"):  # a Series
        return dict(row)
    if names := getattr(row, "_fields", None) or getattr(getattr(row, "dtype", None), "names", None):
        return dict(zip(names, row, strict=True))
    if isinstance(row, list | tuple) or getattr(row, "shape", None):
        if isinstance(columns.prompt, int):
            return dict(enumerate(row))
        raise InputError(f"the values in {row!r:.60} have no column names. {COLUMNS_ADVICE}, by number from 0.")
    raise InputError(f"expected a record with a {columns.prompt!r} field, not {row!r:.60}.")


def _layout(row: Mapping[Any, Any], columns: Columns, group_by: Column | None, first: Layout | None) -> Layout:
    """Records may differ in how many columns of references they have, but not in whether they have any."""
    layout = Layout.of(row, columns, group_by)
    if first is None:
        return layout
    if layout.references and not first.references:
        raise InputError("this record has references, and the first has none.")
    is_other = set(first.references).isdisjoint(layout.references)
    if first.references and is_other and (not layout.references or find(row, first.references[0]) is not ABSENT):
        return first
    return layout if layout.prompt == first.prompt else first


def _references(row: Mapping[Any, Any], layout: Layout, in_cells: bool) -> Sequence[str]:
    """With several columns some may be blank, as where examples have more or fewer references."""
    columns = layout.references
    if layout.unnamed and "".join(_texts(row, layout.unnamed, in_cells)).strip():
        raise InputError(
            "a column with no name holds text after the references. Name it, as 'reference2' if it holds more of them."
        )
    if len(columns) == 1:
        given = _texts(row, columns[0], in_cells)
        is_whole = given[0].strip() if len(given) == 1 else given and all(map(str.strip, given))
    else:
        given = [text for column in columns for text in _texts(row, column, in_cells) if text.strip()]
        is_whole = given or not columns
        if in_cells and (doubts := _PERHAPS_EMPTY.intersection(given[1:]).intersection(row.values())):
            doubt = min(doubts)
            raise InputError(f"{doubt} may stand for an empty cell. Empty it, or write [{doubt!r}] if it is the text.")
    if not is_whole:
        raise InputError(f"a reference is empty or NaN, in {columns[0]!r}. Fill it in or remove the record.")
    return given


def _texts(row: Mapping[Any, Any], column: Column, in_cells: bool, is_prompt: bool = False) -> Sequence[str]:
    if (value := row[column] if column in row else find(row, column)) is ABSENT:
        raise no_column(row, column)
    try:
        if type(value) is str and not in_cells:
            return (value,)
        texts = texts_in_cell(value, is_prompt) if in_cells else texts_of(value)
        is_reply = not is_prompt and texts and isinstance(texts[0], Conversation)
        return (texts[0].messages[-1]["content"],) if is_reply else texts  # type: ignore[attr-defined]
    except InputError as error:
        raise InputError(f"{column!r}{', ' if str(error).startswith('message') else ' '}{error}") from None
