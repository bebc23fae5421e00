"""`textgym generate`."""

import json
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from textgym.cli.arguments import Trust, parse_overrides
from textgym.cli.output import echo, note
from textgym.errors import InputError
from textgym.text.conversations import Conversation, as_prompt, as_written

if TYPE_CHECKING:
    from textgym.agents import Policy


def generate(
    policy: Annotated[str, typer.Argument(help="A run folder, wikitext2, or hf:NAME.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Decoding settings.")] = None,
    prompt: Annotated[str | None, typer.Option(help="The text to complete or answer.")] = None,
    file: Annotated[Path | None, typer.Option(help="A prompt or an image's path on each line, or records.")] = None,
    column: Annotated[str | None, typer.Option(help="That of the records' prompts; by default the run's.")] = None,
    image: Annotated[list[Path] | None, typer.Option(help="An image to caption; repeat for more.")] = None,
    chat: Annotated[bool | None, typer.Option(help="Read text as a user's message. By default as in the run.")] = None,
    system: Annotated[str | None, typer.Option(help="A system message to put before each prompt.")] = None,
    count: Annotated[int, typer.Option("-n", min=1, max=1_000_000, help="How many for each prompt.")] = 1,
    seed: Annotated[int | None, typer.Option(min=0, max=(1 << 63) - 1)] = None,
    temperature: Annotated[float | None, typer.Option(help="Sample at this temperature; 0 is greedy.")] = None,
    top_k: int | None = None,
    top_p: float | None = None,
    beam: Annotated[int | None, typer.Option(help="Search this wide instead of sampling.")] = None,
    max_length: int | None = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON object on a line for each.")] = False,
    trust: Trust = False,
) -> None:
    """Print each prompt's completion, after the prompt itself if that is continued.

    Words are chosen as in the run's validation, unless you say otherwise.
    """
    from textgym.agents import load_policy

    if (prompt is not None) + bool(file) + bool(image) > 1:
        raise InputError("Give only one of --prompt, --file and --image.")
    model = load_policy(policy)
    continues = model.continues
    if not file and (model.sees_images != bool(image) or not (continues or image or prompt is not None)):
        raise InputError(f"This policy needs {'--image FILE' if model.sees_images else '--prompt TEXT'} or --file.")
    own = _own_keys(policy)
    column = column or own.get("env", {}).get("columns", {}).get("prompt", "prompt")
    prompts = _prompts_in(file, column) if file else [str(path) for path in image or ()] or [prompt or ""]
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
        "chat": chat,
    }
    asked = {key: value for key, value in options.items() if value is not None} | parse_overrides(overrides or ())
    seed = asked.pop("seed", seed)
    if not (seed is None or (isinstance(seed, int) and 0 <= seed < 1 << 63)):
        raise InputError(f"seed must be a whole number from 0, not {seed!r}.")
    if count > 1 and asked.get("beam"):
        raise InputError("Beam search finds one completion. Leave out -n, or --beam to sample.")
    samples = asked.keys() & {"temperature", "top_k", "top_p"} or count > 1
    if system is not None or model.vocab.wraps_text(asked.get("chat", model.rules.chat)):
        prompts = [_as_messages(each, system) for each in prompts]
    prompts = [each for each in prompts for _ in range(count)]
    texts = model.generate(prompts, seed=seed, **({} if samples else own.get("decoding") or {}) | asked)
    for given, text in zip(prompts, texts, strict=True):
        if as_json:
            print(json.dumps({"prompt": as_written(given), "completion": text}))
        elif continues and not isinstance(given, Conversation):
            echo(model.vocab.continued(given, text).strip(" "))
        else:
            echo(text)


def _prompts_in(file: Path, column: Any) -> list[str]:
    """Its lines, unless it holds JSON records, or is a table with the column's name in its first line."""
    from textgym.data.columns import COLUMNS_ADVICE
    from textgym.data.json_files import JSON_FORMATS
    from textgym.data.lines import read_texts
    from textgym.data.records import Columns, read_file
    from textgym.data.tables import TABLE_FORMATS
    from textgym.data.text_files import first_line, format_of

    is_table = format_of(file) in TABLE_FORMATS and str(column).lower() in first_line(file).lower()
    if is_table or format_of(file) in JSON_FORMATS:
        try:
            return read_file(file, Columns(prompt=column, references=()), None).prompts
        except InputError as error:
            raise InputError(str(error).replace(COLUMNS_ADVICE, "Name it with --column")) from None
    return read_texts(file)


def _as_messages(prompt: str, system: str | None) -> Conversation:
    first = [] if system is None else [{"role": "system", "content": system}]
    return Conversation(first + as_prompt(prompt, chat=True).messages)


def _note_unread_words(model: Policy, prompts: list[str]) -> None:
    vocab, rules = model.vocab.for_prompts, model.rules
    tokenized = list(map(vocab.tokenize, prompts))
    unknown = list(dict.fromkeys(word for words in tokenized for word in words if word not in vocab))
    if unknown and not vocab.copy_slots:
        listed = textwrap.shorten(" ".join(unknown), 300, placeholder=" ...")
        note(f"Note: not in the vocabulary, and read as <unk>: {listed}")
    if rules.keep == "first" and (long := sum(len(words) > rules.max_prompt_length for words in tokenized)):
        note(f"Note: the policy reads only the first {rules.max_prompt_length} words of {long:,} longer prompts.")


def _own_keys(policy: str) -> dict[str, Any]:
    from textgym.storage.run_config import read_run_config
    from textgym.storage.saved_policies import run_folder_of

    folder = run_folder_of(policy)
    return read_run_config(folder).keys if folder else {}
