"""The losses that the trainer sums."""

from textgym.agents.objectives.coverage import Coverage
from textgym.agents.objectives.likelihood import Likelihood
from textgym.agents.objectives.mixer import Mixer
from textgym.agents.objectives.ppo import GrpoObjective, PpoObjective
from textgym.agents.objectives.q_learning import QLearning
from textgym.agents.objectives.raml import Raml
from textgym.agents.objectives.reinforce import ReinforceObjective
from textgym.agents.objectives.reward_guided import Erpo, Spg
from textgym.agents.objectives.scheduled_sampling import ScheduledSampling
from textgym.agents.objectives.selection import Selection
from textgym.agents.objectives.self_critical import SelfCriticalObjective
from textgym.agents.objectives.transport import Seq2SeqOt, TransportObjective
from textgym.agents.training.objective import OBJECTIVES, Objective
from textgym.agents.training.rollout import Rollout, Samples, TeacherForced

__all__ = [
    "OBJECTIVES",
    "Coverage",
    "Erpo",
    "GrpoObjective",
    "Likelihood",
    "Mixer",
    "Objective",
    "PpoObjective",
    "QLearning",
    "Raml",
    "ReinforceObjective",
    "Rollout",
    "Samples",
    "ScheduledSampling",
    "Selection",
    "SelfCriticalObjective",
    "Seq2SeqOt",
    "Spg",
    "TeacherForced",
    "TransportObjective",
]
