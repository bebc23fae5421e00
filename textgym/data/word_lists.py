"""The words of a file that lists them: as plain text, as a table, with counts, or as JSON."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from textgym.data.cells import texts_in_cell
from textgym.data.columns import Columns
from textgym.data.json_files import JSON_FORMATS, json_values
from textgym.data.lines import refuse_binary
from textgym.data.records import read_file, read_table
from textgym.data.tables import TABLE_FORMATS
from textgym.data.text_files import format_of, read_text
from textgym.errors import InputError

_COLUMNS = ("word", "words", "token", "tokens", "term", "terms", "vocab", "vocabulary", "lemma", "text")
_HEAD = 12  # lines, among which a header may stand
_BETWEEN = re.compile(r"[\s,;|，、；،]+|[:=](?=\s*\d)")
_NUMBER = re.compile(r"\(?[-+]?\d[\d.]*(e[-+]?\d+)?%?\)?", re.IGNORECASE)
_QUOTED = re.compile(r"""b?'(.+)'|"(.+)"|“(.+)”|‘(.+)’""")
_STEM = re.compile(r"^[^\s/]+/(\w\S*)", re.MULTILINE)
_MARKUP = re.compile(r"""[\[\]{}()<>"=:/\\]""")
_COMMENT = re.compile(r"^# (?![\d.]+$).*|\Asep=.$", re.MULTILINE)
_ADVICE = "Give one word on each line, a JSON list of words, or a table with a column named 'word'."


def read_words(path: Path) -> list[str]:
    refuse_binary(path, "a text file")
    text = read_text(path).strip()
    _refuse_stems(path, text)
    if format_of(path) in JSON_FORMATS or re.match(r'\{\s*"|\[\s*(\{|\[\s*")', text):
        entries = _from_json(path)
    elif (literal := _from_literal(path, text)) is not None:
        entries = literal
    elif column := _header_column(path, text):
        entries = read_table(path, Columns(prompt=column, references=()), None).prompts
        entries += re.findall(rf'(?im)^"?({column})"?$', text)[1:]  # "word" is a word, and no repeated header
    else:
        entries = _from_lines(path, text)
    if not (words := " ".join(entries).split()):
        raise InputError(f"{path} holds no words. {_ADVICE}")
    return words


def _refuse_stems(path: Path, text: str) -> None:
    """Hunspell's `walk/DGS` stands for `walked`, `walking` and `walks` too, by rules that are in another file."""
    flags = _STEM.findall(text)
    is_dictionary = format_of(path) == ".dic" or re.match(r"\d+[ \t]*\n(?!\d+\n)", text)
    if flags and (is_dictionary or 4 * sum(not each.islower() for each in flags) > text.count("\n") + 1):
        raise InputError(
            f"{path} is a Hunspell dictionary: it lists stems with affix flags, such as /{flags[0]}, and not every "
            "word. Expand it with `unmunch FILE.dic FILE.aff`, or leave out words= to use Hunspell's en_US."
        )


def _from_json(path: Path) -> list[str]:
    """Words, pairs of a word and its count, an object from words to counts, or a table."""
    values = [value for _, value in json_values(path, mark_repeats=False)]
    if len(values) == 1 and isinstance(only := values[0], dict):
        if all(isinstance(count, int | float) for count in only.values()):
            return list(only)
        if all(map(str.isdecimal, only)):  # a Series, or the rows of a table
            values = list(only.values())
        elif (column := next(iter(only)) if len(only) == 1 else _column_among(only)) and type(only[column]) is list:
            values = only[column]
    if all(isinstance(value, list) for value in values):
        texts = [[item for item in value if not isinstance(item, int | float)] for value in values]
        values = [each[0] if len(each) == 1 else each for each in texts]
    if all(isinstance(value, str) for value in values):
        return values
    if format_of(path) in JSON_FORMATS and (column := _column_among(_keys(values[0]))):
        return read_file(path, Columns(prompt=column, references=()), None).prompts
    raise InputError(f"{path}: its JSON is not a list of words. {_ADVICE}")


def _keys(value: Any) -> list[Any]:
    """The names of a record's or a table's columns."""
    if not isinstance(value, dict):
        return []
    rows = value.get("data")
    first = rows[0] if isinstance(rows, list) and rows else None
    return [*value, *(names if isinstance(names := value.get("columns"), list) else _keys(first))]


def _column_among(names: Iterable[Any]) -> str | None:
    by_key = {str(name).lower(): name for name in names}
    return next((by_key[column] for column in _COLUMNS if column in by_key), None)


def _from_literal(path: Path, text: str) -> list[str] | None:
    """A list, set or array as Python prints it."""
    if not text.startswith(("[", "(", "{", "array(")):
        return None
    try:
        texts = list(texts_in_cell(text))
    except InputError:
        raise InputError(f"{path}: its list is cut short with '...', or holds more than words. {_ADVICE}") from None
    return None if texts == [text] else texts


def _header_column(path: Path, text: str) -> str | None:
    """The words' column, if a header names it. Outside a CSV or TSV file, `word` alone on a line is a word."""
    lines = [line for line in text.split("\n", _HEAD)[:_HEAD] if line.strip() and not line.startswith("sep=")]
    rows = [[cell.strip('#" ') for cell in re.split(r"[,;|\t]", line)] for line in lines]
    filled = [list(filter(None, row)) for row in rows]
    width, most = max(map(len, rows), default=0), max(map(len, filled), default=0)
    if format_of(path) not in TABLE_FORMATS and not (len(rows) > 1 and most > 1 and len(rows[0]) == len(rows[1]) > 1):
        return None
    has_counts = [any(map(_NUMBER.fullmatch, row)) for row in rows]
    for row, cells, counted in zip(rows, filled, has_counts, strict=True):
        if not counted and len(row) >= min(width, 2) and (column := _column_among(row)):
            return column
        is_title = len(cells) < most or " " in "".join(cells) or (any(has_counts) and not counted)
        if not is_title:
            break
    return None


def _from_lines(path: Path, text: str) -> list[str]:
    """Words parted by white space or commas; numbers beside them are counts, ranks or an index."""
    lines = [line for line in _COMMENT.sub("", text).split("\n") if line.strip()]
    rows = [list(filter(None, _BETWEEN.split(line))) for line in lines]
    texts = [[cell for cell in row if not _NUMBER.fullmatch(cell.strip('"'))] for row in rows]
    counted = [0 < len(words) < len(row) for words, row in zip(texts, rows, strict=True)]
    if len(rows) > 2 and all(counted[1:]) and not counted[0] and (len(rows[0]) > 1 or lines[0][0] in ",;"):
        texts = texts[1:]  # the header
    is_table = format_of(path) in TABLE_FORMATS or all(counted[1:]) or all("\t" in line for line in lines)
    if is_table and len(texts) > 1 and len(widths := set(map(len, texts))) == 1 and min(widths) > 1:
        raise InputError(f"{path} has several columns of text, and any could hold the words. {_ADVICE}")
    words = _unquoted([word for row in texts for word in row])
    if 2 * len(marked := list(filter(_MARKUP.search, words))) > len(words):
        raise InputError(f"{path} does not look like a word list: it has entries such as {marked[0]!r:.60}. {_ADVICE}")
    return words


def _unquoted(words: list[str]) -> list[str]:
    """Single quotes are apostrophes, as in `'n'`, unless most words have them."""
    quoted = list(map(_QUOTED.fullmatch, words))
    if 2 * sum(map(bool, quoted)) > len(words):
        words = [match[match.lastindex or 0] if match else word for word, match in zip(words, quoted, strict=True)]
    return [word.strip('"') or word for word in words]
