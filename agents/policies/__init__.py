"""Models that choose the next word."""

from textgym.agents.policies.base import POLICIES, Policy, PolicyConfig, State
from textgym.agents.policies.captioner import CaptionerConfig
from textgym.agents.policies.constraints import Constraint
from textgym.agents.policies.distributions import Categorical, Distribution
from textgym.agents.policies.extractor import ExtractorConfig
from textgym.agents.policies.lstm import LstmConfig, LstmPolicy
from textgym.agents.policies.padded import Padded, Prompts
from textgym.agents.policies.pointer import PointerConfig
from textgym.agents.policies.seq2seq import Seq2SeqConfig
from textgym.agents.policies.storage import load_policy
from textgym.agents.policies.summed import SummedConfig
from textgym.agents.policies.transformer import TransformerConfig
from textgym.agents.policies.word_layer import WordLayer

__all__ = [
    "POLICIES",
    "CaptionerConfig",
    "Categorical",
    "Constraint",
    "Distribution",
    "ExtractorConfig",
    "LstmConfig",
    "LstmPolicy",
    "Padded",
    "PointerConfig",
    "Policy",
    "PolicyConfig",
    "Prompts",
    "Seq2SeqConfig",
    "State",
    "SummedConfig",
    "TransformerConfig",
    "WordLayer",
    "load_policy",
]
