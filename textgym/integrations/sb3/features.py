"""Word vectors for the stock policies."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor

from textgym.integrations.encoder import Encoder


class WordFeatures(BaseFeaturesExtractor):
    """The `features_extractor_class` with which a `MultiInputPolicy` can learn."""

    def __init__(self, observation_space: spaces.Space[Any], width: int = 64) -> None:
        super().__init__(observation_space, width)
        self.encoder = Encoder(observation_space, width)

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        features: Tensor = self.encoder(observations)
        return features
