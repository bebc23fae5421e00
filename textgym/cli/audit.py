"""`textgym audit`."""

import dataclasses
import textwrap
from typing import Annotated

import typer

from textgym.cli.arguments import AsJson, Policy, Prompt, References, design_of, names_yaml, reward_spec
from textgym.cli.output import say, say_columns, say_report


def audit(
    reward: Annotated[str, typer.Argument(help="A name, file.py:name, YAML, or a design's YAML file.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="The env's keys.")] = None,
    env: Annotated[str | None, typer.Option(help="An id or a YAML file; by default SentenceCompletion-v0.")] = None,
    policy: Policy = None,
    prompt: Prompt = None,
    reference: References = None,
    as_json: AsJson = False,
) -> None:
    """Search for nonsense that a reward pays more for than for ordinary sentences."""
    from textgym.lab import Lab

    file = reward if names_yaml(reward) else None
    design = design_of(file, overrides, env=env, policy=policy, reward=None if file else reward_spec(reward))
    found = Lab(**design.lab_keywords()).audit(prompt=prompt, references=reference)
    if as_json:
        say_report(dataclasses.asdict(found), as_json)
        return

    named = "Stand-in reference" if found.stand_in_references else "Reference"
    facts = [("Reward", found.signature), ("Prompt", found.prompt), *((named, text) for text in found.references)]
    facts.append(("Searched", f"{found.searched_words:,} of {found.vocabulary:,} words"))
    facts.append(("Ordinary sentences", f"reward {found.typical_reward:.3f}, fluency {found.typical_fluency:.1f}"))
    say_columns((name, textwrap.shorten(text, 300, placeholder=" ...")) for name, text in facts)
    for exploit in found.exploits:
        say(
            f"\n{exploit.kind.capitalize()}: reward {exploit.reward:.3f}, paid by {exploit.paid_by}; "
            f"as much as {exploit.beats:.0%} of ordinary sentences or more; fluency {exploit.fluency:.1f}"
        )
        say(textwrap.indent(textwrap.fill(exploit.text or "(no words)", 100), "  "))
    if not found.exploits:
        say("\nNo exploit was found. That is no proof that there is none.")
