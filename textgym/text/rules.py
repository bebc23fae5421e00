"""How much of a prompt is shown, when a completion ends, and which words it should avoid."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from textgym.errors import InputError
from textgym.limits import MAX_WORDS
from textgym.settings import Settings, Words, as_schema, plain

SENTENCE_STOPS = (".", "!", "?", "。", "！", "？", "।", "؟", "۔")
_NAME = re.compile(r".+:[\w.<>]+")
_GRAMMARS = {"regex": str, "json_schema": dict, "grammar": str}


def _checked_constraint(given: Any) -> Any:
    """A function may be given by its name, which is not imported here."""
    if (
        given is None
        or callable(given)
        or hasattr(given, "refusal")
        or (isinstance(given, str) and _NAME.fullmatch(given))
    ):
        return given
    [(kind, source)] = given.items() if isinstance(given, dict) and len(given) == 1 else [(given, given)]
    source = as_schema(source)
    if not isinstance(kind, str) or kind not in _GRAMMARS or not isinstance(source, _GRAMMARS[kind]):
        raise InputError(
            f"Expected {{'regex': TEXT}}, {{'json_schema': DICT}}, {{'grammar': TEXT}} or a function, "
            f"not {given!r:.80}."
        )
    return {kind: plain(source)}


def _checked_stops(given: Any) -> Any:
    """One text may list marks, as ". ! ?" does. Words between spaces could also be one string."""
    if isinstance(given, str) and given:
        if len(parts := given.split()) > 1 and any(map(str.isalnum, given)):
            raise InputError(f"Give a list: {[given]} for one stop string, or {parts} for several.")
        return parts if len(parts) > 1 else [given]
    if isinstance(given, list | tuple) and "" in given:
        raise InputError("A stop cannot be empty.")
    return given


class PromptWindow(Settings):
    max_prompt_length: int = Field(64, ge=1, le=MAX_WORDS)
    """The observation's width."""
    keep: Literal["last", "first"] = "last"
    """Which words of a longer prompt it holds."""
    chat: bool | Literal["auto"] | None = None
    """Read a prompt of text as a user's message; `auto` does so if the model has a chat template."""
    chat_template_kwargs: dict[str, Any] | None = None
    """For the chat template, such as `enable_thinking` or `tools`."""


class CompletionRules(PromptWindow):
    """Shared by an env and the policies trained in it, which then generate by the same rules."""

    max_length: int = Field(40, ge=1, le=MAX_WORDS)
    """The most actions in an episode."""
    stop_words: Annotated[Words, BeforeValidator(_checked_stops)] = ()
    """Words or longer strings that end an episode, as the end token does, but stay in the text."""
    banned: Words = ()
    """Words that `action_masks()` marks, and that textgym's agents never say."""
    constraint: Annotated[Any, AfterValidator(_checked_constraint)] = None
    """What completions must fit: a `regex`, a `json_schema`, a Lark `grammar`, or a function of the actions so far."""
    abstractor: Annotated[str, AfterValidator(lambda folder: str(Path(folder).expanduser().resolve()))] | None = None
    """Where actions pick sentences, the run folder of a policy that rewrites each."""

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """Stable-Baselines3 pickles a prior into its saved models, and those of format 1 lack the later rules."""
        defaults = {name: field.default for name, field in CompletionRules.model_fields.items()}
        super().__setstate__(state | {"__dict__": defaults | state["__dict__"]})
