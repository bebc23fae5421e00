"""An actor-critic policy whose actor is a textgym prior."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import CategoricalDistribution
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from textgym.agents.generation.tracking import Tracker
from textgym.agents.policies import Distribution, Policy, load_policy
from textgym.errors import InputError
from textgym.integrations.sb3.steps import grouped, last_steps
from textgym.storage.saved_policies import BUILT_IN
from textgym.text.rules import CompletionRules

Observations = Mapping[str, Tensor]
WORD_BIAS_BOOST = 100
_SUMS, _HIDDEN = 8, 64
_CRITIC_BOOST = 10  # it starts from nothing, so it learns this many times as fast as the actor


class Critic(nn.Module):
    """Predicts the return from the actor's features, the step, and sums over the words said, which can stand for
    a reward that is still to be paid for them. No gradient reaches the actor."""

    def __init__(self, width: int, pad_id: int) -> None:
        super().__init__()
        self.sums = nn.EmbeddingBag(pad_id + 1, _SUMS, mode="sum", padding_idx=pad_id)
        self.layers = nn.Sequential(nn.Linear(width + _SUMS + 1, _HIDDEN), nn.Tanh(), nn.Linear(_HIDDEN, 1))
        nn.init.zeros_(self.sums.weight)

    def forward(self, features: Tensor, observations: Observations) -> Tensor:
        prefix = observations["prefix"].long()
        sums, elapsed = self.sums(prefix), observations["prefix_length"] / prefix.shape[1]
        values: Tensor = self.layers(torch.cat([features.detach(), sums, elapsed], 1)) + sums[:, :1]
        return values


class PriorPolicy(ActorCriticPolicy):
    """Starts exactly as `prior`. In a rollout it keeps each env's state, and reads only the new word.

    The softmax's biases learn `word_bias_boost` times as fast as the rest, which suits rewards for particular words.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule,
        prior: Any = BUILT_IN,
        rules: dict[str, Any] | None = None,
        word_bias_boost: float = WORD_BIAS_BOOST,
        use_sde: bool = False,
        **keywords: Any,
    ) -> None:
        BasePolicy.__init__(self, observation_space, action_space, **keywords)  # the stock networks are not built
        self._arguments = {"prior": prior, "rules": rules, "word_bias_boost": word_bias_boost, **keywords}
        self.actor = copy.deepcopy(prior) if isinstance(prior, Policy) else load_policy(prior)
        if not any(weight.requires_grad for weight in self.actor.parameters()):
            self.actor.requires_grad_()
        if action_space != spaces.Discrete(len(self.actor.vocab)):
            raise InputError(f"The env's actions, {action_space}, are not the prior's {self.actor.vocab}.")
        self.actor.follow(self.actor.with_own_bans(CompletionRules(**rules)) if rules else self.actor.rules)
        self.critic, self.use_sde = Critic(self.actor.words.width, self.actor.vocab.pad_id), False
        self._tracker = Tracker(self.actor, self.actor.rules)
        self.register_load_state_dict_post_hook(_forget_states)  # type: ignore[no-untyped-call]

        biases, others = self.actor.biases_and_others()
        boosted = (others, 1), (biases, word_bias_boost), (self.critic.parameters(), _CRITIC_BOOST)
        options: dict[str, Any] = (
            {"fused": True, "betas": (0.9, 0.99)} if self.optimizer_class is torch.optim.Adam else {}
        )
        groups = [{"params": weights, "boost": boost} for weights, boost in boosted]
        self.optimizer = self.optimizer_class(groups, lr=lr_schedule(1), **options | self.optimizer_kwargs)  # type: ignore[call-arg]
        self.optimizer.register_step_pre_hook(_boost_rates)
        self.optimizer.register_step_post_hook(lambda *_: self._tracker.forget())

    @torch.no_grad()
    def forward(self, obs: Any, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        distribution = self._tracker.distribution(_as_arrays(obs))
        actions = distribution.mode() if deterministic else distribution.sample()
        return actions, self.critic(distribution.features, obs), distribution.log_prob(actions)

    def evaluate_actions(self, obs: Any, actions: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """The entropy would need the whole softmax. Its stand-in has the entropy's mean and its mean gradient."""
        distribution = self._teacher_forced(obs)
        log_probs = distribution.log_prob(actions)
        entropy = -log_probs.detach() * (1 + log_probs - log_probs.detach())
        return self.critic(distribution.features, obs), log_probs, entropy

    def predict_values(self, obs: Any) -> Tensor:
        values: Tensor = self.critic(self._tracker.distribution(_as_arrays(obs)).features, obs)
        return values

    def get_distribution(self, obs: Any) -> CategoricalDistribution:
        logits = self._teacher_forced(obs).logits()
        return CategoricalDistribution(logits.shape[1]).proba_distribution(logits)

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        return self.forward(observation, deterministic)[0]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        spaces = {"observation_space": self.observation_space, "action_space": self.action_space}
        return spaces | {"lr_schedule": self._dummy_schedule, **self._arguments}

    def _teacher_forced(self, observations: Observations) -> Distribution:
        """After each observation, with a gradient. Steps of one episode should be adjacent."""
        actor, arrays = self.actor, _as_arrays(observations)
        unread = np.full(len(arrays["prefix"]), actor.vocab.eos_id)  # any action will do after an episode's last
        prompts, actions, (episodes, numbers) = grouped(arrays, unread, last_steps(arrays), self.device)
        rows = (actions.lengths.cumsum(0) - actions.lengths)[episodes] + numbers
        allowed = actor.constraint(prompts, actor.rules).along(actions)
        allowed = allowed[rows] if allowed is not None and allowed.dim() == 2 else allowed
        return actor.forward(prompts, actions).select(rows).masked(allowed)


def _as_arrays(observations: Observations) -> dict[str, Any]:
    return {key: part.numpy(force=True) for key, part in observations.items()}


def _boost_rates(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """SB3 gives every group one rate before each update."""
    for group in optimizer.param_groups:
        group["lr"] = optimizer.param_groups[0]["lr"] * group["boost"]


def _forget_states(policy: PriorPolicy, _: Any) -> None:
    policy._tracker.forget()
