"""A reward term, and weighted sums of them."""

import importlib
import inspect
import numbers
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from textgym.compiled import Array
from textgym.data.columns import column_key
from textgym.data.examples import Examples
from textgym.data.fields import only
from textgym.errors import InputError, unknown
from textgym.rewards.batch import Batch, Completion, Scorer
from textgym.rewards.batch_functions import batch_scorer, is_batched, required_columns
from textgym.rewards.user_code import code_name, failure, name_of
from textgym.settings import Settings, register_class
from textgym.text.tokenizers import WORDS, Tokenizer, language_code

Pay = Literal["final", "dense", "shaping", "each_step"]
TERMS: dict[str, type[Term]] = {}
_IN_AGENTS = {  # terms that need torch: each one's module, and what to list without importing that
    "fluency": ("fluency", "The prior's log-probability of the completion and its end token."),
    "classifier": ("judges", "A pretrained classifier's probability of a label."),
    "bertscore": ("judges", "BERTScore's F1 against the best reference."),
}


def term_names() -> list[str]:
    return sorted({*TERMS, *_IN_AGENTS})


def term_summary(name: str) -> str:
    return _IN_AGENTS[name][1] if name in _IN_AGENTS else (inspect.getdoc(TERMS[name]) or "").partition("\n")[0]


def term_class(name: object) -> type[Term]:
    if name not in term_names():
        raise unknown("reward", name, term_names())
    if name not in TERMS:
        importlib.import_module(f"textgym.agents.rewards.{_IN_AGENTS[str(name)][0]}")
    return TERMS[str(name)]


class _Summable:
    """`+`, `-` and scaling, for terms and their sums."""

    def __add__(self, other: Any) -> Reward:
        return Reward([*_terms_of(self), *_terms_of(other)])

    def __radd__(self, other: Any) -> Reward:
        return Reward([*(() if other == 0 else _terms_of(other)), *_terms_of(self)])  # sum() starts from 0

    def __sub__(self, other: Any) -> Reward:
        return self + -1 * Reward(_terms_of(other))

    def __neg__(self) -> Reward:
        return -1 * self

    def __mul__(self, factor: float) -> Reward:
        if not isinstance(factor, numbers.Real) or not np.isfinite(factor):
            raise InputError(f"A reward can be scaled by a finite number, not by {factor!r:.60}.")
        return Reward(term.model_copy(update={"weight": term.weight * float(factor)}) for term in _terms_of(self))

    __rmul__ = __mul__


class Term(_Summable, Settings):
    """A score of the completion so far. Fields are its settings.

    A subclass defines `score`, for one completion at a time, or `scorer`, for a whole batch of ids.
    """

    name: ClassVar[str]
    """Setting it lets YAML and the command line name the class. By default the class's own, in lower case."""
    needs_references: ClassVar[bool] = False
    needs_corpus: ClassVar[bool] = False
    """Whether its scores depend on statistics of the training references."""
    has_word_tables: ClassVar[bool] = True
    """Whether its scorer relies on `batch.sayable`, and so must be made again when a new word is generated."""
    scores_all_at_once: ClassVar[bool] = False
    """Whether `textgym.score` must give it all the texts in one batch."""

    weight: float = 1.0
    """Multiplies its score."""
    pay: Pay = "final"
    """When the score is paid."""
    gamma: float = Field(1.0, ge=0, le=1)
    """The discount that `shaping` assumes."""
    label: str | None = Field(None, pattern=r"^[^_]")
    """Its key in `info["rewards"]`; by default its name."""

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        if "name" in vars(cls):
            register_class(TERMS, cls.name, cls)
        else:
            cls.name = cls.__name__.lower()

    def score(self, completion: Completion) -> float:
        """A finite number for one completion, which may be empty."""
        raise InputError(f"{type(self).__name__} must define score(completion) or scorer(batch).")

    def scorer(self, batch: Batch) -> Scorer:
        """A function `(due, known, scores)` that sets `scores[b]` wherever `due[b]`; `known[b]` words are as before."""

        def score_each(due: Array, known: Array, scores: Array) -> None:
            for row in np.flatnonzero(due).tolist():
                completion = Completion(batch, row)
                try:
                    value: object = self.score(completion)
                except Exception as error:
                    raise InputError(
                        f"The reward {self.key!r} failed on {completion.text!r:.200} with {failure(error)}. "
                        "It is given one completion, maybe empty, with .text, .words, .prompt, .references and .fields."
                    ) from error
                if not hasattr(value, "__float__") or np.ndim(value) or isinstance(value, str):  # type: ignore[arg-type]
                    raise InputError(
                        f"The reward {self.key!r} gave {value!r:.60} for {completion.text!r:.200}. "
                        "It must return one number."
                    )
                scores[row] = float(value)

        return score_each

    def tokenizer(self, unspaced: bool = False) -> Tokenizer:
        """What cuts text into its words, for references that are `unspaced` or not."""
        return WORDS

    def reading(self, tokenized: bool, language: str | None, lowercase: bool) -> Self:
        """With the settings that these facts about the text imply."""
        return self

    def needed_columns(self, has_references: bool) -> list[str]:
        """The fields that the data must have."""
        return []

    def check_fields(self, examples: Examples) -> None:
        """Refuse values in those columns that it could not use."""

    @property
    def reads_fields(self) -> bool:
        """Whether it may look at an example's other columns, as any code of the user's may."""
        return code_name(self) is not None

    @property
    def key(self) -> str:
        return self.label or self.name

    def summed(self) -> Term:
        """A term with the same return that is scored as seldom as can be. Shaping's is 0: it teaches nothing."""
        if self.pay == "each_step":
            return self
        return self.model_copy(update={"pay": "final", "weight": 0.0 if self.pay == "shaping" else self.weight})

    def to_config(self) -> dict[str, Any]:
        """Settings that make this term again, as YAML can hold them."""
        built_in = type(self).__module__.startswith("textgym.")
        return {"name": self.name if built_in else name_of(type(self)), **self.model_dump(mode="json")}

    def details(self) -> dict[str, Any]:
        """What the signature shows: all that decides the score."""
        hidden = {"weight", "label"} if self.pay == "shaping" else {"weight", "label", "gamma"}
        return self.model_dump(mode="json", exclude=hidden)

    @property
    def signature(self) -> str:
        details = ", ".join(f"{key}={value}" for key, value in self.details().items() if value is not None)
        return f"{self.weight:.12g} * {self.name}({details})"

    def __str__(self) -> str:
        return self.signature


class Function(Term):
    """A plain function of a Completion."""

    function: Callable[..., Any] = Field(exclude=True)

    @staticmethod
    def of(function: Callable[..., Any], **settings: Any) -> Function:
        """One with TRL's signature is called for a whole batch."""
        return (BatchFunction if is_batched(function) else Function)(function=function, **settings)

    def score(self, completion: Completion) -> Any:
        return self.function(completion)

    @property
    def key(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return self.label or name.strip("<>_") or self.name

    def to_config(self) -> dict[str, Any]:
        return super().to_config() | {"name": name_of(self.function)}

    def details(self) -> dict[str, Any]:
        return {"of": getattr(self.function, "__qualname__", self.key), **super().details()}


class BatchFunction(Function):
    """A function with TRL's signature."""

    has_word_tables: ClassVar[bool] = False
    scores_all_at_once: ClassVar[bool] = True

    def scorer(self, batch: Batch) -> Scorer:
        return batch_scorer(self.function, self.key, batch)

    @property
    def reads_fields(self) -> bool:
        return True

    def needed_columns(self, has_references: bool) -> list[str]:
        return [name for name in required_columns(self.function) if not (has_references and name == "references")]


BatchFunction.name = Function.name


class Reward(_Summable):
    """A weighted sum of terms."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self.terms = tuple(terms)

    def __iter__(self) -> Iterator[Term]:
        return iter(self.terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reward) and self.terms == other.terms

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """Each term's key in `info["rewards"]`; a repeated one is numbered, as `bleu_2`."""
        keys: list[str] = []
        uses: Counter[str] = Counter()
        for term in self.terms:
            key = term.key
            while key in keys:
                uses[term.key] += 1
                key = f"{term.key}_{uses[term.key] + 1}"
            keys.append(key)
        return tuple(keys)

    @property
    def signature(self) -> str:
        """Every setting, on one line, to save with results."""
        return " + ".join(term.signature for term in self.terms) or "0"

    def __repr__(self) -> str:
        return self.signature

    @cached_property
    def needing_references(self) -> str | None:
        """The key of the first term that needs references, if any does."""
        return next((term.key for term in self.terms if term.needs_references), None)

    @cached_property
    def reads_fields(self) -> bool:
        return any(term.reads_fields for term in self.terms)

    def check_columns(self, columns: Collection[Any], origin: str, *, has_references: bool) -> None:
        """Refuse data that lacks a column which a term needs."""
        keys = {column_key(name) for name in columns}
        for term in self.terms:
            for name in term.needed_columns(has_references):
                if keys.isdisjoint({column_key(name), column_key(name.partition(".")[0])}):
                    raise InputError(
                        f"The reward {term.key!r} needs a column {name!r}, and {origin} has none, {only(columns)}."
                    )

    def reading(self, tokenized: bool, language: str | None, lowercase: bool) -> Reward:
        """For text of which these things are true."""
        if not (tokenized or language or lowercase):
            return self
        return Reward(term.reading(tokenized, language_code(language), lowercase) for term in self.terms)

    def to_config(self) -> list[dict[str, Any]]:
        return [term.to_config() for term in self.terms]


def _terms_of(part: Any) -> tuple[Term, ...]:
    if isinstance(part, Reward):
        return part.terms
    if isinstance(part, Term):
        return (part,)
    if callable(part):
        return (Function.of(part),)
    raise InputError(f"A reward is a sum of terms and functions, and {part!r:.60} is neither.")
