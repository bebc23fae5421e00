"""A finished study's table, numbers and learning curves."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from textgym.agents.studies.bootstrap import NO_DIFFERENCE, paired_bootstrap
from textgym.agents.studies.running import Job
from textgym.agents.studies.study import Study
from textgym.data.sources import split_name
from textgym.errors import InputError, unknown
from textgym.storage.files import write_atomically
from textgym.storage.run_files import read_metrics

Summary = dict[str, Any]
_CURVE_POINTS = 40


def write_summary(study: Study, runs: dict[str, list[Job]], out: Path) -> str:
    """Write table.md, results.json and curves.png, and give the table."""
    histories = {method: [read_metrics(job.folder) for job in jobs] for method, jobs in runs.items()}
    validated = all(any("valid/score" in row for row in each[0]) for each in histories.values())
    curves, score = study.curves or ("valid/score" if validated else "reward",), study.scored_by()
    logged = {key for seeds in histories.values() for row in seeds[0] for key in row}
    for key in set(study.curves) - logged:
        raise unknown("curve", key, logged)
    results = {method: [job.result() or {} for job in jobs] for method, jobs in runs.items()}
    baseline = np.array([each["by_example"] for each in next(iter(results.values()))])
    methods: dict[str, Summary] = {}
    for method, seeds in results.items():
        own, size = np.array([each["by_example"] for each in seeds]), runs[method][0].recipe.batch_size
        if own.shape != baseline.shape:
            raise InputError(f"{method} was measured on other examples than the baseline, so they cannot be paired.")
        summary: Summary = {
            "scores": {key: _column([each["metrics"] for each in seeds], key) for key in (score, *study.also)},
            "kept_start": sum(each["kept_start"] for each in seeds),
            "difference": (paired_bootstrap(own, baseline) if methods else NO_DIFFERENCE)._asdict(),
            "curves": {key: [_curve(history, key) for history in histories[method]] for key in curves},
        }
        methods[method] = summary
        if study.target is not None:
            reached = (
                [row["update"] for row in history if row.get(curves[0], -np.inf) >= study.target]
                for history in histories[method]
            )
            summary["episodes_to_target"] = [updates[0] * size if updates else None for updates in reached]

    table = _table(study, methods)
    write_atomically(out / "table.md", f"{table}\n".encode())
    write_atomically(
        out / "results.json", json.dumps({"study": study.model_dump(mode="json"), "methods": methods}).encode()
    )
    _figure(methods, curves).savefig(out / "curves.png", dpi=110)
    return table


def _column(reports: list[dict[str, Any]], key: str) -> list[float]:
    if key not in reports[0]:
        raise unknown("score", key, reports[0])
    return [report[key] for report in reports]


def _curve(history: list[dict[str, Any]], key: str) -> list[list[float]]:
    """Updates and values, as the means of a few dozen stretches, after any validation of the start."""
    points = np.array([(row["update"], row[key]) for row in history if key in row], float)
    stretches = np.array_split(points, min(_CURVE_POINTS, len(points))) if len(points) else []
    if key.startswith("valid/"):
        start = key.replace("valid/", "start/", 1)
        stretches[:0] = [np.array([[0, row[start]]]) for row in history[:1] if start in row]
    return [[float(f"{value:.5g}") for value in stretch.mean(0)] for stretch in stretches]


def _table(study: Study, methods: dict[str, Summary]) -> str:
    columns = [*next(iter(methods.values()))["scores"]]
    counted = [] if study.target is None else [f"Episodes to {study.target:g}"]
    rows = [["Method", *columns, f"Difference in {columns[0]}", "95% interval", "p", *counted]]
    rows.append(["---", *["---:"] * (len(rows[0]) - 1)])
    for place, (method, summary) in enumerate(methods.items()):
        mean, low, high, p = summary["difference"].values()
        tested = (
            [f"{mean:+.2f}", f"{low:+.2f} to {high:+.2f}", f"{p:.3f}" if p >= 0.001 else "< 0.001"]
            if place
            else [""] * 3
        )
        episodes = [_episodes(summary["episodes_to_target"])] if counted else []
        name = re.sub(r"([\\|*_`<\[])", r"\\\1", " ".join(method.split()))
        name += f" (start kept, {kept} of {study.seeds})" if (kept := summary["kept_start"]) else ""
        rows.append([name, *map(_spread, summary["scores"].values()), *tested, *episodes])
    caption = f"On the {split_name(study.split)} split, with {study.seeds} seed{'s' * (study.seeds > 1)}.\n"
    return "\n".join([caption, *(f"| {' | '.join(row)} |" for row in rows)])


def _spread(values: list[float], style: str = ".2f") -> str:
    return f"{np.mean(values):{style}}" + (f" ± {np.std(values, ddof=1):{style}}" if len(values) > 1 else "")


def _episodes(counts: list[int | None]) -> str:
    reached = [float(count) for count in counts if count is not None]
    if not reached:
        return "never"
    return _spread(reached, ",.0f") + (f" ({len(reached)} of {len(counts)})" if len(reached) < len(counts) else "")


def _figure(methods: dict[str, Summary], curves: tuple[str, ...]) -> Figure:
    """Each method's mean over seeds, with their range shaded."""
    figure = Figure((4.6 * len(curves) + 2.8, 3.8), layout="constrained")
    for axes, key in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves, strict=True):
        axes.set_xlabel("update")
        axes.set_title(key, parse_math=False)
        for index, (method, summary) in enumerate(methods.items()):
            if seeds := [np.array(points).T for points in summary["curves"][key] if points]:
                updates = max((updates for updates, _ in seeds), key=max)  # a seed that ended early stays level
                values = np.array([np.interp(updates, *seed) for seed in seeds])
                style = {"color": f"C{index % 10}", "linestyle": ("-", "--", ":")[index // 10 % 3]}
                axes.plot(
                    updates,
                    values.mean(0),
                    label=method.replace("$", r"\$").lstrip("_"),
                    marker="." * (len(updates) < 12),
                    **style,
                )
                axes.fill_between(updates, values.min(0), values.max(0), color=style["color"], alpha=0.1, linewidth=0)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside right center", fontsize="small", frameon=False
    )
    return figure
