"""Writing, hashing and locking files, and the folders that textgym keeps them in."""

import contextlib
import functools
import hashlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import platformdirs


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
