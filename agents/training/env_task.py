"""Learning from episodes in a vector env, held near the prior by a KL penalty."""

import math
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from textgym.agents import distributed
from textgym.agents.evaluation.played_split import PlayedSplit, check_fit
from textgym.agents.generation.episodes import Envs, text_envs
from textgym.agents.policies.base import Policy
from textgym.agents.policies.tape import Tape
from textgym.agents.training.guards import check_rewards
from textgym.agents.training.order import Order
from textgym.agents.training.rollout import EnvBatch
from textgym.agents.training.task import Metrics, Task, TrainingConfig
from textgym.errors import InputError
from textgym.rewards import Reward

if TYPE_CHECKING:
    from textgym.agents.objectives import Objective

_VALIDATION_EPISODES = 1000
_STEERING_RATE = 0.02  # the KL cost's relative change in an update, when the KL is twice its target


class EnvTask(Task):
    """An update uses one episode from each env."""

    prior: Policy
    kl_cost: Tensor

    def __init__(self, envs: Envs, training: TrainingConfig) -> None:
        super().__init__()
        self.envs, self.env, self.config = envs, text_envs(envs), training
        self.vocab, self.validate_every = self.env.vocab, training.validate_every
        self.settings, self.tape = self.env.config, Tape()
        self.register_buffer("kl_cost", torch.tensor(training.kl, dtype=torch.float64))

    def prepare(self, policy: Policy, objectives: Sequence[Objective]) -> None:
        fewest = max(objective.fewest_samples_per_prompt() for objective in objectives)
        self.samples_per_prompt = self.config.samples_per_prompt or (1 if fewest == 1 else 4)
        if self.samples_per_prompt < fewest or self.envs.num_envs % self.samples_per_prompt:
            raise InputError(
                f"samples_per_prompt ({self.samples_per_prompt}) must be at least {fewest} "
                f"and divide the batch of {self.envs.num_envs}{' in each process' * (distributed.size > 1)}."
            )
        if self.config.target_kl and not self.config.kl:
            raise InputError("target_kl steers the KL penalty, which kl=0 turns off. Set kl to a starting cost.")
        check_fit(policy, self.env)
        for objective in objectives:
            self._check(objective)
        config, env, examples = self.config, self.env.config, self.env.examples
        by_length = (env.max_prompt_length, env.max_length) if config.by_length else None
        self._order = Order(examples, config.batch_size // self.samples_per_prompt, config.seed, by_length)
        self.updates_per_epoch = self._order.updates_per_epoch
        self.usual_length = np.minimum(examples.references.lengths + 1, env.max_length).sum() / max(
            len(examples.references), 1
        )
        if config.patience or config.select_by:
            self.validate_every = self.validate_every or self.updates_per_epoch
        if self.validate_every and "valid" not in self.env.splits:
            raise InputError("Validation needs data with a valid split. Give one, or set held_out=0.03.")
        if config.select_by not in (None, "reward") and not examples.have_references:
            raise InputError(f"select_by={config.select_by} needs references, and {examples.origin} has none.")
        policy.follow(self.env.config.rules())
        self.prior = policy.frozen_copy()

    @cached_property
    def is_banned(self) -> Tensor:
        return ~torch.tensor(self.env.action_masks()[0])

    @cached_property
    def ordinary_words(self) -> Tensor:
        """The actions that are not banned, special or an ending."""
        vocab, is_ordinary = self.vocab, ~self.is_banned
        is_ordinary[[vocab.unk_id, *vocab.endings(self.env.config.stop_words)]] = False
        is_ordinary[vocab.first_copy_id :] &= not vocab.actions_are_words
        return is_ordinary.nonzero()[:, 0]

    def _check(self, objective: Objective) -> None:
        if (objective.needs_references or not objective.acts) and not self.env.examples.have_references:
            raise InputError(f"{objective.name} needs references, and {self.env.examples.origin} has none.")
        if objective.acts:
            check_shaping(self.env.reward, objective.name, objective.return_discount())

    def batch(self, policy: Policy, update: int, progress: float = 0) -> EnvBatch:
        share = distributed.share_of(self.config.batch_size)
        examples, references = (np.repeat(each, self.samples_per_prompt)[share] for each in self._order[update])
        return EnvBatch(self, policy, examples, references, update, progress)

    def steer(self, kl: float) -> None:
        """Raise the cost of KL while it is above its target, and lower it while below (Ziegler et al. 2019)."""
        if target := self.config.target_kl:
            self.kl_cost *= math.exp(_STEERING_RATE * np.clip(kl / target - 1, -1, 1))

    def validate(self, policy: Policy) -> tuple[float, Metrics]:
        split = "valid" if "valid" in self.env.splits else self.env.config.split
        config = self.env.config.model_copy(update={"split": split})
        episodes = (
            None if self.config.select_by and self.env.examples.have_references else _VALIDATION_EPISODES // policy.bulk
        )
        played = PlayedSplit(policy, config, self.config.decoding, episodes)
        metrics = played.statistics(self.prior)
        check_rewards({key: metrics[f"reward/{key}"] for key in self.env.reward.keys}, np.array(metrics["reward"]))
        if self.config.select_by in (None, "reward"):
            return metrics["reward"] - self.config.kl * metrics.get("kl", 0), metrics
        score = played.corpus_score(self.config.select_by)
        return score, metrics | {self.config.select_by: score}

    def samples(self, policy: Policy, count: int) -> list[tuple[str, str]]:
        played = PlayedSplit(policy, self.env.config, self.config.decoding, count, self.config.seed)
        return [(output["prompt"], output["text"]) for output in played.outputs()]

    def fingerprint(self) -> object:
        examples, rules = self.env.examples, self.env.config.rules().model_dump(exclude={"abstractor"})
        texts = [zlib.crc32(np.ascontiguousarray(each.values).data) for each in (examples.prompts, examples.references)]
        return len(examples), texts, rules, self.env.reward.signature

    def recipe_keys(self) -> dict[str, Any]:
        return {"env": self.env.config.to_yaml()}


def check_shaping(reward: Reward, learner: str, discount: float) -> None:
    for term in reward:
        if term.pay == "shaping" and term.gamma != discount:
            raise InputError(
                f"The reward {term.key!r} is shaped with gamma={term.gamma}, but {learner} discounts "
                f"by {discount}, which would change the best policy. Make them equal."
            )
