"""`textgym score`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from textgym.cli.arguments import AsJson, reward_spec
from textgym.cli.output import note, say_report
from textgym.errors import InputError

_ATTACHED_MARK = re.compile(r"\w[,.!?](\s|$)")


def score(
    reward: Annotated[str, typer.Argument(help="A name, file.py:name, YAML or a YAML file; or `all` metrics.")],
    hyp: Annotated[Path, typer.Option(help="A hypothesis on each line.")],
    ref: Annotated[list[Path] | None, typer.Option(help="A reference on each line; repeat for more.")] = None,
    tokenized: Annotated[bool, typer.Option("--tokenized", help="Keep sacrebleu from tokenising.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the mean reward of a file's lines, and a metric's corpus scores. --json also gives each line's."""
    from textgym.data.records import read_hypotheses
    from textgym.rewards import parse_reward, report
    from textgym.rewards.reports import REPORTED_WITH
    from textgym.rewards.scoring import term_scores
    from textgym.rewards.texts import Texts

    parsed = None if reward == "all" else parse_reward(reward_spec(reward))
    hypotheses, references = read_hypotheses(hyp, ref or ())
    if references is None and (parsed is None or parsed.needing_references):
        raise InputError(f"{reward!r} needs references. Give them with --ref FILE.")
    results: dict[str, Any] = {"count": len(hypotheses)}
    families = None
    if parsed is not None:
        if not tokenized and sum(map(bool, map(_ATTACHED_MARK.search, hypotheses))) > len(hypotheses) / 2:
            note("Note: rewards split on white space alone, so punctuation here counts as part of its word.")
        scores = term_scores(parsed, Texts(hypotheses, references))
        results |= {"signature": parsed.signature, "mean": scores.sum(0).mean(), "scores": scores.sum(0).tolist()}
        if len(scores) > 1:
            results |= {f"mean/{key}": row.mean() for key, row in zip(parsed.keys, scores, strict=True)}
        families = dict.fromkeys(family for term in parsed for family in REPORTED_WITH.get(term.name, ()))
    if references is not None:
        results |= report(hypotheses, references, families, tokenized=tokenized)
    say_report(results, as_json)
