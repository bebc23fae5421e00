"""`textgym compare`."""

from pathlib import Path
from typing import Annotated

import typer

from textgym.cli.arguments import Trust, parse_overrides
from textgym.cli.output import echo, note
from textgym.errors import InputError
from textgym.storage.run_files import RUNS


def compare(
    arguments: Annotated[
        list[str], typer.Argument(metavar="STUDY | RECIPE... [KEY=VALUE]...", help="The first recipe is the baseline.")
    ],
    seeds: Annotated[int | None, typer.Option(help="How many; by default the study's, or 3.")] = None,
    split: Annotated[str | None, typer.Option(help="By default test; choose settings with valid.")] = None,
    score: Annotated[str | None, typer.Option(help="reward, bleu, rouge1, rouge2, rougeL or cider.")] = None,
    out: Annotated[Path | None, typer.Option(help="By default runs/compare-NAMES.")] = None,
    jobs: Annotated[int, typer.Option(min=1, max=256, help="Runs at a time, which share the cores.")] = 1,
    trust: Trust = False,
) -> None:
    """Train recipes over seeds, and tabulate them against the first. Run it again to continue."""
    from textgym.agents.studies.running import run_all
    from textgym.agents.studies.study import Study
    from textgym.agents.studies.summary import write_summary

    names = [argument for argument in arguments if "=" not in argument]
    if not names:
        raise InputError("Name a study, or the recipes to compare. `textgym list` shows them.")
    overrides = parse_overrides(argument for argument in arguments if "=" in argument)
    study = Study.of(names, overrides, seeds=seeds, split=split, score=score)
    stems = [Path(name).stem for name in [*names, str(overrides.get("base", ""))] if name]
    out = out or RUNS / "-".join(["compare", *stems])
    echo(write_summary(study, run_all(study, out, jobs, note), out))
    note(f"The table, results.json and curves.png are in {out}.")
