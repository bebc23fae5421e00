"""Learning from episodes in a vector env, held near the prior by a KL penalty."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from textgym.agents import distributed
from textgym.agents.evaluation.kl import log_ratios
from textgym.agents.evaluation.played_split import PlayedSplit
from textgym.agents.evaluation.statistics import Metrics
from textgym.agents.generation.episodes import check_fit, play, reset, text_envs, wrapper_masks
from textgym.agents.generation.reshaping import Reshaping
from textgym.agents.generation.sampling import chooser, greedy
from textgym.agents.policies import Padded, Policy
from textgym.agents.policies.layers.softmax_buffer import SoftmaxBuffer
from textgym.agents.training.config import TrainingConfig
from textgym.agents.training.guards import check_rewards, checked
from textgym.agents.training.objective import Objective
from textgym.agents.training.order import Order
from textgym.agents.training.rollout import Need, Rollout, Samples, TeacherForced, scored
from textgym.agents.training.task import Task
from textgym.envs.recorder import Envs
from textgym.errors import InputError
from textgym.rewards import Reward
from textgym.text.conversations import as_prompt

_VALIDATION_EPISODES = 1000
_UNPENALISED_KL_EVERY = 10  # updates: without a penalty the prior is run only to log the KL


class EnvTask(Task):
    """An update uses one episode from each env."""

    prior: Policy

    def __init__(self, envs: Envs, training: TrainingConfig) -> None:
        super().__init__()
        self.envs, self.env, self.config = envs, text_envs(envs), training
        self.vocab, self.validate_every, self.settings = self.env.vocab, training.validate_every, self.env.config
        self._buffer = SoftmaxBuffer()

    def collect(self, policy: Policy, needs: set[Need], update: int, progress: float, kl_cost: float) -> Rollout:
        share = distributed.share_of(self.config.batch_size)
        examples, references = (np.repeat(each, self.samples_per_prompt)[share] for each in self._order[update])
        rollout = Rollout(policy, progress, len(examples) * self._usual_length, self.samples_per_prompt)
        rollout.examples, rollout.prompts = examples, reset(self.envs, examples, policy.device)
        if needs & {"targets", "teacher_forced"}:
            rollout.targets = Padded.from_numpy(*self.env.reference_actions(references), policy.device)
        if needs & {"samples", "log_ratios"}:
            with_prior = "log_ratios" in needs or bool(kl_cost) or update % _UNPENALISED_KL_EVERY == 0
            self._add_samples(rollout, kl_cost, with_prior)
        if "greedy" in needs:
            rollout.greedy = checked(play(self.envs, policy, examples, greedy))
        if "teacher_forced" in needs:
            rollout.teacher_forced = TeacherForced.of(policy, rollout.prompts, rollout.targets)
        if "envs" in needs:
            rollout.envs = self.envs
        return rollout

    def _add_samples(self, rollout: Rollout, kl_cost: float, with_prior: bool) -> None:
        policy, sampling, buffer = rollout.policy, self.config.sampling(), self._buffer
        reshaping, choose = None, chooser(sampling, None)
        buffer.clear()
        if sampling.reshapes:
            reshaping = Reshaping.of(sampling, self.envs.num_envs, self.env.config.max_length, len(self.vocab))
            choose = reshaping.choose
        elif not policy.micro_batch_size:
            choose = lambda distribution, *_: distribution.buffered(buffer).sample()  # noqa: E731
        episodes = checked(play(self.envs, policy, rollout.examples, choose))
        distribution, log_probs, untruncated = scored(policy, episodes, reshaping, buffer)
        bonuses = -self.config.entropy * log_probs.detach()
        if with_prior:
            texts = episodes.prompts, episodes.completions
            ratios = log_ratios(untruncated, self.prior, *texts, episodes.constraint, reshaping)
            rollout.log_ratios, rollout.kl, bonuses = ratios, ratios.sum(1).mean().item(), bonuses - kl_cost * ratios
        rollout.samples = Samples(
            **vars(episodes),
            distribution=distribution,
            log_probs=log_probs,
            old_log_probs=log_probs.detach(),
            bonuses=bonuses,
            reshaping=reshaping,
        )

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
        lengths = np.minimum(examples.references.lengths + 1, env.max_length)
        self._usual_length = float(lengths.sum() / max(len(lengths), 1))
        if config.patience or config.select_by:
            self.validate_every = self.validate_every or self.updates_per_epoch
        if self.validate_every and "valid" not in self.env.splits:
            raise InputError("Validation needs data with a valid split. Give one, or set held_out=0.03.")
        if config.select_by not in (None, "reward") and not examples.have_references:
            raise InputError(f"select_by={config.select_by} needs references, and {examples.origin} has none.")
        if self.validate_every and wrapper_masks(self.envs):
            raise InputError("Validation makes envs of its own, which would lack this wrapper's action_masks().")
        policy.follow(policy.with_own_bans(self.env.rules))
        self.prior = policy.frozen_copy()

    def _check(self, objective: Objective) -> None:
        if objective.needs & {"targets", "teacher_forced"} and not self.env.examples.have_references:
            raise InputError(f"{objective.name} needs references, and {self.env.examples.origin} has none.")
        if objective.needs & {"samples", "log_ratios", "envs"}:
            check_shaping(self.env.reward, objective.name, objective.return_discount())

    def validate(self, policy: Policy) -> tuple[float, Metrics]:
        split = "valid" if "valid" in self.env.splits else self.env.config.split
        config = self.env.config.model_copy(update={"split": split})
        is_whole = self.config.select_by and self.env.examples.have_references
        episodes = None if is_whole else _VALIDATION_EPISODES // policy.cost_factor
        played = PlayedSplit(policy, config, self.config.decoding, episodes)
        metrics = played.statistics(self.prior)
        check_rewards({key: metrics[f"reward/{key}"] for key in self.env.reward.keys}, np.array(metrics["reward"]))
        if self.config.select_by in (None, "reward"):
            return metrics["reward"] - self.config.kl * metrics.get("kl", 0), metrics
        value = played.corpus_score(self.config.select_by)
        return value, metrics | {self.config.select_by: value}

    def samples(self, policy: Policy, count: int) -> list[tuple[str, str]]:
        played = PlayedSplit(policy, self.env.config, self.config.decoding, count, self.config.seed)
        return [(as_prompt(output["prompt"]), output["text"]) for output in played.outputs()]

    def prompts_of(self, rollout: Rollout) -> list[str]:
        return [str(self.env.examples[index].prompt) for index in rollout.examples]

    def fingerprint(self) -> object:
        examples, rules = self.env.examples, self.env.config.rules().model_dump(exclude={"abstractor", "constraint"})
        texts = [zlib.crc32(np.ascontiguousarray(each.values).data) for each in (examples.prompts, examples.references)]
        constraint = self.env.config.constraint
        return len(examples), texts, rules, getattr(constraint, "__name__", constraint), self.env.reward.signature

    def recipe_keys(self) -> dict[str, Any]:
        return {"env": self.env.config.to_yaml()}


def check_shaping(reward: Reward, learner: str, discount: float) -> None:
    for term in reward:
        if term.pay == "shaping" and term.gamma != discount:
            raise InputError(
                f"The reward {term.key!r} is shaped with gamma={term.gamma}, but {learner} discounts "
                f"by {discount}, which would change the best policy. Make them equal."
            )
