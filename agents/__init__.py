"""Policies, objectives and the one trainer. Importing this package imports torch."""

from textgym.agents.agent import MaximumLikelihood, Reinforce, SelfCritical
from textgym.agents.evaluation import evaluate_policy
from textgym.agents.policies.base import Policy
from textgym.agents.policies.lstm import LstmConfig, LstmPolicy
from textgym.agents.policies.storage import load_policy
from textgym.agents.trainer import Trainer

__all__ = [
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
