"""Language modelling on running text, by truncated back-propagation through time."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from textgym.agents import distributed
from textgym.agents.evaluation.statistics import Metrics
from textgym.agents.policies import Padded, Policy
from textgym.agents.policies.lstm import Hidden, LstmPolicy
from textgym.agents.training.config import TrainingConfig
from textgym.agents.training.objective import Objective
from textgym.agents.training.rollout import Need, Rollout, TeacherForced
from textgym.agents.training.task import Task
from textgym.compiled import Array
from textgym.data.sources import split_name
from textgym.data.streams import TextConfig, load_streams
from textgym.envs.fingerprints import stored_settings
from textgym.errors import InputError
from textgym.text.vocabulary import Vocabulary

_FEWEST_WINDOWS = 16  # in an epoch: a short text is read in fewer streams
_RESTART_RATE = 0.03  # of a stream's state, each window, so that a blank state is familiar when generating


class TextTask(Task):
    """The text is cut into `batch_size` streams, at new places each epoch, and read a window at a time."""

    carried: Tensor  # (2 * layers, B, H)

    def __init__(self, text: TextConfig, training: TrainingConfig, vocab: Vocabulary | None) -> None:
        super().__init__()
        self.settings = self.text = text
        if training.micro_batch_size:
            raise InputError("micro_batch_size needs an env, and this recipe has text. Lower batch_size or window.")
        self.seed = training.seed
        self.streams, self.vocab = load_streams(text, vocab)
        words = len(self.streams.get("train", ()))
        self.rows = max(1, min(training.batch_size, words // (text.window * _FEWEST_WINDOWS)))
        self.rows = math.ceil(self.rows / distributed.size) * distributed.size
        self.updates_per_epoch = max(1, words // (self.rows * text.window))
        self.validate_every = training.validate_every or self.updates_per_epoch

    def prepare(self, policy: Policy, objectives: Sequence[Objective]) -> None:
        if acting := [objective.name for objective in objectives if objective.name != "likelihood"]:
            raise InputError(f"{acting[0]} needs an env, and this recipe has text. Use the likelihood objective.")
        self._stream("train")
        self.register_buffer("carried", torch.stack(_language_model(policy).blank(self.rows)))

    def collect(self, policy: Policy, needs: set[Need], update: int, progress: float, kl_cost: float) -> Rollout:
        stream, window = self.streams["train"], self.text.window
        epoch, step = divmod(update, self.updates_per_epoch)
        shift = np.random.default_rng([self.seed, epoch]).integers(len(stream))
        starts = shift + step * window + np.arange(self.rows) * (len(stream) // self.rows)
        share = distributed.share_of(self.rows)
        ids = stream.take(starts + np.arange(window + 1)[:, None], mode="wrap")[:, share]  # (T + 1, B)
        self.carried[:, (torch.rand(self.rows) < _RESTART_RATE) | (step == 0)] = 0
        words, everyones = torch.from_numpy(ids).to(policy.device, torch.long), torch.zeros_like(self.carried)
        forced, state = _next_words(_language_model(policy), words, tuple(self.carried[:, share]), dropout=True)
        everyones[:, share] = torch.stack(state).detach()
        self.carried = distributed.total(everyones)
        rollout = Rollout(policy, progress, words[1:].numel())
        rollout.targets, rollout.teacher_forced = forced.completions, forced
        return rollout

    def validate(self, policy: Policy) -> tuple[float, Metrics]:
        value = self.perplexity(policy, "valid")
        return -value, {"perplexity": value}

    @torch.no_grad()
    def perplexity(self, policy: Policy, split: str) -> float:
        """As pytorch/examples measures it: ten streams, the state carried through each, `<eos>` counted."""
        stream, model = self._stream(split), _language_model(policy)
        rows = min(10, len(stream) // 2)
        ids = torch.from_numpy(stream[: len(stream) // rows * rows]).to(policy.device, torch.long)
        ids = ids.view(rows, -1).T
        state, total = model.blank(rows), 0.0
        for start in range(0, len(ids) - 1, 100):
            forced, state = _next_words(model, ids[start : start + 101], state, dropout=False)
            total -= forced.log_probs.sum().item()
        return math.exp(min(total / ids[1:].numel(), 700))

    def samples(self, policy: Policy, count: int) -> list[tuple[str, str]]:
        common = (word for word in self.vocab.words if word.isalpha() and (word.istitle() or self.vocab.lowercase))
        prompts = [next(common, "") for _ in range(count)]
        return list(zip(prompts, policy.generate(prompts, seed=self.seed), strict=True))

    def fingerprint(self) -> object:
        return zlib.crc32(self.streams["train"].tobytes()), self.text.window

    def recipe_keys(self) -> dict[str, Any]:
        return {"text": stored_settings(self.text)}

    def _stream(self, split: str) -> Array:
        if split_name(split) not in self.streams:
            raise InputError(f"The text has no {split} split, only: {', '.join(self.streams)}.")
        return self.streams[split_name(split)]


def _next_words(policy: LstmPolicy, ids: Tensor, state: Hidden, dropout: bool) -> tuple[TeacherForced, Hidden]:
    """Predict each of (T + 1, B) words after the first, and give the state at the end."""
    vectors = policy.words.embed(ids[:-1].flatten()).unflatten(0, ids[:-1].shape)
    features, state = policy.run(vectors, state, dropout=dropout)
    targets = Padded(ids[1:].T, torch.full_like(ids[0], len(features)))
    distribution = policy.words.distribution(features.transpose(0, 1).flatten(0, 1))
    return TeacherForced(targets, distribution, distribution.log_prob(targets.flat).view(-1, len(features))), state


def _language_model(policy: Policy) -> LstmPolicy:
    if not isinstance(policy, LstmPolicy):
        raise InputError("Running text trains only an LSTM language model.")
    return policy
