"""Parts for other people's agents. `textgym.integrations.sb3` needs the sb3 extra."""

from textgym.integrations.encoder import Encoder
from textgym.integrations.kl import KLPenalty
from textgym.integrations.top_k import TopK, VectorTopK
from textgym.integrations.trl import trl_reward

__all__ = ["Encoder", "KLPenalty", "TopK", "VectorTopK", "trl_reward"]
