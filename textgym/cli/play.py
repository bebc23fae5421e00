"""`textgym play`."""

import contextlib
import re
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from textgym.cli.arguments import EnvAndOverrides, Policy, Prompt, References, Trust, design_of
from textgym.cli.output import echo, note
from textgym.errors import InputError

if TYPE_CHECKING:
    from textgym.lab import Explanation

_HELP = "Type words, or /1 to /8 for a suggestion. Also: /undo, /end, /new (the next prompt), /quit."


def play(
    arguments: EnvAndOverrides = None,
    reward: Annotated[str | None, typer.Option(help="A name, file.py:name, YAML, or a design's YAML file.")] = None,
    policy: Policy = None,
    prompt: Prompt = None,
    reference: References = None,
    trust: Trust = False,
) -> None:
    """Play an episode word by word in the terminal, and see each word's reward."""
    from textgym.lab import Lab
    from textgym.text.vocabulary import EOS

    with contextlib.suppress(ImportError):
        import readline  # noqa: F401 (line editing for `input`)

    design = design_of(None, arguments, policy=policy, reward=reward)
    lab, number = Lab(**design.lab_keywords()), 0
    history = [lab.explain("", prompt=prompt, references=reference, end=False)]
    echo(f"Reward: {lab.reward.signature}\n{_HELP}")
    while True:
        case = number if prompt is None else prompt
        suggestions = lab.suggest(history[-1].words, prompt=case)
        _show(history[-1], suggestions)
        try:
            line = input("> ").strip()
        except EOFError, KeyboardInterrupt:
            return

        shortcuts = {"/end": EOS, **{f"/{place}": word for place, (word, _) in enumerate(suggestions, 1)}}
        if line == "/quit":
            return
        if line == "/undo":
            history = history[:-1] or history
        elif line == "/new":
            number, prompt, reference = (number + (prompt is None)) % len(lab.simulator.cases), None, None
            history = [lab.explain("", prompt=number, end=False)]
        elif history[-1].ended_by or not line or (re.match(r"/\w", line) and line not in shortcuts):
            note("The episode has ended: /undo, /new or /quit." if history[-1].ended_by else _HELP)
        else:
            typed = [shortcuts[line]] if line in shortcuts else lab.simulator.vocab.tokenize(line)
            words = [*history[-1].words, *typed]
            try:
                steps = range(len(history), min(len(words), lab.simulator.config.max_length + 1) + 1)
                played = [lab.explain(words[:step], prompt=case, references=reference, end=False) for step in steps]
            except InputError as error:
                note(f"Error: {error}")
                continue
            history += [each for each in played if not each.unsaid]
            if played[-1].unsaid:
                note(f"The episode ended before: {' '.join(words[len(history) - 1 :])}")


def _show(episode: Explanation, suggestions: list[tuple[str, float]]) -> None:
    echo()
    print(episode.drawn(colours=sys.stdout.isatty()), end="")
    echo(f"  ({', '.join(f'{term} {total:+.3f}' for term, total in episode.totals.items())})")
    for reference in episode.references if not episode.words else ():
        echo(f"{'Stand-in reference' if episode.stand_in_references else 'Reference'}: {reference}")
    unknown = [word for word, lacking in zip(episode.words, episode.unknown, strict=True) if lacking]
    if unknown := episode.unknown_in_prompt + unknown:
        echo(f"Not in the vocabulary, so read as <unk>: {' '.join(unknown)}")
    if episode.ended_by:
        echo(f"Ended by {episode.ended_by}.")
    else:
        echo("  ".join(f"/{place} {word} {chance:.0%}" for place, (word, chance) in enumerate(suggestions, 1)))
