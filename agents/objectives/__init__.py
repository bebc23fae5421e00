"""The losses that the trainer sums."""

from textgym.agents.objectives.base import OBJECTIVES, Objective
from textgym.agents.objectives.likelihood import Likelihood
from textgym.agents.objectives.reinforce import ReinforceObjective
from textgym.agents.objectives.self_critical import SelfCriticalObjective

__all__ = ["OBJECTIVES", "Likelihood", "Objective", "ReinforceObjective", "SelfCriticalObjective"]
