"""The rules paper's first policy (its section 4.1): two hidden layers on the sum of the word vectors so far."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field
from torch import Tensor, nn

from textgym.agents.policies.base import Policy, PolicyConfig, State
from textgym.agents.policies.distributions import Distribution
from textgym.agents.policies.padded import Padded
from textgym.agents.policies.word_layer import Cutoffs, WordLayer
from textgym.errors import InputError
from textgym.text.vocabulary import Vocabulary


class SummedConfig(PolicyConfig):
    name: Literal["summed"] = "summed"
    width: int = Field(200, ge=1, le=8192)
    cutoffs: Cutoffs = (2000, 10000)

    def build(self, vocab: Vocabulary) -> SummedPolicy:
        return SummedPolicy(self, vocab)


@dataclass(frozen=True, eq=False)
class SummedState(State):
    sums: Tensor


class SummedPolicy(Policy):
    """It sees which words have been said, the prompt's among them, but not their order."""

    words: WordLayer
    continues = True

    def __init__(self, config: SummedConfig, vocab: Vocabulary) -> None:
        if vocab.source:
            raise InputError("This policy reads prompts in its own words, so it needs shared_vocabulary=true.")
        super().__init__(config, vocab)
        width = config.width
        self.words = WordLayer(len(vocab), width, config.cutoffs)
        self.layers = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())

    def start(self, prompts: Padded) -> State:
        return self._state(self._vectors(prompts).sum(1))

    def step(self, state: SummedState, actions: Tensor) -> State:
        return self._state(state.sums + self.words.embed(actions))

    def forward(self, prompts: Padded, completions: Padded, *, dropout: bool = False) -> Distribution:
        vectors = self._vectors(completions)
        sums = self._vectors(prompts).sum(1, keepdim=True) + vectors.cumsum(1) - vectors
        return self.distribution(self._state(sums[completions.mask]))

    def _state(self, sums: Tensor) -> State:
        return SummedState(self.layers(sums).float(), sums)

    def _vectors(self, texts: Padded) -> Tensor:
        return texts.spread(self.words.embed(texts.flat))
