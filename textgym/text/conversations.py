"""Prompts that are lists of messages."""

from collections.abc import Mapping
from typing import Any, Self

from textgym.errors import InputError, unknown

Message = dict[str, Any]
_ROLES = ("system", "developer", "user", "assistant", "model", "tool", "function", "ipython")


class Conversation(str):
    """Checked `messages`. As a string it is the user's last one, which is all that code for plain prompts sees."""

    messages: list[Message]

    def __new__(cls, messages: Any) -> Self:
        checked = [_checked(message, number) for number, message in enumerate(messages, 1)]
        asked = [message for message in checked if message["role"] == "user"] or checked
        conversation = super().__new__(cls, asked[-1]["content"])
        conversation.messages = checked
        return conversation

    def __getnewargs__(self) -> tuple[Any]:
        return (self.messages,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Conversation) and self.messages == other.messages

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __repr__(self) -> str:
        return repr(self.messages)

    def to_config(self) -> list[Message]:
        return [dict(message) for message in self.messages]


def holds_messages(value: Any) -> bool:
    """Whether it is meant as a list of messages, sound or not."""
    is_list = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
    return is_list and any(isinstance(item, Mapping) for item in value)


def as_prompt(value: Any, chat: bool = False) -> Any:
    """Messages become a `Conversation`. With `chat` so does text, as a user's message."""
    if holds_messages(value):
        return Conversation(value)
    if chat and isinstance(value, str) and not isinstance(value, Conversation):
        return Conversation([{"role": "user", "content": value}])
    return value


def as_written(prompt: str) -> str | list[Message]:
    """The inverse of `as_prompt`, as a copy that the caller may change."""
    return prompt.to_config() if isinstance(prompt, Conversation) else prompt


def all_text(prompt: str) -> str:
    """That of every message."""
    return "\n".join(each["content"] for each in prompt.messages) if isinstance(prompt, Conversation) else prompt


def no_template() -> InputError:
    return InputError(
        "Messages need a chat template, and this vocabulary has none. "
        "Use an instruction-tuned hf:NAME, or give the prompts as text."
    )


def _checked(message: Any, number: int) -> Message:
    if not isinstance(message, Mapping) or "role" not in message or not message.keys() & {"content", "tool_calls"}:
        raise InputError(f"message {number} must be like {{'role': 'user', 'content': 'Hi'}}, not {message!r:.80}.")
    if message["role"] not in _ROLES:
        raise InputError(f"message {number}: {unknown('role', message['role'], _ROLES)}")
    content: Any = message.get("content")
    if holds_messages(content) and all(isinstance(each, Mapping) and type(each.get("text")) is str for each in content):
        content = "".join(part["text"] for part in content)
    if content is None and message.get("tool_calls") is not None:
        content = ""
    if not isinstance(content, str):
        raise InputError(f"message {number}: its content must be text, not {content!r:.80}.")
    return {key: value for key, value in message.items() if value is not None} | {"content": str(content)}
