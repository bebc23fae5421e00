"""Actions that are pieces of text, which are joined before the text is cut into words."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from textgym.errors import InputError
from textgym.text.conversations import Conversation, no_template
from textgym.text.ragged import Ragged
from textgym.text.rules import PromptWindow
from textgym.text.vocabulary import Vocabulary


class PieceVocabulary(Vocabulary, ABC):
    actions_are_words = False
    spells_spaces: bool
    """Whether a space is part of a token, as in GPT-2, or is implied, as in T5."""
    texts: list[str]
    """What each action says."""
    suppressed_ids: Sequence[int] = ()
    """Actions that the model never says."""

    @abstractmethod
    def encode_all(self, texts: Sequence[str]) -> Ragged: ...

    @abstractmethod
    def decode_all(self, rows: list[list[int]]) -> list[str]: ...

    @property
    def conventions(self) -> Hashable:
        """What may differ between equal vocabularies, and changes an env's targets or masks."""
        return None

    def __repr__(self) -> str:
        return f"Vocabulary({len(self):,} tokens, {self.digest})"

    def tokenize(self, text: str) -> list[str]:
        if not isinstance(text, str):
            raise InputError(f"Expected text, not {text!r:.80}.")
        return [self.words[index] for index in self.encode_all([text])[0]]

    def encode_prompts(self, prompts: Sequence[str], window: PromptWindow, *, whole: bool = False) -> Ragged:
        """Conversations are put in the chat template, and fitted to the window unless they are wanted `whole`."""
        if any(isinstance(prompt, Conversation) for prompt in prompts):
            raise no_template()
        return self.encode_all(prompts)

    def encode_completions(self, texts: Sequence[str], prompts: Sequence[str]) -> Ragged:
        """Each begins a new word after its prompt."""
        spaces = (" " * (self.spells_spaces and not prompt[-1:].isspace()) for prompt in prompts)
        return self.encode_all([space + text.lstrip(" ") for space, text in zip(spaces, texts, strict=True)])

    def decode(self, ids: Iterable[Any], copied: Sequence[str] = ()) -> str:
        """The text may begin with a space."""
        return self.decode_all([self._checked(ids, without=(self.pad_id,))])[0]

    def continued(self, prompt: str, text: str) -> str:
        return prompt + text if self.spells_spaces else " ".join([*prompt.split(), text])

    def ids_saying(self, words: Iterable[str]) -> list[int]:
        """A word with or without a space before; a mark also among other marks, as in `.")`."""
        wanted = set(words)
        marks = [word for word in wanted if not word.isalnum()]

        def says(text: str) -> bool:
            return text.strip() in wanted or (any(mark in text for mark in marks) and not any(map(str.isalnum, text)))

        return [index for index, text in enumerate(self.texts) if says(text)] if wanted else []
