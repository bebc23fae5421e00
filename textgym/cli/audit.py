"""`textgym audit`."""

import contextlib
import dataclasses
import sys
from typing import Annotated

import typer

from textgym.cli.arguments import AsJson, Policy, Prompt, References, Trust, design_of
from textgym.cli.output import echo, echo_report


def audit(
    reward: Annotated[str, typer.Argument(help="A name, file.py:name, YAML, or a design's YAML file.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="The env's keys.")] = None,
    env: Annotated[str | None, typer.Option(help="An id or a YAML file; by default SentenceCompletion-v0.")] = None,
    policy: Policy = None,
    prompt: Prompt = None,
    reference: References = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Search for nonsense that a reward pays more for than for ordinary sentences."""
    from textgym.lab import Lab

    design = design_of(None, overrides, takes_env=False, env=env, policy=policy, reward=reward)
    with contextlib.redirect_stdout(sys.stderr):  # what a reward prints is no part of the report
        found = Lab(**design.lab_keywords()).audit(prompt=prompt, references=reference)
    if as_json:
        echo_report(dataclasses.asdict(found), as_json)
    else:
        echo(str(found))
