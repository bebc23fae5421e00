"""What the single env and the vector env both show of the core."""

import itertools
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from textgym.compiled import Array
from textgym.data.corpus import BUILT_IN_DATA
from textgym.data.examples import Examples
from textgym.data.named import NAMED_SETS
from textgym.envs.config import EnvConfig, load_config
from textgym.envs.core import Core
from textgym.envs.episode import Episode, Frame
from textgym.errors import InputError
from textgym.rewards import Reward, Transport, TransportPlan
from textgym.rewards.views import view_of
from textgym.storage.saved_policies import BUILT_IN, vocabulary_of
from textgym.text.rules import CompletionRules
from textgym.text.vocabulary import Vocabulary

METADATA = {"render_modes": ["ansi"], "render_fps": 4}


class CoreView:
    render_mode: str | None

    def _open(
        self,
        config: EnvConfig | str | Path | None,
        settings: dict[str, Any],
        rows: int,
        render_mode: str | None,
    ) -> None:
        self._core = Core(config if isinstance(config, EnvConfig) else load_config(config, settings), rows)
        self.render_mode = render_mode
        self._paid = np.zeros((len(self.reward.keys), *self._core.prefix.shape)) if render_mode == "ansi" else None
        self._started = False
        self._report_data()

    @property
    def config(self) -> EnvConfig:
        return self._core.config

    @property
    def rules(self) -> CompletionRules:
        """Those that a policy trained here generates by."""
        return self._core.rules.model_copy(update={"max_length": self.config.max_length})

    @property
    def vocab(self) -> Vocabulary:
        return self._core.vocab

    @property
    def unbanned(self) -> Array:
        """True for each action that no ban forbids, whatever a constraint allows now: (V,)."""
        return self._core.allowed.copy()

    @property
    def prompt_vocab(self) -> Vocabulary:
        """That of the observation's `prompt`; the same as `vocab` unless `shared_vocabulary` is off."""
        return self._core.prompts.vocab

    @property
    def reward(self) -> Reward:
        return self._core.reward

    @property
    def examples(self) -> Examples:
        """The split's examples; each has `.prompt` and `.references`, and `examples.fields(i)` its other columns."""
        return self._core.examples

    @property
    def splits(self) -> list[str]:
        return list(self._core.corpus.sources)

    @property
    def data_report(self) -> dict[str, int]:
        """Counts of what in the split does not fit this env."""
        examples, config, core = self.examples, self.config, self._core
        return examples.derived(
            ("report", config.max_prompt_length, config.max_length),
            lambda: {
                "examples": len(examples),
                "empty_prompts": int((examples.prompts.lengths == 0).sum()) if len(examples.prompts.values) else 0,
                "long_prompts": int((core.prompts.lengths_of(examples) > config.max_prompt_length).sum()),
                "long_references": int((core.codec.reference_lengths(examples) > config.max_length).sum()),
                "unknown_prompt_words": int(
                    core.prompts.unknown(examples.lexicon.words)[examples.prompts.values].sum()
                ),
                "left_out": core.corpus.left_out.get(examples.origin, 0),
            },
        )

    def _report_data(self) -> None:
        """Warn of the user's own data, and of the sentence tasks' data in another vocabulary than the prior's."""
        config, name = self.config, self.config.data if isinstance(self.config.data, str) else None
        if name in ("openings", BUILT_IN):
            if self.vocab == vocabulary_of(BUILT_IN):
                return
        elif name in (*NAMED_SETS, *BUILT_IN_DATA):
            return
        meanings = {
            "empty_prompts": "prompts are empty, unlike the rest",
            "long_prompts": f"prompts show only their {config.keep} max_prompt_length={config.max_prompt_length} words",
            "long_references": f"references are longer than max_length={config.max_length}, and scored whole",
            "unknown_prompt_words": "prompt words are not in the vocabulary, and show as <unk>",
            "left_out": "headings and sentences no longer than an opening give no example",
        }
        report = self.data_report
        notes = [f"{report[key]:,} {meaning}" for key, meaning in meanings.items() if report[key]]
        if config.chat is None and self.vocab.has_chat_template and not self.rules.chat:
            notes.append("prompts of text are read without the model's chat template, unless you set chat=true")
        if notes:
            warnings.warn(f"In {self.examples.origin}: {'; '.join(notes)}.", stacklevel=2)

    def _spaces(self) -> tuple[spaces.Space[Any], spaces.Space[Any]]:
        config, prompts = self.config, self._core.prompts
        texts = {"prefix": (config.max_length, self.vocab), "prompt": (config.max_prompt_length, prompts.vocab)}
        boxes: dict[str, spaces.Space[Any]] = {}
        for name, (width, vocab) in texts.items():
            boxes[name] = spaces.Box(0, vocab.pad_id, (width,), np.int32)
            boxes[f"{name}_length"] = spaces.Box(0, width, (1,), np.int32)
        if prompts.features is not None:
            largest = np.finfo(np.float32).max
            boxes["features"] = spaces.Box(-largest, largest, prompts.features.shape[1:], np.float32)
        return spaces.Dict(boxes), spaces.Discrete(len(self.vocab))

    def unknown_words(self, prompt: str) -> list[str]:
        """The words of a prompt that would show as `<unk>`."""
        return self._unknown_words(self._core.prompts.words_of(prompt))

    def _unknown_words(self, prompt: list[str]) -> list[str]:
        return list(itertools.compress(prompt, self._core.prompts.unknown(prompt)))

    def _gains(self, candidates: Any) -> Array:
        candidates, rows = np.asarray(candidates), len(self._core.steps)
        if candidates.dtype.kind not in "iu" or not candidates.ndim or candidates.shape[:-1] not in ((), (rows,)):
            raise InputError("candidates must be a list of actions, or such a list for each env.")
        return self._core.gains(np.broadcast_to(candidates.astype(np.int64), (rows, candidates.shape[-1])))

    def _transport_plan(self, row: int) -> TransportPlan:
        term = next((term for term in self.reward if isinstance(term, Transport)), None) or Transport()
        return term.plan_of(view_of(term, self._core.batch), range(len(self._core.steps))[row])

    def _record(self, paid: Array, shares: Array) -> None:
        rows = np.flatnonzero(self._core.moved)
        paid[:, rows, self._core.steps[rows] - 1] = shares[:-1, rows]

    def _drawn(self, paid: Array, row: int) -> str:
        core = self._core
        prompt, steps = core.batch.examples[core.batch.example[row]].prompt, core.steps[row]
        words = core.codec.pieces(row, core.prefix[row, :steps])
        return Frame.of(Episode(prompt, words, self.reward.keys, paid[:, row, :steps].copy()))


def text_env_of(env: Any) -> CoreView:
    """The textgym env within any wrappers, of Gymnasium or of Stable-Baselines3."""
    inner = env.get_attr("unwrapped", 0)[0] if hasattr(env, "env_method") else getattr(env, "unwrapped", None)
    if not isinstance(inner, CoreView):
        raise InputError(f"Expected a textgym env, as from gym.make, not {env!r:.60}.")
    return inner
