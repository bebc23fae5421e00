"""Running text, a paragraph to a line even where the file is hard-wrapped."""

import itertools
from pathlib import Path

import numpy as np

from textgym.data.text_files import read_lines

_WRAP_WIDTHS = range(40, 133)  # characters


def read_paragraphs(path: Path) -> list[str]:
    """The file's lines; if it is hard-wrapped, each run of lines between blank ones is joined instead."""
    lines = read_lines(path)
    if not _is_wrapped([line.strip() for line in lines]):
        return lines
    return [" ".join(run) for filled, run in itertools.groupby(lines, lambda line: bool(line.strip())) if filled]


def _is_wrapped(lines: list[str]) -> bool:
    """Whether most lines that another follows break off in a sentence, where the next word would not have fitted."""
    pairs = [(line, after) for line, after in itertools.pairwise(lines) if line and after]
    if not pairs or (width := int(np.percentile([len(line) for line, _ in pairs], 95))) not in _WRAP_WIDTHS:
        return False
    full = (len(line) + len(after.split()[0]) > 0.9 * width and line[-1] not in ".!?" for line, after in pairs)
    return sum(full) > 0.6 * len(pairs)
