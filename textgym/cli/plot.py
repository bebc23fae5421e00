"""`textgym plot`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from textgym.cli.output import echo
from textgym.errors import InputError, unknown

_LEFT_OUT = ("update", "words", "valid/episodes")
_COLUMNS = 4


def plot(
    runs: Annotated[list[Path], typer.Argument(help="Run folders.")],
    metric: Annotated[list[str] | None, typer.Option(help="Draw only this; repeat for more.")] = None,
    out: Annotated[Path | None, typer.Option(help="The picture; by default curves.png in the first run.")] = None,
) -> None:
    """Draw the runs' learning curves, one panel for each logged number."""
    import numpy as np
    from matplotlib.figure import Figure
    from scipy.ndimage import uniform_filter1d

    from textgym.storage.run_files import read_metrics

    histories = [read_metrics(run) for run in runs]
    rows = (row for history in histories for row in history)
    logged = dict.fromkeys(key for row in rows for key in row if not isinstance(row[key], str) and key not in _LEFT_OUT)
    if not logged:
        raise InputError(f"{runs[0]} has logged no updates yet.")
    for name in set(metric or ()) - logged.keys():
        raise unknown("metric", name, logged)
    names = metric or list(logged)
    columns = min(_COLUMNS, len(names))
    figure = Figure((3.6 * columns, 2.6 * math.ceil(len(names) / columns) + 0.4), layout="constrained")
    lines = {}
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(math.ceil(len(names) / columns), columns, place, xlabel="update")
        axes.set_title(name, parse_math=False)
        for index, history in enumerate(histories):
            if points := [(row["update"], row[name]) for row in history if name in row]:
                updates, values = np.array(points, float).T
                axes.plot(updates, values, color=f"C{index}", alpha=0.2, linewidth=0.6)
                smooth = uniform_filter1d(values, max(1, len(values) // 30))
                (lines[index],) = axes.plot(updates, smooth, color=f"C{index}", marker="." if len(values) < 60 else "")
    labels = [str(runs[index]).replace("$", r"\$") for index in lines]
    figure.legend(lines.values(), labels, loc="outside upper center", ncols=columns)
    out = out or runs[0] / "curves.png"
    out = out if out.suffix else out.with_suffix(".png")
    try:
        figure.savefig(out, dpi=120)
    except ValueError as error:
        raise InputError(f"{out}: {error}") from None
    echo(f"Wrote {out}")
