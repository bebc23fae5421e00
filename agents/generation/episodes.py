"""Play episodes through the public vector env."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from textgym.agents.generation.completing import decode_by_rules
from textgym.agents.generation.sampling import Choose, decode
from textgym.agents.policies import Padded, Policy, Prompts
from textgym.agents.policies.constraints import Constraint, both
from textgym.agents.policies.transformer import PREFIX_WITH_MESSAGES
from textgym.compiled import Array
from textgym.envs import TextVectorEnv
from textgym.envs.recorder import Envs, Recorder, replay
from textgym.envs.view import CoreView
from textgym.errors import InputError


@dataclass(frozen=True)
class Episodes:
    """One from each env."""

    prompts: Prompts
    completions: Padded
    """The actions, the end token among them."""
    constraint: Constraint
    """That which they were chosen under."""
    rewards: Tensor
    """(B, T), with 0 after an episode's end."""
    terms: dict[str, Array]
    """Each term's share of each episode's return."""
    texts: list[str]
    capped: Array
    """Which episodes ran to `max_length`."""

    @staticmethod
    def recorded(prompts: Prompts, completions: Padded, constraint: Constraint, recorder: Recorder) -> Episodes:
        rewards = torch.tensor(recorder.rewards(), dtype=torch.float32, device=prompts.ids.device)
        return Episodes(prompts, completions, constraint, rewards, recorder.terms, [*recorder.texts], recorder.capped)


@dataclass(frozen=True, eq=False)
class WrapperMasks(Constraint):
    """A wrapper's `action_masks()`. Each step's are read as the episodes reach it, and kept for scoring."""

    read: Callable[[], Array]
    history: list[Tensor]  # (envs, V) for each step
    steps: int
    rows: Tensor
    inner: Constraint

    def allowed(self) -> Tensor:
        if self.steps < len(self.history):
            return self.history[self.steps][self.rows]
        masks = torch.tensor(self.read(), device=self.rows.device)
        masks[self.rows] = allowed = both(masks[self.rows], self.inner)
        self.history.append(masks)
        return allowed

    def step(self, actions: Tensor) -> Self:
        return replace(self, steps=self.steps + 1, inner=self.inner.step(actions))


def play(envs: Envs, policy: Policy, examples: Array, choose: Choose, *, in_step: bool = False) -> Episodes:
    """An episode of each example. With `in_step`, `choose` may ask the envs about the state that it chooses in."""
    env, prompts = text_envs(envs), reset(envs, examples, policy.device)
    rules = policy.with_own_bans(env.config.rules())
    constraint = policy.constraint(prompts, rules)
    if envs is env and not in_step:  # only the rules end an episode, so the policy need not wait for the envs
        return replayed(envs, prompts, decode_by_rules(policy, prompts, rules, choose), constraint)
    if read := wrapper_masks(envs):
        constraint = WrapperMasks(read, [], 0, torch.arange(len(prompts), device=policy.device), constraint)
    recorder, every_action = Recorder(envs), np.full(envs.num_envs, env.vocab.eos_id)

    def ends(actions: Tensor, rows: Tensor, step: int) -> Tensor:
        every_action[going := rows.numpy(force=True)] = actions.numpy(force=True)
        recorder.step(every_action)
        return torch.tensor(~recorder.playing[going], device=actions.device)

    completions = decode(policy, prompts, constraint, choose, ends, rules.max_length)
    return Episodes.recorded(prompts, completions, constraint, recorder)


def replayed(envs: Envs, prompts: Prompts, completions: Padded, constraint: Constraint) -> Episodes:
    """Take completions that were found beforehand in the episodes that have just begun."""
    actions = completions.filled(text_envs(envs).vocab.eos_id).numpy(force=True)
    return Episodes.recorded(prompts, completions, constraint, replay(envs, actions))


def reset(envs: Envs, examples: Array, device: torch.device) -> Prompts:
    """Start each env on its example, and give the prompts."""
    return Prompts.observed(envs.reset(options={"examples": examples})[0], device)


def text_envs(envs: Envs) -> TextVectorEnv:
    """The textgym env under any wrappers."""
    if not isinstance(inner := getattr(envs, "unwrapped", None), TextVectorEnv):
        raise InputError("An agent takes an env id, or a vector env from gym.make_vec(id, num_envs=...).")
    return inner


def wrapper_masks(env: Any) -> Callable[[], Array] | None:
    """What reads the `action_masks()` of the outermost wrapper that has them, as (B, V) booleans."""
    while env is not env.unwrapped and not hasattr(env, "action_masks"):
        env = env.env
    if isinstance(env, CoreView):
        return None
    shape = getattr(env, "num_envs", 1), len(env.unwrapped.vocab)

    def read() -> Array:
        masks = np.atleast_2d(np.asarray(env.action_masks(), bool))
        if masks.shape not in (shape, (1, shape[1])):
            raise InputError(f"{type(env).__name__}.action_masks() must have the shape {shape}, not {masks.shape}.")
        return np.broadcast_to(masks, shape)

    return read


def check_fit(policy: Policy, env: CoreView) -> None:
    if policy.vocab != env.vocab:
        raise InputError(
            f"The policy has {policy.vocab} and the env {env.vocab}. "
            "Make the env with vocabulary= set to the policy's run folder or hf:NAME."
        )
    if env.rules.chat and getattr(policy.config, "prefix", None):
        raise InputError(PREFIX_WITH_MESSAGES)
    if policy.sees_images != env.config.has_images:
        reads, shows = ("images", "text") if policy.sees_images else ("text", "images")
        raise InputError(f"The policy reads {reads}, and the env shows {shows}.")
