"""What the commands print. Users' text stays text: no markup, no control characters."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from textgym.text.terminal import printable


def echo(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def echo_columns(rows: Iterable[Sequence[Any]], indent: str = "") -> None:
    cells = [[f"{value:.5g}" if isinstance(value, float) else str(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        echo(indent + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def echo_report(report: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(report))
    else:
        echo_columns(item for item in report.items() if not isinstance(item[1], list | dict))
