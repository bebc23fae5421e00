"""The trainer, what it learns from, and the runs that it writes."""

from textgym.agents.training.objective import OBJECTIVES, Objective
from textgym.agents.training.rollout import Need, Rollout, Samples, TeacherForced

__all__ = ["OBJECTIVES", "Need", "Objective", "Rollout", "Samples", "TeacherForced"]
