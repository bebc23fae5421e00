"""The losses that the trainer sums."""

from textgym.agents.objectives.base import OBJECTIVES, Objective
from textgym.agents.objectives.coverage import Coverage
from textgym.agents.objectives.likelihood import Likelihood
from textgym.agents.objectives.ppo import GrpoObjective, PpoObjective
from textgym.agents.objectives.reinforce import ReinforceObjective
from textgym.agents.objectives.self_critical import SelfCriticalObjective
from textgym.agents.objectives.transport import TransportObjective

__all__ = [
    "OBJECTIVES",
    "Coverage",
    "GrpoObjective",
    "Likelihood",
    "Objective",
    "PpoObjective",
    "ReinforceObjective",
    "SelfCriticalObjective",
    "TransportObjective",
]
