"""A policy in one file: textgym --import examples/new_policy.py train env=Reverse-v0 'policy={name: gru}' kl=0"""

import torch
from torch import Tensor, nn

from textgym.agents.policies import Padded, Policy, PolicyConfig, State, WordLayer, WordReading, WordStepper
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

    def after_word(self, hidden: Tensor, ids: Tensor) -> Tensor:
        return self.cell(5 * self.words.embed(ids), hidden)

    def after_prompts(self, prompts: Padded) -> Tensor:
        hidden = torch.zeros(len(prompts), self.words.width, device=self.device)
        for ids, is_word in zip(prompts.filled(0).T, prompts.mask.T, strict=True):
            hidden = torch.where(is_word[:, None], self.after_word(hidden, ids), hidden)
        return self.after_word(hidden, torch.full_like(prompts.lengths, self.vocab.eos_id))

    def read(self, prompts: Padded, completions: Padded, *, dropout: bool = False) -> WordReading:
        """For learning: the features before each of the completions' words."""
        features = [self.after_prompts(prompts)]
        for ids in completions.filled(0).T[:-1]:
            features.append(self.after_word(features[-1], ids))
        return WordReading(completions, torch.stack(features, 1)[completions.mask], self.words)

    def stepper(self) -> GruStepper:
        return GruStepper(self)


class GruStepper(WordStepper):
    """For sampling and search: a word at a time."""

    def __init__(self, policy: GruPolicy) -> None:
        super().__init__(policy.words)
        self.policy = policy

    def begin(self, prompts: Padded) -> State:
        return (self.policy.after_prompts(prompts),)

    def advance(self, state: State, ids: Tensor) -> State:
        return (self.policy.after_word(state[0], ids),)
