"""`textgym generate`."""

from typing import Annotated

import typer

from textgym.cli.output import note, say


def generate(
    policy: Annotated[str, typer.Argument(help="A run folder, or wikitext2.")],
    prompt: Annotated[str, typer.Option(help="The text to complete.")] = "",
    count: Annotated[int, typer.Option("-n", min=1, max=1_000_000, help="How many completions.")] = 1,
    seed: Annotated[int | None, typer.Option(min=0, max=(1 << 63) - 1)] = None,
    temperature: Annotated[float, typer.Option(help="0 is greedy.")] = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    beam: Annotated[int | None, typer.Option(help="Search this wide instead of sampling.")] = None,
    max_length: int | None = None,
) -> None:
    """Print the prompt and a completion of it, once on each line."""
    from textgym.agents import load_policy

    model = load_policy(policy)
    if unknown := model.vocab.unknown_words(prompt):
        note(f"Note: not in the vocabulary, and read as <unk>: {' '.join(unknown)}")
    decoding = {
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "beam": beam,
        "max_length": max_length,
    }
    for text in model.generate([prompt] * count, seed=seed, **decoding):
        say(" ".join([*prompt.split(), text]))
