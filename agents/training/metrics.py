"""The numbers that an update logs, and its table of completions."""

from typing import Any

import numpy as np

from textgym.agents.evaluation.statistics import Metrics, describe
from textgym.agents.training.rollout import Rollout
from textgym.rewards.batch_functions import TrainerState
from textgym.settings import plain

Table = dict[str, list[Any]]
"""By column."""
_TABLE_ROWS = 32


def statistics(rollout: Rollout, kl_cost: float, state: TrainerState) -> Metrics:
    metrics: Metrics = {"words": 0, **{f"logged/{name}": float(np.mean(each)) for name, each in state.metrics.items()}}
    if hasattr(rollout, "targets"):
        metrics["words"] = len(rollout.targets.flat)
    for own in rollout.prepared.values():
        if hasattr(own, "rewards"):
            metrics["reward"] = own.rewards.sum(1).mean().item()
    if hasattr(rollout, "samples"):
        samples, words = rollout.samples, len(rollout.samples.completions.flat)
        metrics |= describe([samples], rollout.policy.vocab)
        metrics |= {"words": words, "entropy": -samples.old_log_probs.sum().item() / words}
    if rollout.kl is not None:
        metrics |= {"kl": rollout.kl, "kl_cost": kl_cost}
    if hasattr(rollout, "greedy"):
        greedy = rollout.greedy
        metrics |= {"greedy_reward": greedy.rewards.sum(1).mean().item(), "greedy_text": greedy.texts[0]}
    return metrics


def completions_table(rollout: Rollout, prompts: list[str], state: TrainerState) -> Table:
    """The first samples, with each term's share, and any columns that a reward function has logged."""
    if not hasattr(rollout, "samples"):
        return {}
    samples = rollout.samples
    table = {"prompt": prompts, "completion": samples.texts, "reward": samples.rewards.sum(1).tolist()}
    table |= {f"reward/{key}": shares.tolist() for key, shares in samples.terms.items()}
    table |= {name: plain(column) for name, column in state.columns.items() if len(column) == len(samples.texts)}
    return {name: column[:_TABLE_ROWS] for name, column in table.items()}
