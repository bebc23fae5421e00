"""Teacher forcing on a batch of single steps, with each episode read once however many of its steps are there."""

from collections.abc import Mapping

import torch
from torch import Tensor

from textgym.agents.policies import LstmPolicy
from textgym.agents.policies.padded import Padded


def features_at(policy: LstmPolicy, observations: Mapping[str, Tensor]) -> Tensor:
    """The features that predict each observation's next word, (N, H). Steps of one episode should be adjacent."""
    prompts, prefixes = observations["prompt"].long(), observations["prefix"].long()
    prompt_lengths, steps = (observations[f"{key}_length"].long()[:, 0] for key in ("prompt", "prefix"))
    unsaid = torch.arange(prefixes.shape[1], device=steps.device) >= steps[:-1, None]
    goes_on = (steps[1:] >= steps[:-1]) & (prompts[1:] == prompts[:-1]).all(1)
    goes_on &= (unsaid | (prefixes[1:] == prefixes[:-1])).all(1)
    is_last = torch.cat([~goes_on, goes_on.new_ones(1)])
    episodes, last = is_last.cumsum(0) - is_last.long(), is_last.nonzero()[:, 0]

    eos_id, counts = policy.vocab.eos_id, steps[last] + 1  # any word will do after the longest prefix
    words = torch.cat([prefixes[last], prefixes.new_full((len(last), 1), eos_id)], 1)[:, : int(counts.max())]
    shown = Padded(prompts[last, : int(prompt_lengths.max())], prompt_lengths[last])
    features = policy.read(shown, Padded(words.masked_fill(words == policy.vocab.pad_id, eos_id), counts)).features
    return features.index_select(0, (counts.cumsum(0) - counts)[episodes] + steps)
