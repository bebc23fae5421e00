"""Play episodes through the public vector env."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor

from textgym.agents.generation.decoding import Choose, Ends, Guided, end_mask, unroll, unroll_on_device
from textgym.agents.policies.base import Stepper
from textgym.agents.policies.padded import Padded, Prompts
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


def begin_episodes(envs: Envs, examples: Array, device: torch.device) -> Prompts:
    """Start each env on its example, and give the prompts."""
    return Prompts.observed(envs.reset(options={"examples": examples})[0], device)


def play(envs: Envs, stepper: Stepper, examples: Array, choose: Choose, prompts: Padded | None = None) -> Episodes:
    """Each row's first episode; whatever an autoreset begins after it is ignored.

    `prompts` are the examples' own, if they are already encoded.
    """
    if prompts is None:
        prompts = begin_episodes(envs, examples, stepper.device)
    else:
        envs.reset(options={"examples": examples})
    env = text_envs(envs)
    max_length = env.config.max_length
    stepper.end_by(max_length)
    if stepper.device.type != "cpu" and envs is env and not isinstance(choose, Guided):  # then only the rules end it
        is_end = end_mask(env.vocab, env.config, stepper.device)
        return replay(envs, prompts, unroll_on_device(stepper, prompts, choose, is_end, max_length))
    watched = choose.watching if isinstance(choose, Guided) else lambda step: step
    return _episodes(envs, prompts, lambda step: unroll(stepper, prompts, choose, watched(step), max_length))


def replay(envs: Envs, prompts: Padded, completions: Padded) -> Episodes:
    """Say completions that were found beforehand in the episodes that have just begun."""

    def say(step: Ends) -> Padded:
        for ids, playing in zip(completions.ids.T.cpu(), completions.mask.T.cpu(), strict=True):
            step(ids[playing])
        return completions

    return _episodes(envs, prompts, say)


def _episodes(envs: Envs, prompts: Padded, act: Callable[[Ends], Padded]) -> Episodes:
    env, count = text_envs(envs), envs.num_envs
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

    completions = act(step)
    by_step = torch.tensor(np.stack(rewards, 1), dtype=torch.float32, device=prompts.ids.device)
    return Episodes(prompts, completions, by_step, terms, texts.tolist(), capped)
