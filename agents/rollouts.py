"""Play episodes through the public vector env."""

from dataclasses import dataclass

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor

from textgym.agents.decoding import Choose, unroll
from textgym.agents.policies.base import Stepper
from textgym.agents.policies.padded import Padded
from textgym.compiled import Array
from textgym.envs import TextVectorEnv
from textgym.errors import InputError

Envs = VectorEnv[dict[str, Array], Array, Array]


@dataclass(frozen=True)
class Episodes:
    """One from each env."""

    prompts: Padded
    completions: Padded
    """The actions, the end token among them."""
    rewards: Tensor  # (B, T), 0 after an episode's end
    terms: dict[str, Array]
    """Each term's share of each episode's return."""
    texts: list[str]
    capped: Array
    """Which episodes ran to `max_length`."""


def text_envs(envs: Envs) -> TextVectorEnv:
    """The textgym env under any wrappers."""
    if not isinstance(inner := getattr(envs, "unwrapped", None), TextVectorEnv):
        raise InputError("An agent takes an env id, or a vector env from gym.make_vec(id, num_envs=...).")
    return inner


def begin_episodes(envs: Envs, examples: Array, device: torch.device) -> Padded:
    """Start each env on its example, and give the prompts."""
    observation, _ = envs.reset(options={"examples": examples})
    return Padded.from_numpy(observation["prompt"], observation["prompt_length"], device)


def play(envs: Envs, stepper: Stepper, examples: Array, choose: Choose) -> Episodes:
    """Each row's first episode; whatever an autoreset begins after it is ignored."""
    env = text_envs(envs)
    prompts, count = begin_episodes(envs, examples, stepper.device), envs.num_envs
    actions, texts, capped = np.full(count, env.vocab.eos_id), np.empty(count, object), np.zeros(count, bool)
    rewards, terms = [], {key: np.zeros(count) for key in env.reward.keys}
    playing = np.ones(count, bool)

    def step(ids: Tensor) -> Tensor:
        actions[playing] = ids.numpy(force=True)
        _, reward, terminated, _, info = envs.step(actions)
        rewards.append(reward * playing)
        for key, total in terms.items():
            total += info["rewards"][key] * playing
        ended = terminated[playing]
        if (ending := terminated & playing).any():
            texts[ending], capped[ending] = info["text"][ending], info["ended_by"][ending] == "max_length"
            playing[ending] = False
        return torch.from_numpy(ended).to(ids.device)

    completions = unroll(stepper, prompts, choose, step, env.config.max_length)
    by_step = torch.tensor(np.stack(rewards, 1), dtype=torch.float32, device=stepper.device)
    return Episodes(prompts, completions, by_step, terms, texts.tolist(), capped)
