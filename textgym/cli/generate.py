"""`textgym generate`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from textgym.cli.arguments import parse_overrides
from textgym.cli.output import echo, note
from textgym.errors import InputError

if TYPE_CHECKING:
    from textgym.agents import Policy


def generate(
    policy: Annotated[str, typer.Argument(help="A run folder, wikitext2, or hf:NAME.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Decoding settings.")] = None,
    prompt: Annotated[str | None, typer.Option(help="The text to complete or answer.")] = None,
    file: Annotated[Path | None, typer.Option(help="A file with a prompt, or an image's path, on each line.")] = None,
    image: Annotated[list[Path] | None, typer.Option(help="An image to caption; repeat for more.")] = None,
    count: Annotated[int, typer.Option("-n", min=1, max=1_000_000, help="How many for each prompt.")] = 1,
    seed: Annotated[int | None, typer.Option(min=0, max=(1 << 63) - 1)] = None,
    temperature: Annotated[float | None, typer.Option(help="Sample at this temperature; 0 is greedy.")] = None,
    top_k: int | None = None,
    top_p: float | None = None,
    beam: Annotated[int | None, typer.Option(help="Search this wide instead of sampling.")] = None,
    max_length: int | None = None,
) -> None:
    """Print a line for each prompt: its completion, after the prompt itself if that is continued.

    Words are chosen as in the run's validation, unless you say otherwise.
    """
    from textgym.agents import load_policy
    from textgym.data.lines import read_texts

    if (prompt is not None) + bool(file) + bool(image) > 1:
        raise InputError("Give only one of --prompt, --file and --image.")
    model = load_policy(policy)
    continues = model.continues
    if not file and (model.sees_images != bool(image) or not (continues or image or prompt is not None)):
        raise InputError(f"This policy needs {'--image FILE' if model.sees_images else '--prompt TEXT'} or --file.")
    prompts = read_texts(file) if file else [str(path) for path in image or ()] or [prompt or ""]
    if model.sees_images:
        prompts = [name.strip() for name in prompts if name.strip()]
    else:
        _note_unread_words(model, prompts)
    options: dict[str, Any] = {
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "beam": beam,
        "max_length": max_length,
    }
    asked = {key: value for key, value in options.items() if value is not None} | parse_overrides(overrides or ())
    seed = asked.pop("seed", seed)
    if not (seed is None or (isinstance(seed, int) and 0 <= seed < 1 << 63)):
        raise InputError(f"seed must be a whole number from 0, not {seed!r}.")
    if count > 1 and asked.get("beam"):
        raise InputError("Beam search finds one completion. Leave out -n, or --beam to sample.")
    samples = asked.keys() & {"temperature", "top_k", "top_p"} or count > 1
    prompts = [each for each in prompts for _ in range(count)]
    texts = model.generate(prompts, seed=seed, **({} if samples else _own_decoding(policy)) | asked)
    for given, text in zip(prompts, texts, strict=True):
        echo(" ".join((model.vocab.continued(given, text) if continues else text).split()))


def _note_unread_words(model: Policy, prompts: list[str]) -> None:
    vocab, rules = model.vocab.for_prompts, model.rules
    tokenized = list(map(vocab.tokenize, prompts))
    unknown = list(dict.fromkeys(word for words in tokenized for word in words if word not in vocab))
    if unknown and not vocab.copy_slots:
        listed = textwrap.shorten(" ".join(unknown), 300, placeholder=" ...")
        note(f"Note: not in the vocabulary, and read as <unk>: {listed}")
    if rules.keep == "first" and (long := sum(len(words) > rules.max_prompt_length for words in tokenized)):
        note(f"Note: the policy reads only the first {rules.max_prompt_length} words of {long:,} longer prompts.")


def _own_decoding(policy: str) -> dict[str, Any]:
    from textgym.storage.run_config import read_run_config
    from textgym.storage.saved_policies import run_folder_of

    folder = run_folder_of(policy)
    return dict(read_run_config(folder).keys.get("decoding") or {}) if folder else {}
