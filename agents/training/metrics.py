"""The numbers that an update logs."""

from textgym.agents.evaluation.statistics import Metrics, describe
from textgym.agents.training.rollout import Rollout


def statistics(rollout: Rollout, kl_cost: float) -> Metrics:
    metrics: Metrics = {"words": 0}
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
