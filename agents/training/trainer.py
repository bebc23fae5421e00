"""The one training loop: a weighted sum of objectives, minimised by Adam."""

import contextlib
import copy
import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from textgym.agents import distributed
from textgym.agents.objectives import Objective
from textgym.agents.policies.base import Policy
from textgym.agents.training.guards import bound_gradients
from textgym.agents.training.run_folder import RunFolder
from textgym.agents.training.schedules import value_at
from textgym.agents.training.task import Batch, Metrics, Task, TrainingConfig
from textgym.envs.fingerprints import fingerprints_if_found
from textgym.errors import InputError
from textgym.storage.run_files import out_of_patience


class Trainer:
    """Trains a policy in place. An update's randomness depends on the seed and its number alone."""

    def __init__(self, task: Task, policy: Policy, objectives: Sequence[Objective], config: TrainingConfig) -> None:
        self.task, self.objectives, self.config = task, objectives, config
        self.policy = policy.to(config.torch_device())
        self.history: list[Metrics] = []
        self.best: tuple[float, dict[str, Tensor]] | None = None
        """The best validation score so far, and the weights that gave it."""
        self.is_between_updates = True
        """False while the weights are ahead of `history`."""
        self._folder: RunFolder | None = None
        task.prepare(policy, objectives)
        self.fingerprints = fingerprints_if_found(task.settings)
        """Of the data and the reward's code, as training found them."""
        with seeded(config.seed, policy.device):
            self.heads = nn.ModuleList(objective.make_head(policy) for objective in objectives).to(policy.device)
        word_biases, others = policy.biases_and_others()
        if config.word_bias_lr is not None and not word_biases:
            warnings.warn("word_bias_lr does nothing, as this policy has no word biases. Set it to null.", stacklevel=2)
        groups: list[dict[str, Any]] = [
            {"params": [p for p in others if p.dim() > 1], "weight_decay": config.weight_decay},
            {"params": [p for p in others if p.dim() <= 1]},
            {"params": word_biases},
            {"params": list(self.heads.parameters()), "lr": config.head_lr},
        ]
        self.optimizer = torch.optim.AdamW(groups, config.lr, betas=(0.9, 0.99), weight_decay=0, fused=True)

    @property
    def updates(self) -> int:
        """How many have been made."""
        return len(self.history)

    @property
    def out_of_patience(self) -> bool:
        """Whether the last `patience` validations have all failed to beat the best before them."""
        return out_of_patience(self.history, self.config.patience)

    def best_policy(self) -> Policy:
        """A copy with the weights that validated best; with no validation, the policy itself."""
        if self.best is None:
            return self.policy
        best = copy.deepcopy(self.policy)
        best.load_state_dict(self.best[1])
        return best

    def learn(self, updates: int, callback: Callable[[Metrics], object] | None = None) -> Self:
        """Make this many more updates. `callback` gets each one's metrics, and stops training by returning False."""
        if not isinstance(updates, int | np.integer) or updates < 0:
            raise InputError(f"updates must be a whole number from 0, not {updates!r}.")
        total = self.updates + updates
        start: Metrics = {}
        if self.task.validate_every and self.policy.origin and not self.history:
            start = self._validate("start")  # a trained start is kept unless training beats it
        while self.updates < total:
            metrics = self._update(progress=self.updates / total) | ({} if self.history else start)
            self.history.append(metrics)
            self.is_between_updates, every = True, self.task.validate_every
            if every and (metrics["update"] % every == 0 or metrics["update"] == total):
                metrics |= self._validate("valid")
            if any(distributed.gathered(callback is not None and callback(metrics) is False)) or self.out_of_patience:
                break
        return self

    def save(self, folder: str | Path) -> None:
        """Write a run folder, which `load_policy` reads. Another run's folder is never overwritten."""
        keys = self.recipe() | {"updates": self.updates}
        if self._folder is None or self._folder.path.resolve() != Path(folder).expanduser().resolve():
            self._folder = RunFolder.create(folder)
        self._folder.write_config(keys, self.fingerprints)
        self._folder.write_metrics(self.history)
        self._folder.write_checkpoint(self)

    def recipe(self) -> dict[str, Any]:
        """Every setting, as a recipe holds it."""
        objectives = {objective.name: objective.model_dump() for objective in self.objectives}
        policy = self.policy.origin or self.policy.config.model_dump(mode="json")
        return {
            **self.task.recipe_keys(),
            "policy": policy,
            "objectives": objectives,
            **self.config.model_dump(),
        }

    def _update(self, progress: float) -> Metrics:
        started, config, device = time.perf_counter(), self.config, self.policy.device
        rates = config.lr, config.lr, config.lr if config.word_bias_lr is None else config.word_bias_lr
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):  # the heads' rate is constant
            group["lr"] = rate * value_at(config.lr_schedule, progress)
        metrics: Metrics = {"update": self.updates + 1}
        own_seed = [distributed.rank] if distributed.rank else []  # the first process draws as a lone one does
        with seeded([config.seed, self.updates, *own_seed], device):
            batch = self.task.batch(self.policy, self.updates, progress)
            weights = [value_at(objective.weight, progress) for objective in self.objectives]
            steps = [
                objective.steps_per_batch() * bool(weight)
                for objective, weight in zip(self.objectives, weights, strict=True)
            ]
            for step in range(max(steps)):
                if step:
                    batch.next_pass()
                metrics |= self._descend(
                    batch, [weight * (step < last) for weight, last in zip(weights, steps, strict=True)]
                )
        metrics = distributed.averaged(metrics | batch.finish())
        return metrics | {"words_per_second": metrics["words"] / (time.perf_counter() - started)}

    def _descend(self, batch: Batch, weights: list[float]) -> Metrics:
        """One step on the weighted sum of the objectives' losses."""
        self.optimizer.zero_grad()
        losses, metrics, names = [], {}, []
        with torch.autocast(self.policy.device.type, torch.bfloat16, self.config.uses_bfloat16()):
            for objective, head, weight in zip(self.objectives, self.heads, weights, strict=True):
                if weight:
                    losses.append(weight * (loss := objective.loss(batch, head)))
                    metrics[f"loss/{objective.name}"] = value = loss.item()
                    names.append(objective.name)
                    if not math.isfinite(value):
                        raise InputError(
                            f"The {objective.name} loss of update {self.updates + 1} is {value}. "
                            "Lower lr, or the rewards' scale."
                        )
        torch.stack(losses).sum().backward()
        distributed.average_gradients([*self.policy.parameters(), *self.heads.parameters()])
        for module, clip in ((self.policy, self.config.clip), (self.heads, None)):
            bound_gradients(list(module.parameters()), self.optimizer, clip, " and ".join(names))
        self.is_between_updates = False
        self.optimizer.step()
        return metrics

    def _validate(self, label: str) -> Metrics:
        with seeded(self.config.seed, self.policy.device):
            score, metrics = distributed.gathered(self.task.validate(self.policy))[0]  # so that all choose alike
        if self.best is None or score > self.best[0]:
            self.best = score, self.policy.frozen_copy().state_dict()
        return {f"{label}/{name}": value for name, value in {**metrics, "score": score}.items()}


@contextlib.contextmanager
def seeded(seed: int | Sequence[int], device: torch.device) -> Iterator[None]:
    """Seed torch's generators for a block, and leave the caller's random state as it was."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        state = int(np.random.SeedSequence(seed).generate_state(1)[0])
        torch.default_generator.manual_seed(state)
        for gpu in gpus:
            torch.cuda.default_generators[gpu.index].manual_seed(state)
        yield
