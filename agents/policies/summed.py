"""The rules paper's first policy (its section 4.1): two hidden layers on the sum of the word vectors so far."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from textgym.agents.policies.base import Policy, PolicyConfig, Reading, State, Stepper, WordReading, WordStepper
from textgym.agents.policies.layers.word_layer import Cutoffs, WordLayer
from textgym.agents.policies.padded import Padded
from textgym.errors import InputError
from textgym.text.vocabulary import Vocabulary


class SummedConfig(PolicyConfig):
    name: Literal["summed"] = "summed"
    width: int = Field(200, ge=1, le=8192)
    cutoffs: Cutoffs = (2000, 10000)

    def build(self, vocab: Vocabulary) -> SummedPolicy:
        return SummedPolicy(self, vocab)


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

    def stepper(self) -> Stepper:
        return _SummedStepper(self)

    def read(self, prompts: Padded, completions: Padded, *, dropout: bool = False) -> Reading:
        vectors = self.vectors(completions)
        sums = self.vectors(prompts).sum(1, keepdim=True) + vectors.cumsum(1) - vectors
        return WordReading(completions, self.layers(sums[completions.mask]).float(), self.words)

    def vectors(self, texts: Padded) -> Tensor:
        return texts.spread(self.words.embed(texts.flat))


class _SummedStepper(WordStepper):
    def __init__(self, policy: SummedPolicy) -> None:
        super().__init__(policy.words)
        self._policy = policy

    def begin(self, prompts: Padded) -> State:
        return self._state(self._policy.vectors(prompts).sum(1))

    def advance(self, state: State, ids: Tensor) -> State:
        return self._state(state[1] + self._policy.words.embed(ids))

    @torch.no_grad()
    def _state(self, sums: Tensor) -> State:
        return self._policy.layers(sums).float(), sums
