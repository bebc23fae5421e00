"""One update's examples in an env, and all that objectives can ask of them."""

import functools
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from textgym.agents import distributed
from textgym.agents.evaluation.statistics import describe
from textgym.agents.generation.decoding import Choose, Guide, Guided
from textgym.agents.generation.episodes import Episodes, begin_episodes, play
from textgym.agents.policies.base import Policy, Reading, Stepper
from textgym.agents.policies.padded import Padded, Prompts
from textgym.agents.training.guards import check_rewards
from textgym.agents.training.task import Metrics
from textgym.compiled import Array

if TYPE_CHECKING:
    from textgym.agents.training.env_task import EnvTask

_UNPENALISED_KL_EVERY = 10  # updates: without a penalty the prior is run only to log the KL


class EnvBatch:
    """Each part is worked out when first used, and once."""

    def __init__(
        self, task: EnvTask, policy: Policy, examples: Array, references: Array, update: int, progress: float = 0
    ) -> None:
        self.task, self.policy, self.examples, self._references = task, policy, examples, references
        self.samples_per_prompt, self._update = task.samples_per_prompt, update
        self.usual_words: float = len(examples) * task.usual_length
        self.progress = progress
        """The share of the run that is over."""
        self._target_words = 0
        self._guided: Episodes | None = None
        self.kept: dict[str, Any] = {}
        """What objectives keep from one pass to the next."""
        self._is_first_pass = True

    @cached_property
    def stepper(self) -> Stepper:
        return self.policy.stepper()

    @cached_property
    def prompts(self) -> Prompts:
        return self.policy.encoded(self.shown_prompts())

    @cached_property
    def sampled(self) -> Episodes:
        """An episode of samples in each env: its `prompts`, `completions`, `texts` and (B, T) `rewards`."""
        (tape := self.task.tape).rewind()
        stepper = self.stepper.recording(tape)
        return self._play(stepper, functools.partial(stepper.sample, tape=tape))

    @cached_property
    def greedy(self) -> Episodes:
        """The same, of the likeliest words."""
        return self._play(self.stepper, self.stepper.most_likely)

    @cached_property
    def reading(self) -> Reading:
        """Of the sampled words."""
        sampled = self.sampled
        vars(self).pop("stepper", None)  # its copy of the weights would add to the peak of memory
        if self._is_first_pass:
            return self.policy.recall(sampled.prompts, sampled.completions, self.task.tape)
        return self.policy.read(self.shown_prompts(), sampled.completions)  # prompts that hold no old encoding

    @cached_property
    def log_probs(self) -> Tensor:
        """Of the sampled words, (B, T)."""
        return self.sampled.completions.spread(self.reading.log_probs(self.task.tape if self._is_first_pass else None))

    @cached_property
    def first_log_probs(self) -> Tensor:
        """Those with which they were drawn, with no gradient."""
        return self.log_probs.detach()

    @cached_property
    def prior_log_probs(self) -> Tensor:
        with torch.no_grad():
            return self.task.prior.log_probs(self.sampled.prompts, self.sampled.completions)

    @property
    def log_ratios(self) -> Tensor:
        """log policy - log prior at the sampled words; a row's sum estimates the KL."""
        return -self.prior_log_probs + self.first_log_probs

    @cached_property
    def bonuses(self) -> Tensor:
        """The entropy bonus less the KL penalty, as rewards, (B, T): they enter the return."""
        bonuses = -self.task.config.entropy * self.first_log_probs
        return bonuses - self.task.kl_cost.item() * self.log_ratios if self.task.config.kl else bonuses

    @cached_property
    def teacher_forced(self) -> Reading:
        """Of the targets, with dropout."""
        return self.policy.read(self.shown_prompts(), self.targets(), dropout=True)

    def shown_prompts(self) -> Prompts:
        """Begins the examples' episodes."""
        return begin_episodes(self.task.envs, self.examples, self.policy.device)

    def targets(self) -> Padded:
        """The actions that say one reference in each episode that has begun."""
        targets = Padded.from_numpy(*self.task.env.reference_actions(self._references), self.policy.device)
        self._target_words = len(targets.flat)
        return targets

    def play(self, guide: Guide) -> Episodes:
        guided = Guided(guide, len(self.examples), self.policy.device)
        self._guided = self._play(self.stepper, guided)
        return self._guided

    def _play(self, stepper: Stepper, choose: Choose) -> Episodes:
        episodes = play(self.task.envs, stepper, self.examples, choose, self.prompts)
        check_rewards(episodes.terms, episodes.rewards)
        return episodes

    def returns_of(self, texts: Padded) -> Tensor:
        """What the env pays for saying these, (B,). Any actions after an episode's end are passed over."""
        envs, returns, playing = self.task.envs, np.zeros(len(texts)), np.ones(len(texts), bool)
        envs.reset(options={"examples": self.examples})
        for ids in texts.filled(self.policy.vocab.eos_id).T.numpy(force=True):
            _, rewards, ended, _, info = envs.step(ids)
            check_rewards(info["rewards"], rewards * playing)
            returns += rewards * playing
            playing &= ~ended
        return torch.tensor(returns, dtype=torch.float32, device=texts.ids.device)

    def target_log_probs(self) -> Tensor:
        return self.teacher_forced.log_probs()

    def next_pass(self) -> None:
        self._is_first_pass = False
        for name in ("reading", "log_probs", "teacher_forced"):
            vars(self).pop(name, None)

    def finish(self) -> Metrics:
        used = vars(self)
        if "sampled" not in used:
            guided = {"reward": self._guided.rewards.sum(1).mean().item()} if self._guided else {}
            return guided | {"words": self._target_words}
        words = len(self.sampled.completions.flat)
        metrics = describe([self.sampled], self.policy.vocab) | {"words": words}
        if "first_log_probs" in used:
            metrics["entropy"] = -self.first_log_probs.sum().item() / words
            if self.task.config.kl or self._update % _UNPENALISED_KL_EVERY == 0:
                metrics |= {
                    "kl": self.log_ratios.sum().item() / len(self.examples),
                    "kl_cost": self.task.kl_cost.item(),
                }
                self.task.steer(float(np.mean(distributed.gathered(metrics["kl"]))))
        if "greedy" in used:
            metrics |= {
                "greedy_reward": self.greedy.rewards.sum(1).mean().item(),
                "greedy_text": self.greedy.texts[0],
            }
        return metrics
