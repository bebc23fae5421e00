"""One safetensors file that holds arrays, a JSON description, a format version and a checksum."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from textgym.compiled import Array
from textgym.errors import InputError
from textgym.storage.files import write_atomically
from textgym.storage.migrations import upgraded_policy

FORMAT = 2
"""Of tensor files and of runs' configs."""


def write_tensors(path: Path, arrays: Mapping[str, Array], description: Mapping[str, Any]) -> None:
    """Arrays that share their memory, as tied weights do, are written once."""
    firsts: dict[object, str] = {}
    first_of = {name: firsts.setdefault(str(array.__array_interface__), name) for name, array in arrays.items()}
    contiguous = {name: np.asarray(arrays[name], order="C") for name in firsts.values()}
    if copies := {name: first for name, first in first_of.items() if name != first}:
        description = {**description, "same_as": copies}
    text = json.dumps(description, ensure_ascii=False, separators=(",", ":"))
    metadata = {"format": str(FORMAT), "description": text, "checksum": _checksum(contiguous, text)}
    write_atomically(path, safetensors.numpy.save(contiguous, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    """The arrays and their description, or an InputError if any byte of them has changed."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (safetensors.SafetensorError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from None
    version = metadata.get("format", "")
    if version.isdecimal():
        check_format(int(version), path)
    if metadata.get("checksum") != _checksum(arrays, metadata.get("description", "")):
        raise InputError(f"{path} is damaged, or textgym did not write it. Restore it from a copy.")
    description = json.loads(metadata["description"])
    description = upgraded_policy(description) if version == "1" else description
    return arrays | {name: arrays[first] for name, first in description.pop("same_as", {}).items()}, description


def read_description(path: Path) -> dict[str, Any]:
    """Without the arrays, and so unchecked; empty if the file is missing or damaged."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            return dict(json.loads((file.metadata() or {})["description"]))
    except safetensors.SafetensorError, OSError, KeyError, ValueError:
        return {}


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, and this textgym reads up to {FORMAT}. Upgrade textgym.")


def _checksum(arrays: Mapping[str, Array], description: str) -> str:
    checksum = zlib.crc32(description.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"
