"""What the trainer and the decoders ask of any policy."""

import copy
import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.layers.linear import log_softmax_at
from textgym.agents.policies.layers.word_chooser import WordChooser, draw
from textgym.agents.policies.layers.word_layer import WordLayer, Words
from textgym.agents.policies.padded import Padded, Prompts
from textgym.agents.policies.tape import Tape
from textgym.errors import InputError, unknown_kind
from textgym.limits import MAX_WORDS
from textgym.settings import Settings, register_class
from textgym.text.rules import SENTENCE_STOPS, CompletionRules
from textgym.text.vocabulary import Vocabulary

State = tuple[Tensor, ...]
"""Batch-first tensors, or parts that have their `index_select(0, rows)`.

The first holds the features, (B, H), from which the next word is predicted.
"""


class Stepper(ABC):
    """A policy's weights, frozen and laid out for reading one word at a time. No gradient passes through it."""

    per_prompt = 0
    """This many of a state's last tensors never change. A prompt's adjacent beams share one row of them."""

    device: torch.device
    """That of the weights, which a subclass must set. A state is a tuple of tensors, with a row for each text."""

    @abstractmethod
    def begin(self, prompts: Padded) -> State:
        """The state after reading the prompts."""

    @abstractmethod
    def advance(self, state: State, ids: Tensor) -> State:
        """The state after one more word in each row."""

    @abstractmethod
    def log_probs(self, state: State) -> Tensor:
        """The next word's whole distribution, (B, V)."""

    def sample(self, state: State, generator: torch.Generator | None = None, tape: Tape | None = None) -> Tensor:
        return draw(self.log_probs(state).exp_(), generator)

    def most_likely(self, state: State) -> Tensor:
        return self.log_probs(state).argmax(1)

    def recording(self, tape: Tape) -> Stepper:
        """For one rollout of samples: a stepper that may leave on the tape what `Policy.recall` can use."""
        return self

    def end_by(self, max_length: int) -> None:  # noqa: B027 (most policies force nothing)
        """From now on, completions have at most this many actions. By default the policy's rules say how many."""

    def copy_only(self, selector: Callable[[Padded], Tensor], threshold: float) -> None:
        """From now on, copy only the prompt's words whose logit from the selector has a probability above this."""
        raise InputError("Content selection needs a policy that copies.")

    def coverage(self, state: State) -> Tensor:
        """The attention that each of the prompt's places has had so far, (B, S)."""
        raise InputError("A coverage penalty needs a policy with attention.")


class WordStepper(Stepper):
    """For a policy whose features, a state's first tensor, go into a `WordLayer`. It needs only `begin` and `advance`.

    A GPU does the whole softmax, and so never waits for the host.
    """

    def __init__(self, words: WordLayer) -> None:
        self.words, self.device = WordChooser(words), words.tables[0].device

    def log_probs(self, state: State) -> Tensor:
        return self.words.log_probs(state[0])

    def sample(self, state: State, generator: torch.Generator | None = None, tape: Tape | None = None) -> Tensor:
        if not state[0].is_cpu:
            return draw(self.words.log_probs(state[0]).exp_(), generator)
        return self.words.sample(state[0], generator, tape)

    def most_likely(self, state: State) -> Tensor:
        return self.words.most_likely(state[0]) if state[0].is_cpu else super().most_likely(state)


@dataclass
class Reading(ABC):
    """A policy's predictions, with gradients, before each of the completions' N words."""

    completions: Padded
    features: Tensor  # (N, H)

    @abstractmethod
    def log_probs(self, tape: Tape | None = None) -> Tensor:
        """Of the completions' words, (N,). A tape holds the distributions that they were drawn from."""

    @abstractmethod
    def logits(self) -> Tensor:
        """Log-probabilities of all words, up to a constant in each row: (N, V)."""

    def repeated_attention(self) -> Tensor:
        """At each word, the attention that goes where attention has gone before: (N,)."""
        raise InputError("The coverage loss needs a policy with attention.")


@dataclass
class WordReading(Reading):
    """`WordReading(completions, features, words)`, with the (N, H) features before each real word, row after row."""

    words: WordLayer

    def log_probs(self, tape: Tape | None = None) -> Tensor:
        if not tape:
            return self.words.log_probs_of(self.features, self.completions.flat)
        drawn = self.completions.by_step  # as the tape has them
        features, ids = self.features.index_select(0, drawn), self.completions.flat[drawn]
        return self.words.log_probs_of(features, ids, tape)[drawn.argsort()]

    def logits(self) -> Tensor:
        return self.words.logits(self.features)


@dataclass
class LogitsReading(Reading):
    """For a policy that works out all the logits as it reads."""

    all_logits: Tensor

    def log_probs(self, tape: Tape | None = None) -> Tensor:
        return log_softmax_at(self.all_logits, self.completions.flat)

    def logits(self) -> Tensor:
        return self.all_logits


class PolicyConfig(Settings):
    """The shape of a model. A subclass that gives `name` a default can be used in recipes."""

    is_pretrained: ClassVar[bool] = False

    name: str

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        if "name" in inspect.get_annotations(cls) and isinstance(name := cls.model_fields["name"].default, str):
            register_class(POLICIES, name, cls)

    @abstractmethod
    def build(self, vocab: Vocabulary) -> Policy:
        """A model of this shape, with new weights."""

    def pretrained_policy(self) -> Policy:
        """Where `is_pretrained`, the trained model that these settings name."""
        raise NotImplementedError


POLICIES: dict[str, type[PolicyConfig]] = {}


def policy_config(keys: Mapping[str, Any]) -> PolicyConfig:
    if not isinstance(name := keys["name"], str) or name not in POLICIES:
        raise unknown_kind("policy name", name, POLICIES)
    return POLICIES[name](**keys)


def names_pretrained(keys: object) -> bool:
    """Whether a recipe's `policy` is the settings of a trained model, and not the shape of a new one."""
    return isinstance(keys, Mapping) and POLICIES.get(str(keys.get("name")), PolicyConfig).is_pretrained


class Policy(nn.Module, ABC):
    """A distribution over the next word, given a prompt and the words so far.

    Dropout is an argument, not a mode, so sampled words always re-score to the same log-probabilities.
    """

    words: Words
    """Its word vectors and softmax, which a subclass must set; usually a `WordLayer`."""
    sees_images = False
    continues = False
    """Whether a completion goes on from its prompt, or else answers it."""
    bulk = 1
    """A large model is measured on this many times fewer episodes, by default and at once."""
    usual_lr: float | None = None
    """In place of the trainer's default."""

    def __init__(self, config: PolicyConfig, vocab: Vocabulary) -> None:
        super().__init__()
        self.config, self.vocab = config, vocab
        self.rules = CompletionRules(stop_words=SENTENCE_STOPS)
        self.origin: str | dict[str, Any] | None = None
        """What it was read from, as a recipe names it."""

    @abstractmethod
    def stepper(self) -> Stepper:
        """For decoding with the present weights."""

    @abstractmethod
    def read(self, prompts: Padded, completions: Padded, *, dropout: bool = False) -> Reading:
        """Teacher forcing."""

    def recall(self, prompts: Padded, completions: Padded, tape: Tape) -> Reading:
        """`read`, for completions that were sampled onto the tape with the present weights."""
        return self.read(prompts, completions)

    def encoded(self, prompts: Prompts) -> Prompts:
        """The prompts with any work on them done, for several passes with the present weights and no dropout."""
        return prompts

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def log_probs(self, prompts: Padded, completions: Padded, *, dropout: bool = False) -> Tensor:
        """Each completion word's log-probability, (B, T), with zeros for padding."""
        return completions.spread(self.read(prompts, completions, dropout=dropout).log_probs())

    def embed_prompts(self, ids: Tensor) -> Tensor:
        """(N,) to (N, H)."""
        return self.words.embed(ids)

    def biases_and_others(self) -> tuple[list[nn.Parameter], list[nn.Parameter]]:
        """The weights that learn: the softmax's biases, which may have a rate of their own, and the rest."""
        biases = list(self.words.biases)
        return biases, [p for p in self.parameters() if p.requires_grad and all(p is not bias for bias in biases)]

    def restore(self, weights: Mapping[str, Tensor]) -> None:
        """Make a newly built policy the one whose `state_dict` this is."""
        self.load_state_dict(weights)

    def frozen_copy(self) -> Self:
        """Weights that are already frozen are shared."""
        shared = {id(weight): weight for weight in self.parameters() if not weight.requires_grad}
        return copy.deepcopy(self, shared).requires_grad_(False)

    def follow(self, rules: CompletionRules) -> None:
        """Generate by these rules from now on. A ban is written into the weights, and stays."""
        self.rules = rules
        self.words.ban(self.vocab.ids_saying(rules.banned))

    def take_prompts(self, prompts: Sequence[Any]) -> tuple[Padded, list[list[str]]]:
        """Users' prompts as an env would show them, and each one's words that took copy slots."""
        vocab, shown, copied = self.vocab.for_prompts, [], []
        for words in map(vocab.tokenize, prompts):
            if len(words) > MAX_WORDS:
                raise InputError(f"A prompt may hold at most {MAX_WORDS:,} words.")
            ids, unknown = vocab.show(words[: self.rules.max_prompt_length] if self.rules.keep == "first" else words)
            shown.append(ids)
            copied.append(unknown)
        return Padded.of(shown, self.device), copied

    def generate(self, prompts: Any, *, seed: int | None = None, **decoding: Any) -> list[str]:
        """A completion for a prompt, or for each of a list. Keywords are those of `Decoding`; with none, it samples."""
        from textgym.agents.generation.decoding import Decoding, generate

        lone = isinstance(prompts, str | os.PathLike) or (self.sees_images and getattr(prompts, "ndim", 3) < 3)
        return generate(self, [prompts] if lone else prompts, Decoding(**decoding), seed)


def locked_dropout(vectors: Tensor, rate: float) -> Tensor:
    """Dropout on (T, B, H) with one mask for all steps (Gal and Ghahramani 2016)."""
    return vectors * functional.dropout(vectors.new_ones(vectors.shape[1:]), rate) if rate else vectors
