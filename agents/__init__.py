"""Policies, objectives and the one trainer. Importing this package imports torch."""

from textgym.agents import objectives as objectives  # which registers them
from textgym.agents.evaluation.played_split import evaluate_policy
from textgym.agents.policies import LstmConfig, LstmPolicy, Policy, load_policy
from textgym.agents.training.agent import GRPO, OTRL, PPO, MaximumLikelihood, Reinforce, SelfCritical
from textgym.agents.training.trainer import Trainer

__all__ = [
    "GRPO",
    "OTRL",
    "PPO",
    "LstmConfig",
    "LstmPolicy",
    "MaximumLikelihood",
    "Policy",
    "Reinforce",
    "SelfCritical",
    "Trainer",
    "evaluate_policy",
    "load_policy",
]
