"""The learned baseline of REINFORCE, PPO, MIXER and Q-learning."""

import torch
from torch import Tensor, nn

from textgym.agents.generation.episodes import Episodes
from textgym.agents.policies import Policy


class ValueHead(nn.Module):
    """Predicts the return from the policy's features, the step and the reward so far.

    No gradient reaches the policy.
    """

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.horizon = policy.rules.max_length
        self.layers = nn.Sequential(nn.Linear(policy.words.width + 2, 64), nn.ReLU(), nn.Linear(64, 1))

    def forward(self, features: Tensor, episodes: Episodes) -> Tensor:
        """From the (N, H) features before each action to (B, T) values, with 0 after an episode's end."""
        mask, rewards = episodes.completions.mask, episodes.rewards
        elapsed, earned = mask.nonzero()[:, 1] / self.horizon, (rewards.cumsum(1) - rewards)[mask]
        values = self.layers(torch.column_stack([features.detach(), elapsed, earned.asinh()]))
        return episodes.completions.spread(values[:, 0].float())
