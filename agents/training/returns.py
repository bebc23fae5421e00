"""Returns, advantages, baselines and the policy-gradient loss. All tensors are (B, T); masks include the end token."""

import torch
from torch import Tensor
from torch.nn import functional

from textgym.agents.distributed import total


def rewards_to_go(rewards: Tensor, discount: float) -> Tensor:
    """G_t = r_t + discount * G_(t+1), for rewards that are 0 after an episode's end."""
    if discount == 1:
        return rewards.flip(1).cumsum(1).flip(1)
    returns = rewards.clone()
    for step in reversed(range(rewards.shape[1] - 1)):
        returns[:, step] += discount * returns[:, step + 1]
    return returns


def lambda_returns(rewards: Tensor, values: Tensor, discount: float, trace: float) -> Tensor:
    """G_t = r_t + discount * ((1 - trace) * V_(t+1) + trace * G_(t+1)) (Schulman et al. 2016)."""
    next_values = functional.pad(values[:, 1:], (0, 1))
    return rewards_to_go(rewards + discount * (1 - trace) * next_values, discount * trace)


def mean_baseline(returns: Tensor, mask: Tensor) -> Tensor:
    """The mean return over the batch's words. Each episode's own are left out, so it adds no bias."""
    sums, counts = (returns * mask).sum(1, keepdim=True), mask.sum(1, keepdim=True)
    return (total(sums.sum()) - sums) / (total(counts.sum()) - counts).clamp_min(1)


def leave_one_out_baseline(returns: Tensor, mask: Tensor, group: int) -> Tensor:
    """The mean return at the same step of a prompt's other samples (Kool et al. 2019).

    Each prompt has `group` adjacent rows. A sample that has ended counts with its last step's return.
    """
    last = returns.gather(1, mask.sum(1, keepdim=True) - 1)
    grouped = torch.where(mask, returns, last).unflatten(0, (-1, group))
    others: Tensor = grouped.sum(1, keepdim=True) - grouped
    return others.flatten(0, 1) / (group - 1)


def group_advantages(returns: Tensor, group: int, scaled: bool) -> Tensor:
    """Each episode's return less the mean of its prompt's `group` adjacent ones, over their deviation: (B,)."""
    grouped = returns.view(-1, group)
    centred = grouped - grouped.mean(1, keepdim=True)
    return (centred / (grouped.std(1, keepdim=True) + 1e-4) if scaled else centred).flatten()


def policy_gradient_loss(log_probs: Tensor, advantages: Tensor, mask: Tensor) -> Tensor:
    """Its gradient is the episodes' mean of -sum_t A_t * grad log p(a_t) (Williams 1992)."""
    return -(log_probs * advantages.detach() * mask).sum(1).mean()
