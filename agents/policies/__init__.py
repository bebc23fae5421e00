"""Models that choose the next word."""

from textgym.agents.policies.base import (
    POLICIES,
    Policy,
    PolicyConfig,
    Reading,
    State,
    Stepper,
    WordReading,
    WordStepper,
)
from textgym.agents.policies.captioner import CaptionerConfig
from textgym.agents.policies.extractor import ExtractorConfig
from textgym.agents.policies.layers.word_layer import WordLayer
from textgym.agents.policies.lstm import LstmConfig, LstmPolicy
from textgym.agents.policies.padded import Padded
from textgym.agents.policies.pointer import PointerConfig
from textgym.agents.policies.seq2seq import Seq2SeqConfig
from textgym.agents.policies.summed import SummedConfig
from textgym.agents.policies.transformer import TransformerConfig

__all__ = [
    "POLICIES",
    "CaptionerConfig",
    "ExtractorConfig",
    "LstmConfig",
    "LstmPolicy",
    "Padded",
    "PointerConfig",
    "Policy",
    "PolicyConfig",
    "Reading",
    "Seq2SeqConfig",
    "State",
    "Stepper",
    "SummedConfig",
    "TransformerConfig",
    "WordLayer",
    "WordReading",
    "WordStepper",
]
