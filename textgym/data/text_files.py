"""Reading users' text files, which may be compressed."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from textgym.errors import InputError

_OPEN: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def format_of(path: Path) -> str:
    """The file's suffix in lower case, looking through any compression."""
    return (path.with_suffix("") if path.suffix.lower() in _OPEN else path).suffix.lower()


def read_text(path: Path) -> str:
    """A UTF-8 file's text, decompressed, with line feeds for line endings and no byte-order mark at a line's start.

    A lone carriage return ends a line only in a file that has no line feeds.
    """
    try:
        text = _read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(path, error.object.count(b"\n", 0, error.start)) from None
    if "\0" in text:
        raise _not_utf8(path, text.count("\n", 0, text.index("\0")), ", or it holds a NUL character")
    if "\r" in text:
        text = text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")
    if "\r" in text:  # Python's csv module doubles it on Windows
        text = text.replace("\r\n", "\n").removesuffix("\r")
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n") if "\ufeff" in text else text


def first_line(path: Path) -> str:
    """Enough of it to tell the kind of file, without reading the rest."""
    return "".join(_read_bytes(path, 4096).decode("utf-8-sig", "replace").splitlines()[:1])


def _read_bytes(path: Path, most: int = -1) -> bytes:
    with path.open("rb") as file:
        if (unpacked := _OPEN.get(path.suffix.lower())) is None:
            return file.read(most)
        try:
            return bytes(unpacked(file).read(most))
        except (OSError, EOFError, ValueError, lzma.LZMAError, zlib.error) as error:
            raise InputError(f"{path} is cut short or is not a {path.suffix} file: {error}.") from None


def _not_utf8(path: Path, lines_before: int, or_else: str = "") -> InputError:
    return InputError(f"{path}, line {lines_before + 1}: this is not UTF-8 text{or_else}. Save the file as UTF-8.")


def read_lines(path: Path) -> list[str]:
    text = read_text(path)
    return text.removesuffix("\n").split("\n") if text else []
