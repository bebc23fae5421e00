"""How much of a prompt is shown, when a completion ends, and which words it should avoid."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from textgym.limits import MAX_WORDS
from textgym.settings import Settings, Words

SENTENCE_STOPS = (".", "!", "?", "。", "！", "？", "।", "؟", "۔")


class PromptWindow(Settings):
    max_prompt_length: int = Field(64, ge=1, le=MAX_WORDS)
    """The observation's width."""
    keep: Literal["last", "first"] = "last"
    """Which words of a longer prompt it holds."""


class CompletionRules(PromptWindow):
    """Shared by an env and the policies trained in it, which then generate by the same rules."""

    max_length: int = Field(40, ge=1, le=MAX_WORDS)
    """The most actions in an episode."""
    stop_words: Words = ()
    """Words that end an episode, as the end token does, but stay in the text."""
    banned: Words = ()
    """Words that `action_masks()` marks, and that textgym's agents never say."""
    abstractor: Annotated[str, AfterValidator(lambda folder: str(Path(folder).expanduser().resolve()))] | None = None
    """Where actions pick sentences, the run folder of a policy that rewrites each."""
