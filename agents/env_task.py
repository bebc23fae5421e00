"""Learning from episodes in a vector env, held near the prior by a KL penalty."""

import copy
import functools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from textgym.agents.evaluation import evaluate_policy
from textgym.agents.policies.base import Policy, Stepper
from textgym.agents.policies.padded import Padded
from textgym.agents.policies.tape import Tape
from textgym.agents.rollouts import Envs, Episodes, begin_episodes, play, text_envs
from textgym.agents.statistics import describe
from textgym.agents.task import Metrics, Task, TrainingConfig
from textgym.compiled import Array
from textgym.errors import InputError

if TYPE_CHECKING:
    from textgym.agents.objectives import Objective

_VALIDATION_EPISODES = 1000
_STEERING_RATE = 0.02  # the KL cost's relative change in an update, when the KL is twice its target
_UNPENALISED_KL_EVERY = 10  # updates: without a penalty the prior is run only to log the KL


class EnvTask(Task):
    """An update uses one episode from each env. Examples come in a new order each epoch."""

    prior: Policy
    kl_cost: Tensor

    def __init__(self, envs: Envs, training: TrainingConfig) -> None:
        super().__init__()
        self.envs, self.env, self.config = envs, text_envs(envs), training
        self.vocab, self.validate_every = self.env.vocab, training.validate_every
        self.tape = Tape()
        self.register_buffer("kl_cost", torch.tensor(training.kl, dtype=torch.float64))

    def prepare(self, policy: Policy, objectives: Sequence["Objective"]) -> None:
        fewest = max(objective.fewest_samples_per_prompt() for objective in objectives)
        self.samples_per_prompt = self.config.samples_per_prompt or (1 if fewest == 1 else 4)
        if self.samples_per_prompt < fewest or self.envs.num_envs % self.samples_per_prompt:
            raise InputError(
                f"samples_per_prompt ({self.samples_per_prompt}) must be at least {fewest} "
                f"and divide the batch of {self.envs.num_envs}."
            )
        if self.config.target_kl and not self.config.kl:
            raise InputError("target_kl steers the KL penalty, which kl=0 turns off. Set kl to a starting cost.")
        if self.validate_every and "valid" not in self.env.splits:
            raise InputError("validate_every needs data with a valid split.")
        for objective in objectives:
            self._check(objective)
        self._prompts_per_update = self.envs.num_envs // self.samples_per_prompt
        self.updates_per_epoch = math.ceil(len(self.env.examples) / self._prompts_per_update)
        policy.follow(self.env.config.rules())
        self.prior = copy.deepcopy(policy).requires_grad_(False)

    def _check(self, objective: "Objective") -> None:
        if not objective.acts and not self.env.examples.have_references:
            raise InputError(f"{objective.name} needs references, and {self.env.examples.origin} has none.")
        for term in self.env.reward if objective.acts else ():
            if term.pay == "shaping" and term.gamma != objective.return_discount():
                raise InputError(
                    f"The reward {term.key!r} is shaped with gamma={term.gamma}, but {objective.name} discounts "
                    f"by {objective.return_discount()}, which would change the best policy. Make them equal."
                )

    def batch(self, policy: Policy, update: int) -> "EnvBatch":
        count = len(self.env.examples)
        epochs, places = np.divmod(update * self._prompts_per_update + np.arange(self._prompts_per_update), count)
        examples = [
            _shuffled(count, self.config.seed, epoch)[place] for epoch, place in zip(epochs, places, strict=True)
        ]
        return EnvBatch(self, policy, np.repeat(examples, self.samples_per_prompt), update)

    def steer(self, kl: float) -> None:
        """Raise the cost of KL while it is above its target, and lower it while below (Ziegler et al. 2019)."""
        if target := self.config.target_kl:
            self.kl_cost *= math.exp(_STEERING_RATE * np.clip(kl / target - 1, -1, 1))

    def validate(self, policy: Policy) -> tuple[float, Metrics]:
        split = "valid" if "valid" in self.env.splits else self.env.config.split
        config = self.env.config.model_copy(update={"split": split})
        metrics = evaluate_policy(policy, config, prior=self.prior, episodes=_VALIDATION_EPISODES, reported=False)
        return metrics["reward"] - self.config.kl * metrics["kl"], metrics

    def sample_prompts(self, count: int) -> list[str]:
        examples = self.env.examples
        return [examples[index].prompt for index in np.resize(_shuffled(len(examples), 0, 0), count)]

    def recipe_keys(self) -> dict[str, Any]:
        return {"env": self.env.config.to_yaml()}


class EnvBatch:
    """What objectives can ask of one update. Each part is worked out when first used, and once."""

    def __init__(self, task: EnvTask, policy: Policy, examples: Array, update: int) -> None:
        self.task, self.policy, self.examples, self._update = task, policy, examples, update
        self.samples_per_prompt = task.samples_per_prompt
        self._target_words = 0

    @cached_property
    def stepper(self) -> Stepper:
        return self.policy.stepper()

    @cached_property
    def sampled(self) -> Episodes:
        self.task.tape.rewind()
        sample = functools.partial(self.stepper.words.sample, tape=self.task.tape)
        return play(self.task.envs, self.stepper, self.examples, sample)

    @cached_property
    def greedy(self) -> Episodes:
        return play(self.task.envs, self.stepper, self.examples, self.stepper.words.most_likely)

    @cached_property
    def features(self) -> Tensor:
        """The policy's features before each sampled word, (N, H)."""
        return self.policy.read(self.sampled.prompts, self.sampled.completions)

    @cached_property
    def log_probs(self) -> Tensor:
        """Of the sampled words, (B, T)."""
        completions = self.sampled.completions
        drawn = completions.mask.nonzero()[:, 1].argsort(stable=True)  # step after step, as the tape has them
        features, ids = self.features.index_select(0, drawn), completions.flat[drawn]
        log_probs = self.policy.words.log_probs_of(features, ids, self.task.tape)
        return completions.spread(log_probs[drawn.argsort()])

    @cached_property
    def log_ratios(self) -> Tensor:
        """log policy - log prior at the sampled words; a row's sum estimates the KL."""
        log_probs = self.log_probs.detach()
        with torch.no_grad():
            return log_probs - self.task.prior.log_probs(self.sampled.prompts, self.sampled.completions)

    @cached_property
    def bonuses(self) -> Tensor:
        """The entropy bonus less the KL penalty, as rewards, (B, T): they enter the return."""
        bonuses = -self.task.config.entropy * self.log_probs.detach()
        return bonuses - self.task.kl_cost.item() * self.log_ratios if self.task.config.kl else bonuses

    def target_log_probs(self) -> Tensor:
        """Of the actions that say one reference of each example, (N,)."""
        examples, vocab, rules = self.task.env.examples, self.policy.vocab, self.policy.rules
        first, counts = (
            examples.groups[self.examples],
            np.diff(examples.groups[self.examples[:, None] + [0, 1]])[:, 0],
        )
        targets = []
        for reference in first + torch.randint(1 << 30, (len(first),)).numpy() % counts:
            ids = [word if word < len(vocab) else vocab.unk_id for word in examples.references[reference].tolist()]
            ending = [] if vocab.words[ids[-1]] in rules.stop_words else [vocab.eos_id]
            targets.append((ids + ending)[: rules.max_length])
        completions = Padded.of(targets, self.policy.device)
        prompts = begin_episodes(self.task.envs, self.examples, self.policy.device)
        self._target_words = len(completions.flat)
        return self.policy.log_probs(prompts, completions, dropout=True)[completions.mask]

    def finish(self) -> Metrics:
        used = vars(self)
        if "sampled" not in used:
            return {"words": self._target_words}
        words = len(self.sampled.completions.flat)
        metrics = describe([self.sampled], self.policy.vocab) | {"words": words}
        if "log_probs" in used:
            metrics["entropy"] = -self.log_probs.sum().item() / words
            if self.task.config.kl or self._update % _UNPENALISED_KL_EVERY == 0:
                metrics |= {
                    "kl": self.log_ratios.sum().item() / len(self.examples),
                    "kl_cost": self.task.kl_cost.item(),
                }
                self.task.steer(metrics["kl"])
        if "greedy" in used:
            metrics |= {
                "greedy_reward": self.greedy.rewards.sum(1).mean().item(),
                "greedy_text": self.greedy.texts[0],
            }
        return metrics


@functools.lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> Array:
    return np.random.default_rng([seed, epoch]).permutation(count)
