"""What the trainer and the decoders ask of any policy."""

import copy
import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.constraints import Bans, Constraint, InGrammar
from textgym.agents.policies.distributions import Distribution
from textgym.agents.policies.layers.linear import WeightCache
from textgym.agents.policies.padded import Padded, Prompts
from textgym.agents.policies.rows import Rows
from textgym.agents.policies.word_layer import WordLayer, Words
from textgym.envs.grammars import grammar_of
from textgym.errors import InputError, unknown_kind
from textgym.limits import MAX_WORDS
from textgym.settings import Settings, register_class
from textgym.text.conversations import Conversation, as_prompt, holds_messages, no_template
from textgym.text.rules import SENTENCE_STOPS, CompletionRules
from textgym.text.vocabulary import Vocabulary


@dataclass(frozen=True, eq=False)
class State(Rows):
    """What a policy has read of each of B texts, good until its weights change. A subclass may add fields."""

    features: Tensor
    """(B, H), from which the next action is predicted."""
    cache: WeightCache | None = field(default=None, kw_only=True)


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
    """A distribution over the next action, given a prompt and the actions so far.

    A subclass needs `words`, `start` and `step`. Dropout is an argument, not a mode, so sampled actions always
    re-score to the same log-probabilities.
    """

    words: Words
    """Its word vectors and softmax, which a subclass must set; usually a `WordLayer`."""
    sees_images = False
    continues = False
    """Whether a completion goes on from its prompt, or else answers it."""
    cost_factor = 1
    """A large model is measured on this many times fewer episodes, by default and at once."""
    usual_lr: float | None = None
    """In place of the trainer's default."""
    micro_batch_size: int | None = None
    """The most rows that it scores at once."""

    def __init__(self, config: PolicyConfig, vocab: Vocabulary) -> None:
        super().__init__()
        self.config, self.vocab = config, vocab
        self.rules = CompletionRules(stop_words=SENTENCE_STOPS)
        self.origin: str | dict[str, Any] | None = None
        """What it was read from, as a recipe names it."""

    @abstractmethod
    def start(self, prompts: Prompts) -> State:
        """The state after reading the prompts."""

    @abstractmethod
    def step(self, state: Any, actions: Tensor) -> State:
        """The state after one more action in each row. It may use up the old one; `select` makes a copy."""

    def distribution(self, state: Any) -> Distribution:
        """Over each row's next action, with nothing masked."""
        assert isinstance(self.words, WordLayer)
        return self.words.distribution(state.features, state.cache)

    def forward(self, prompts: Prompts, completions: Padded, *, dropout: bool = False) -> Distribution:
        """Teacher forcing: the distribution before each of the completions' N actions. By default it steps."""
        states = accumulate(completions.filled(0).T[:-1], self.step, initial=self.start(prompts))
        return before_each([*map(self.distribution, states)], completions)

    def constraint(self, prompts: Prompts, rules: CompletionRules) -> Constraint:
        """What it may say after these prompts, under these rules."""
        bans, grammar = Bans(self.vocab, frozenset(rules.banned), self.device), grammar_of(self.vocab, rules.constraint)
        return InGrammar(grammar, prompts.emptied(), bans) if grammar else bans

    def log_probs(
        self, prompts: Prompts, completions: Padded, constraint: Constraint | None = None, *, dropout: bool = False
    ) -> Tensor:
        """Each action's log-probability, (B, T), with zeros for padding. By default its own rules constrain it."""
        allowed = (constraint or self.constraint(prompts, self.rules)).along(completions)
        distribution = self.forward(prompts, completions, dropout=dropout).masked(allowed)
        return completions.spread(distribution.log_prob(completions.flat))

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def embed_prompts(self, ids: Tensor) -> Tensor:
        """(N,) to (N, H)."""
        return self.words.embed(ids)

    def biases_and_others(self) -> tuple[list[nn.Parameter], list[nn.Parameter]]:
        """The weights that learn: the softmax's biases, which may have a rate of their own, and the rest."""
        biases = list(self.words.biases) if isinstance(self.words, WordLayer) else []
        return biases, [p for p in self.parameters() if p.requires_grad and all(p is not bias for bias in biases)]

    def restore(self, weights: Mapping[str, Tensor]) -> None:
        """Make a newly built policy the one whose `state_dict` this is."""
        self.load_state_dict(weights)

    def frozen_copy(self) -> Self:
        """Weights that are already frozen are shared."""
        shared = {id(weight): weight for weight in self.parameters() if not weight.requires_grad}
        return copy.deepcopy(self, shared).requires_grad_(False)

    def save_memory(self, micro_batch_size: int | None, checkpointing: bool) -> None:
        """As a trainer's settings ask."""
        if checkpointing:
            raise InputError("gradient_checkpointing is for transformers. To save memory here, set micro_batch_size.")
        self.micro_batch_size = micro_batch_size

    def follow(self, rules: CompletionRules) -> None:
        """Generate by these rules from now on. No weight changes."""
        self.rules = rules

    def with_own_bans(self, rules: CompletionRules) -> CompletionRules:
        """An env's rules, as they hold for this policy: it never learned to avoid the words that it could not say."""
        return rules.model_copy(update={"banned": tuple(dict.fromkeys([*rules.banned, *self.rules.banned]))})

    def take_prompts(self, prompts: Sequence[Any]) -> tuple[Prompts, list[list[str]]]:
        """Users' prompts as an env would show them, and each one's words that took copy slots."""
        vocab, rules, shown, copied = self.vocab.for_prompts, self.rules, [], []
        if vocab.wraps_text(rules.chat) or any(isinstance(as_prompt(prompt), Conversation) for prompt in prompts):
            raise no_template()
        for words in map(vocab.tokenize, prompts):
            if len(words) > MAX_WORDS:
                raise InputError(f"A prompt may hold at most {MAX_WORDS:,} words.")
            ids, unknown = vocab.show(words[: rules.max_prompt_length] if rules.keep == "first" else words)
            shown.append(ids)
            copied.append(unknown)
        return Prompts.of(shown, self.device), copied

    def generate(self, prompts: Any, *, seed: int | None = None, **settings: Any) -> list[str]:
        """A completion for a prompt, or for each of a list. A prompt is text, or a list of messages.

        Keywords are those of `Decoding`, with none of which it samples, and rules to follow in place of its own:
        `stop_words`, `constraint`, `chat` and `chat_template_kwargs`.
        """
        from textgym.agents.generation.completing import generate

        is_image = self.sees_images and getattr(prompts, "ndim", 3) < 3
        lone = isinstance(prompts, str | os.PathLike) or is_image or holds_messages(prompts)
        return generate(self, [prompts] if lone else prompts, settings, seed)


def before_each(steps: Sequence[Distribution], completions: Padded) -> Distribution:
    """From the B distributions at each step to those before the completions' N actions, row after row."""
    rows, places = completions.mask.nonzero().T
    return steps[0].join(steps[1:]).select(places * len(completions) + rows)


def locked_dropout(vectors: Tensor, rate: float) -> Tensor:
    """Dropout on (T, B, H) with one mask for all steps (Gal and Ghahramani 2016)."""
    return vectors * functional.dropout(vectors.new_ones(vectors.shape[1:]), rate) if rate else vectors
