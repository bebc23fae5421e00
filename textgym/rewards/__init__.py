"""Reward terms, and how they are weighted and paid."""

from textgym.rewards.batch import Batch, Completion, Scorer
from textgym.rewards.bleu import Bleu
from textgym.rewards.checkers import ExactMatch, JsonSchema, Number, Regex
from textgym.rewards.chrf import Chrf
from textgym.rewards.cider import Cider
from textgym.rewards.keywords import Keywords
from textgym.rewards.lengths import Length, Long, Short
from textgym.rewards.meteor import Meteor
from textgym.rewards.next_word import NextWord
from textgym.rewards.parsing import parse_reward
from textgym.rewards.repetition import Repetition
from textgym.rewards.reports import report
from textgym.rewards.rouge import Rouge1, Rouge2, RougeL
from textgym.rewards.scoring import score
from textgym.rewards.sentiment import Sentiment
from textgym.rewards.term import TERMS, Function, Reward, Term
from textgym.rewards.transport import Transport, TransportPlan
from textgym.rewards.validity import Validity

__all__ = [
    "TERMS",
    "Batch",
    "Bleu",
    "Chrf",
    "Cider",
    "Completion",
    "ExactMatch",
    "Function",
    "JsonSchema",
    "Keywords",
    "Length",
    "Long",
    "Meteor",
    "NextWord",
    "Number",
    "Regex",
    "Repetition",
    "Reward",
    "Rouge1",
    "Rouge2",
    "RougeL",
    "Scorer",
    "Sentiment",
    "Short",
    "Term",
    "Transport",
    "TransportPlan",
    "Validity",
    "parse_reward",
    "report",
    "score",
]
