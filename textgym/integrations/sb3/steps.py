"""SB3 keeps single steps. Put those of one episode together, so that it is read once however many are there."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from textgym.agents.generation.tracking import goes_on
from textgym.agents.policies import Padded, Prompts
from textgym.compiled import Array


class Steps(NamedTuple):
    """N steps, as places in E episodes."""

    prompts: Prompts
    actions: Padded  # each episode's, up to its last step here
    places: tuple[Tensor, Tensor]  # each step's episode, and its number in that

    def spread(self, values: Tensor) -> Tensor:
        """(N,) to (E, T), with zeros elsewhere."""
        return values.new_zeros(self.actions.ids.shape).index_put(self.places, values)


def grouped(observations: Mapping[str, Array], actions: Array, is_last: Array, device: torch.device) -> Steps:
    """`is_last` marks each step that is not followed by a later one of its episode."""
    numbers, last = observations["prefix_length"][:, 0].astype(np.int64), np.flatnonzero(is_last)
    taken = np.pad(observations["prefix"][last], ((0, 0), (0, 1)))
    taken[np.arange(len(last)), numbers[last]] = actions[last]
    prompts = Prompts.observed({key: part[last] for key, part in observations.items()}, device)
    episodes, numbers_there = (torch.tensor(each, device=device) for each in (is_last.cumsum() - is_last, numbers))
    return Steps(prompts, Padded.from_numpy(taken, numbers[last] + 1, device), (episodes, numbers_there))


def last_steps(observations: Mapping[str, Array]) -> Array:
    """Where the next observation does not go on from this one."""
    before, after = ({key: part[rows] for key, part in observations.items()} for rows in (slice(-1), slice(1, None)))
    return np.append(~goes_on(before, after), True)
