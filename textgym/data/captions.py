"""Caption files, whose prompts are the names of images."""

import re
from pathlib import Path
from typing import Any

from textgym.data.json_files import JSON_FORMATS, json_values
from textgym.data.lines import refuse_binary
from textgym.data.records import Column, Columns, Records, from_rows, read_file, read_table
from textgym.data.tables import Rows, table_rows
from textgym.data.text_files import format_of, read_lines
from textgym.errors import InputError

_NUMBERED_NAME = re.compile(r"([^\t#]+\.[\w.]+)#\d+\b")


def read_captions(path: Path, columns: Columns, group_by: Column | None) -> Records:
    """COCO's JSON, Flickr's `name.jpg#0 caption` lines, or any table or JSON Lines file."""
    if format_of(path) in JSON_FORMATS:
        _, first = next(json_values(path, mark_repeats=False), (0, None))
        if isinstance(first, dict) and "annotations" in first:
            return from_rows(_coco_rows(path, first), f"{path}, annotation", Columns(), "prompt")
        return read_file(path, columns, group_by)
    refuse_binary(path, "CSV or JSON Lines")
    if any(map(_NUMBERED_NAME.match, read_lines(path)[:50])):
        return from_rows(_flickr_rows(path), f"{path}, line", Columns(), "prompt")
    return read_table(path, columns, group_by)


def _coco_rows(path: Path, coco: dict[str, Any]) -> Rows:
    try:
        names = {image["id"]: image["file_name"] for image in coco["images"]}
        pairs = [(each["image_id"], each["caption"]) for each in coco["annotations"]]
    except KeyError, TypeError:
        raise InputError(
            f"{path} is not a COCO caption file, whose `images` have an id and a file_name, "
            "and whose `annotations` have an image_id and a caption."
        ) from None
    for number, (image, caption) in enumerate(pairs, 1):
        if image not in names:
            raise InputError(f"{path}, annotation {number}: `images` has no entry with the id {image!r}.")
        yield number, {"prompt": names[image], "references": caption}


def _flickr_rows(path: Path) -> Rows:
    for number, cells in table_rows(path, 0):
        if not (name := _NUMBERED_NAME.fullmatch(cells[0].strip())) or len(cells) < 2:
            raise InputError(f"{path}, line {number}: expected `name.jpg#0`, a tab and a caption.")
        yield number, {"prompt": name[1], "references": cells[1]}
