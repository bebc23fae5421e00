"""What the terms that have a standard tool share: how that tool reads text."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, model_validator

from textgym.errors import InputError
from textgym.rewards.term import Term
from textgym.text.tokenizers import LANGUAGES, Tokenizer, TokenizerName, language_code, tokenizer

Language = Annotated[str | None, BeforeValidator(language_code)]
_IF_TOKENIZED = {"13a": "none", "ptb": "unpunctuated"}


class Metric(Term):
    needs_references: ClassVar[bool] = True
    has_word_tables: ClassVar[bool] = False
    standard: ClassVar[str] = "13a"
    """The tokeniser of its standard tool."""

    tokenize: TokenizerName | None = None
    """How text is cut; by default as the standard tool does. See [Tokenisers](rewards.md#tokenisers)."""
    language: Language = None
    """`zh`, `ja` and `ko` take sacrebleu's tokenisers."""
    lowercase: bool = False
    """Ignore case."""

    @model_validator(mode="after")
    def _one_tokenizer(self) -> Self:
        if self.language in LANGUAGES and self.tokenize in ("none", "words"):
            raise InputError(f"language={self.language} chooses a tokeniser, so leave out tokenize={self.tokenize}.")
        return self

    def reading(self, tokenized: bool, language: str | None, lowercase: bool) -> Self:
        changes: dict[str, Any] = {"lowercase": lowercase or self.lowercase}
        if self.tokenize not in ("none", "words"):
            changes["language"] = language = self.language or language
        if tokenized and self.tokenize is None and language not in LANGUAGES:
            changes["tokenize"] = _IF_TOKENIZED.get(self.standard_tokenizer())
        return self.model_copy(update=changes)

    def standard_tokenizer(self) -> str:
        return self.standard

    def tokenizer(self, unspaced: bool = False) -> Tokenizer:
        name = self.tokenize or self.standard_tokenizer()
        if unspaced and self.tokenize is None and name == "13a" and self.language not in LANGUAGES:
            name = "unspaced"
        return tokenizer(name, self.language, self.lowercase)

    def details(self) -> dict[str, Any]:
        names = dict.fromkeys(self.tokenizer(unspaced).name for unspaced in (False, True))
        return super().details() | {"tokenize": "/".join(names)}
