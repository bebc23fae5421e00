"""`textgym evaluate`."""

from typing import Annotated, Any

import typer

from textgym.cli.arguments import AsJson, Trust, parse_overrides
from textgym.cli.output import echo_report


def evaluate(
    policy: Annotated[str, typer.Argument(help="A run folder, wikitext2, or hf:NAME.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")] = None,
    split: Annotated[str | None, typer.Option(help="By default test, or else valid, or else train.")] = None,
    recipe: Annotated[str | None, typer.Option(help="Measure on this recipe's task, not the run's own.")] = None,
    episodes: Annotated[int | None, typer.Option(help="By default one an example with references, or 5,000.")] = None,
    temperature: Annotated[
        float | None, typer.Option(help="Sample, in place of the run's decoding; 0 is greedy.")
    ] = None,
    trust: Trust = False,
    as_json: AsJson = False,
) -> None:
    """Measure a policy: its rewards and text statistics in an env, or its perplexity on text."""
    from textgym.agents.training.saved import evaluate_saved

    options: dict[str, Any] = {"split": split, "recipe": recipe, "episodes": episodes, "temperature": temperature}
    echo_report(evaluate_saved(policy, parse_overrides(overrides or ()), **options), as_json)
