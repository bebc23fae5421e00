"""Image features, kept in a memory-mapped cache that is filled once."""

import contextlib
import hashlib
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field

from textgym.compiled import Array
from textgym.data.named import NAMED_SETS, fetch
from textgym.errors import InputError
from textgym.settings import Settings
from textgym.storage.files import cache_home, locked, naming, write_atomically

_AT_ONCE = 32  # images between records of progress


def _existing(path: Path) -> Path:
    if not path.expanduser().exists():
        raise InputError(f"There is no file or folder {path}.")
    return path.expanduser().resolve()


class ImageConfig(Settings):
    """With any of `encoder`, `images` and `features`, each prompt is the name of an image."""

    images: Annotated[Path, AfterValidator(_existing)] | None = None
    """The folder of the images that prompts name."""
    encoder: str | None = None
    """An image model on the Hugging Face hub or in a folder."""
    grid: int = Field(4, ge=1, le=64)
    """The encoder's regions are averaged down to this many a side."""
    features: Annotated[Path, AfterValidator(_existing)] | None = None
    """In place of images: a .npz file, or a folder of .npy files, with an array under each image's name."""

    @property
    def has_images(self) -> bool:
        return bool(self.images or self.encoder or self.features)


class FeatureCache:
    """A (regions, width) array for each named image. A changed image or setting leads to another cache."""

    def __init__(self, config: ImageConfig, data: Any, names: Sequence[str]) -> None:
        self.config, self.names, self._data = config, names, data
        self.rows = {name: row for row, name in enumerate(names)}
        self.files = self._find_files()
        stamps = [(str(file), (status := file.stat()).st_size, status.st_mtime_ns) for file in self.files]
        made_by = None if config.features else (config.encoder, config.grid)
        key = hashlib.sha256(repr((made_by, names, stamps)).encode()).hexdigest()[:32]
        self._path = cache_home() / "features" / f"{key}.npy"
        self._progress = self._path.with_suffix(".done")

    def done(self) -> int:
        """How many of the images have their features stored."""
        with contextlib.suppress(OSError, ValueError):
            np.load(self._path, mmap_mode="r")
            return int(self._progress.read_text())
        return 0

    def open(self) -> Array:
        """(images, regions, width), read-only."""
        if self.done() < len(self.names):
            if not self.config.features:
                named = isinstance(self._data, str) and self._data in NAMED_SETS
                raise InputError(
                    f"The features of {len(self.names) - self.done():,} images are not extracted yet. Run: "
                    f"textgym prepare {self._data if isinstance(self._data, str | Path) else 'DATA'}"
                    f"{'' if named else f' images={self.config.images}'} "
                    f"encoder={self.config.encoder} grid={self.config.grid}"
                )
            self._copy_given(self.config.features)
        return np.asarray(np.load(self._path, mmap_mode="r"))

    def fill(self, features_of: Callable[[range], Array]) -> Iterator[int]:
        """Store the features that are missing, and tell how many are done after each batch."""
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Features cannot be kept in {cache_home()} ({error.strerror}). Set TEXTGYM_CACHE."
            ) from None
        with locked(self._path):
            for start in range(self.done(), len(self.names), _AT_ONCE):
                rows = range(start, min(start + _AT_ONCE, len(self.names)))
                try:
                    self._store(start, features_of(rows).astype(np.float32))
                except InputError:  # mending the input leads to another cache
                    self._path.unlink(missing_ok=True)
                    raise
                write_atomically(self._progress, str(rows.stop).encode())
                yield rows.stop

    def _store(self, start: int, features: Array) -> None:
        """By plain writes: on a full disk, one to a memory map would kill the process."""
        with naming(self._path):
            if not start:
                write_atomically(self._progress, b"0")
                np.lib.format.open_memmap(self._path, "w+", np.float32, (len(self.names), *features.shape[1:]))
            with self._path.open("r+b") as file:
                file.seek((start - len(self.names)) * features[0].nbytes, os.SEEK_END)
                file.write(features.tobytes())
                file.flush()
                os.fsync(file.fileno())

    def _find_files(self) -> list[Path]:
        config = self.config
        if config.features and config.features.is_file():
            return [config.features]
        if folder := config.features:
            both = ((folder / f"{name}.npy", (folder / name).with_suffix(".npy")) for name in self.names)
            files = [added if added.is_file() else replaced for added, replaced in both]
        else:
            folder = config.images or _named_images(self._data)
            files = [folder / name for name in self.names]
            if not config.encoder:
                raise InputError("images= needs an encoder=, such as facebook/dinov2-small.")
        if missing := [name for name, file in zip(self.names, files, strict=True) if not file.is_file()]:
            raise _without_image(missing, folder)
        return files

    def _copy_given(self, source: Path) -> None:
        with contextlib.ExitStack() as stack:
            archive = stack.enter_context(_open_archive(source)) if source.is_file() else None
            keys = [] if archive is None else _keys_in(archive, self.names, source)

            def read(row: int) -> Array:
                try:
                    return as_regions(np.load(self.files[row]) if archive is None else archive[keys[row]])
                except (ValueError, EOFError) as error:
                    raise InputError(f"{source}: the features of {self.names[row]} cannot be used: {error}") from None

            def like_the_first(row: int) -> Array:
                if (features := read(row)).shape != shape:
                    raise InputError(
                        f"{source}: the features of {self.names[row]} have the shape {features.shape}, "
                        f"but those of {self.names[0]} have {shape}. All must have the same."
                    )
                return features

            shape = read(0).shape
            for _ in self.fill(lambda rows: np.stack(list(map(like_the_first, rows)))):
                pass


def as_regions(array: Array) -> Array:
    if array.dtype.kind not in "fiub" or not 1 <= array.ndim <= 3 or not array.size:
        raise ValueError(
            f"expected numbers of shape (width,), (regions, width) or (rows, columns, width), not {array.shape}."
        )
    if not np.isfinite(array).all():
        raise ValueError("they hold NaN or infinity.")
    return array.reshape(-1, array.shape[-1])


def _open_archive(path: Path) -> Any:
    with contextlib.suppress(ValueError, EOFError, zipfile.BadZipFile):
        if isinstance(archive := np.load(path, mmap_mode="r"), Mapping):
            return archive
    raise InputError(f"{path} is not a .npz file. Write it with numpy.savez(path, **{{image_name: features}}).")


def _keys_in(archive: Mapping[str, Any], names: Sequence[str], source: Path) -> list[str]:
    held = set(archive)
    keys = [name if name in held else name.rpartition(".")[0] for name in names]
    if missing := [name for name, key in zip(names, keys, strict=True) if key not in held]:
        raise _without_image(missing, source)
    return keys


def _named_images(data: Any) -> Path:
    if isinstance(data, str) and data in NAMED_SETS and "images" in NAMED_SETS[data].unpacked.values():
        return fetch(data) / "images"
    raise InputError("Say where the images are with images=FOLDER, or give their features with features=.")


def _without_image(missing: Sequence[str], place: Path) -> InputError:
    others = f", nor for {len(missing) - 1:,} more" if len(missing) > 1 else ""
    return InputError(f"{place} has nothing for the image {missing[0]!r}{others}. Add it or remove its captions.")
