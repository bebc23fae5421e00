"""Reading text files and writing any file safely."""

import bz2
import contextlib
import functools
import gzip
import hashlib
import lzma
import os
import uuid
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import platformdirs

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


def content_hash(path: Path) -> str:
    status = path.stat()
    return _content_hash(path.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(maxsize=256)
def _content_hash(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Make any OSError, such as a full disk's, name this file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file so that, whenever the process dies, it holds all the old content or all the new."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with naming(path):
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[bool]:
    """Keep other processes that ask from a file or folder. False if one has it, and there was no `wait`."""
    from filelock import FileLock, Timeout

    name = hashlib.sha256(bytes(path.expanduser().resolve())).hexdigest()[:32]
    with contextlib.ExitStack() as stack:
        is_ours = True
        try:
            stack.enter_context(FileLock(cache_home() / "locks" / name, timeout=-1 if wait else 0))
        except Timeout:
            is_ours = False
        except OSError, NotImplementedError:
            pass  # a cache that is read-only, or has no locks, must not stop the work
        yield is_ours


def data_home() -> Path:
    """`$TEXTGYM_DATA`, or the user's cache folder."""
    if folder := os.environ.get("TEXTGYM_DATA"):
        return Path(folder).expanduser()
    return cache_home()


def cache_home() -> Path:
    """`$TEXTGYM_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("TEXTGYM_CACHE") or platformdirs.user_cache_path("textgym")).expanduser()
