"""A policy in one file: textgym --import examples/new_policy.py train env=Reverse-v0 'policy={name: gru}' kl=0"""

import torch
from torch import Tensor, nn

from textgym.agents.policies import Policy, PolicyConfig, Prompts, State, WordLayer
from textgym.text.vocabulary import Vocabulary


class GruConfig(PolicyConfig):
    name: str = "gru"
    width: int = 64

    def build(self, vocab: Vocabulary) -> Policy:
        return GruPolicy(self, vocab)


class GruPolicy(Policy):
    """One GRU reads the prompt, the end token, and then its own words."""

    def __init__(self, config: GruConfig, vocab: Vocabulary) -> None:
        super().__init__(config, vocab)
        self.words, self.cell = WordLayer(len(vocab), config.width, cutoffs=()), nn.GRUCell(config.width, config.width)

    def start(self, prompts: Prompts) -> State:
        state = State(torch.zeros(len(prompts), self.words.width, device=self.device))
        for ids, is_word in zip(prompts.filled(0).T, prompts.mask.T, strict=True):
            state = State(torch.where(is_word[:, None], self.step(state, ids).features, state.features))
        return self.step(state, torch.full_like(prompts.lengths, self.vocab.eos_id))

    def step(self, state: State, actions: Tensor) -> State:
        return State(self.cell(5 * self.words.embed(actions), state.features))
