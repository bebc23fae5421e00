"""KL(policy || prior), estimated from the policy's own samples."""

import torch
from torch import Tensor

from textgym.agents.policies import Constraint, Padded, Policy, Prompts


@torch.no_grad()
def log_ratios(log_probs: Tensor, prior: Policy, prompts: Prompts, actions: Padded, constraint: Constraint) -> Tensor:
    """log policy - log prior at each action, (B, T), with the prior under the policy's constraint."""
    return log_probs - prior.log_probs(prompts, actions, constraint)


@torch.no_grad()
def episode_kl(policy: Policy, prior: Policy, prompts: Prompts, actions: Padded, constraint: Constraint) -> Tensor:
    """Each episode's estimate, (B,)."""
    return log_ratios(policy.log_probs(prompts, actions, constraint), prior, prompts, actions, constraint).sum(1)
