"""Caption files, whose prompts are the names of images."""

import re
from pathlib import Path
from typing import Any

from textgym.data.files import format_of, read_lines
from textgym.data.records import Column, Columns, Records, from_rows, read_file, read_table
from textgym.data.tables import JSON_FORMATS, Rows, json_rows
from textgym.errors import InputError

_FLICKR_LINE = re.compile(r"\s*(?P<prompt>[^\t#]+\.[\w.]+)#\d+(?:[\s,;]|$)\s*(?P<references>.*)")


def read_captions(path: Path, columns: Columns, group_by: Column | None) -> Records:
    """COCO's JSON, Flickr's `name.jpg#0 caption` lines, or any table or JSON Lines file."""
    if format_of(path) in JSON_FORMATS:
        _, first = next(json_rows(path), (0, None))
        if isinstance(first, dict) and "annotations" in first:
            return from_rows(_coco_rows(path, first), f"{path}, annotation", Columns(), "prompt")
        return read_file(path, columns, group_by)
    lines = read_lines(path)
    if any(map(_FLICKR_LINE.match, lines[:50])):
        return from_rows(_flickr_rows(path, lines), f"{path}, line", Columns(), "prompt")
    return read_table(path, columns, group_by)


def _coco_rows(path: Path, coco: dict[str, Any]) -> Rows:
    try:
        names = {image["id"]: image["file_name"] for image in coco["images"]}
        pairs = [(each["image_id"], each["caption"]) for each in coco["annotations"]]
    except (KeyError, TypeError):
        raise InputError(
            f"{path} is not a COCO caption file, whose `images` have an id and a file_name, "
            "and whose `annotations` have an image_id and a caption."
        ) from None
    for number, (image, caption) in enumerate(pairs, 1):
        if image not in names:
            raise InputError(f"{path}, annotation {number}: `images` has no entry with the id {image!r}.")
        yield number, {"prompt": names[image], "references": caption}


def _flickr_rows(path: Path, lines: list[str]) -> Rows:
    for number, line in enumerate(lines, 1):
        if match := _FLICKR_LINE.match(line):
            yield number, match.groupdict()
        elif line.strip():
            raise InputError(f"{path}, line {number}: expected `name.jpg#0`, a tab and a caption, not {line!r:.80}.")
