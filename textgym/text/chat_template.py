"""A conversation as a chat model reads it."""

import bisect
from collections.abc import Callable, Mapping
from typing import Any

from textgym.errors import InputError
from textgym.text.conversations import Message
from textgym.text.rules import PromptWindow

_INSTRUCTIONS = ("system", "developer")


class ChatTemplate:
    """`tokenizer` is one of transformers, and `encode` gives a text's ids with no special tokens added."""

    def __init__(self, tokenizer: Any, encode: Callable[[str], list[int]]) -> None:
        self._tokenizer, self._encode = tokenizer, encode

    def text(self, messages: list[Message], options: Mapping[str, Any] | None = None) -> str:
        """Up to where the assistant speaks. A last message of the assistant's own is continued."""
        goes_on = messages[-1]["role"] == "assistant"
        ending = {"add_generation_prompt": not goes_on, "continue_final_message": goes_on}
        try:
            return str(
                self._tokenizer.apply_chat_template(messages, **{**ending, **(options or {}), "tokenize": False})
            )
        except Exception as error:  # a template raises what it likes
            raise InputError(f"The model's chat template refuses {messages!r:.200}: {error}") from None

    def reply_opening(self) -> list[int]:
        """The ids that end a prompt, after the user's last word; none if the template refuses so short a one."""
        try:
            text = self.text([{"role": "user", "content": "¤"}])
        except InputError:
            return []
        return self._encode(text)[len(self._encode("".join(text.rpartition("¤")[:2]))) :]

    def fitted(self, messages: list[Message], window: PromptWindow) -> list[int]:
        """Its ids, within the window. The oldest turns go first, then words of the longest messages."""

        def ids(kept: list[Message]) -> list[int]:
            return self._encode(self.text(kept, window.chat_template_kwargs))

        def is_long(kept: list[Message]) -> bool:
            return len(ids(kept)) > window.max_prompt_length

        def cut_to(size: int) -> list[Message]:
            part = slice(size) if window.keep == "first" else slice(-size, None)
            return [
                each if each["role"] == "assistant" else each | {"content": each["content"][part]} for each in messages
            ]

        def from_turn(start: int) -> list[Message]:
            return [each for at, each in enumerate(messages) if at >= start or each["role"] in _INSTRUCTIONS]

        starts = [0, *(at for at, message in enumerate(messages) if message["role"] == "user")]
        first_fitting = bisect.bisect(starts, False, key=lambda start: not is_long(from_turn(start)))
        messages = from_turn(starts[min(first_fitting, len(starts) - 1)])
        sizes = range(1, max(len(message["content"]) for message in messages) + 2)
        if not (size := bisect.bisect(sizes, False, key=lambda size: is_long(cut_to(size)))):
            raise InputError(
                f"The chat template alone fills the {window.max_prompt_length} tokens of max_prompt_length. Raise that."
            )
        return ids(cut_to(size))
