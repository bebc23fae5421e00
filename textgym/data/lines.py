"""Files with a text on each line: prompts, hypotheses and parallel text."""

import re
from pathlib import Path

from textgym.data.json_files import JSON_FORMATS, json_values
from textgym.data.tables import TABLE_FORMATS
from textgym.data.text_files import format_of, read_lines
from textgym.errors import InputError

BINARY_FORMATS = (
    *(".xlsx", ".xlsm", ".xls", ".ods", ".numbers", ".docx", ".pdf"),
    *(".parquet", ".arrow", ".feather", ".pkl", ".pickle", ".h5", ".npy", ".npz"),
    *(".zip", ".tar", ".tgz", ".zst"),
)
_NAME = r"(?:0|text|prompts?|ref(?:erence)?s?|hyp(?:othes[ie]s)?|predictions?|outputs?|source|target)"
_HEADER = re.compile(rf"([,;\t])\w+(\1\w+)*\n\d+\1|#( {_NAME})+\n", re.IGNORECASE)  # from `to_csv` and `savetxt`
_ADVICE = "Save it as a .txt file with one text on each line, and no header, index or added quotes."


def refuse_binary(path: Path, instead: str) -> None:
    if (file_format := format_of(path)) in BINARY_FORMATS:
        raise InputError(f"{path}: textgym does not read {file_format} files. Save it as {instead}.")


def read_texts(path: Path) -> list[str]:
    """The lines, blank ones too, or a JSON file's strings. A table is refused, since its lines are not its texts."""
    refuse_binary(path, "a text file")
    if format_of(path) in JSON_FORMATS:
        values = list(json_values(path))
        for number, value in values:
            if not isinstance(value, str):
                raise InputError(f"{path}, line {number}: expected a text, not {value!r:.60}. {_ADVICE}")
        return [text for _, text in values]
    lines = read_lines(path)
    if _HEADER.match("\n".join(lines[:2])) or (format_of(path) in TABLE_FORMATS and lines and _has_header(lines)):
        raise InputError(f"{path}, line 1: {lines[0]!r:.60} looks like a table's header. {_ADVICE}")
    if format_of(path) in TABLE_FORMATS:
        for number, line in enumerate(lines, 1):
            if line.startswith('"') or line.endswith('"') or "\t" in line:
                raise InputError(f"{path}, line {number}: this looks like a table's row. {_ADVICE}")
    return lines


def _has_header(lines: list[str]) -> bool:
    """A usual name, or no spaces above lines that mostly have them."""
    spaced = sum(" " in line for line in lines)
    return bool(re.fullmatch(_NAME, lines[0].strip().lower())) or (" " not in lines[0] and 2 * spaced >= len(lines))
