"""KL(policy || prior), estimated from the policy's own samples."""

import torch
from torch import Tensor

from textgym.agents.generation.reshaping import Reshaping
from textgym.agents.generation.scoring import score
from textgym.agents.policies import Constraint, Padded, Policy, Prompts


@torch.no_grad()
def log_ratios(
    log_probs: Tensor,
    prior: Policy,
    prompts: Prompts,
    actions: Padded,
    constraint: Constraint,
    reshaping: Reshaping | None = None,
) -> Tensor:
    """log policy - log prior at each action, (B, T), with the prior under the policy's constraint and temperature."""
    return log_probs - score(prior, prompts, actions, constraint, reshaping).untruncated


@torch.no_grad()
def episode_kl(policy: Policy, prior: Policy, prompts: Prompts, actions: Padded, constraint: Constraint) -> Tensor:
    """Each episode's estimate, (B,)."""
    return log_ratios(score(policy, prompts, actions, constraint).log_probs, prior, prompts, actions, constraint).sum(1)
