"""`textgym score`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from textgym.cli.arguments import AsJson, Trust, reward_spec
from textgym.cli.output import echo_report
from textgym.errors import InputError


def score(
    reward: Annotated[str, typer.Argument(help="A name, file.py:name, YAML or a YAML file; or `all` metrics.")],
    hyp: Annotated[Path, typer.Option(help="A hypothesis on each line.")],
    ref: Annotated[list[Path] | None, typer.Option(help="A reference on each line; repeat for more.")] = None,
    tokenized: Annotated[bool, typer.Option("--tokenized", help="The text is already cut into words.")] = False,
    language: Annotated[str | None, typer.Option(help="For zh, ja and ko, take sacrebleu's tokeniser.")] = None,
    lowercase: Annotated[bool, typer.Option("--lowercase", help="Ignore case.")] = False,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Print the mean reward of a file's lines, and a metric's corpus scores. --json also gives each line's."""
    from textgym.data.records import read_hypotheses
    from textgym.rewards import parse_reward
    from textgym.rewards.reports import FAMILIES, REPORTED_WITH, Outputs
    from textgym.rewards.scoring import term_scores

    parsed = None if reward == "all" else parse_reward(reward_spec(reward))
    hypotheses, references = read_hypotheses(hyp, ref or ())
    if references is None and (parsed is None or parsed.needing_references):
        raise InputError(f"{reward!r} needs references. Give them with --ref FILE.")
    outputs = Outputs(hypotheses, references, tokenized, language, lowercase)
    results: dict[str, Any] = {"count": len(hypotheses)}
    families = [*FAMILIES]
    if parsed is not None:
        parsed = parsed.reading(tokenized, language, lowercase)
        scores = term_scores(parsed, outputs.texts)
        results |= {"signature": parsed.signature, "mean": scores.sum(0).mean(), "scores": scores.sum(0).tolist()}
        if len(scores) > 1:
            results |= {f"mean/{key}": row.mean() for key, row in zip(parsed.keys, scores, strict=True)}
        families = [*dict.fromkeys(family for term in parsed for family in REPORTED_WITH.get(term.name, ()))]
    if references is not None and families:
        results |= outputs.report(families)
    echo_report(results, as_json)
