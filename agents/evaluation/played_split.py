"""Measure a policy on a split of an env."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import torch

from textgym.agents.evaluation.kl import episode_kl
from textgym.agents.evaluation.statistics import Metrics, describe
from textgym.agents.generation.completing import complete
from textgym.agents.generation.decoding import Decoding
from textgym.agents.generation.episodes import Episodes, check_fit, replayed, reset
from textgym.agents.policies import Policy
from textgym.compiled import Array
from textgym.data.corpus import load_corpus
from textgym.envs import EnvConfig, TextVectorEnv
from textgym.errors import InputError
from textgym.rewards import Validity, score
from textgym.rewards.reports import FAMILIES, REPORTED_WITH, Outputs
from textgym.storage.saved_policies import BUILT_IN, vocabulary_of
from textgym.text.conversations import as_written
from textgym.text.lexicon import Lexicon
from textgym.text.pieces import PieceVocabulary
from textgym.text.ragged import Ragged
from textgym.text.vocabulary import with_no_match
from textgym.text.writing import Spelling

EPISODES_WITHOUT_REFERENCES = 5000
_ROWS_AT_ONCE = 250


def evaluate_policy(
    policy: Policy,
    config: EnvConfig,
    *,
    prior: Policy | None = None,
    episodes: int | None = None,
    seed: int = 0,
    **decoding: Any,
) -> Metrics:
    """Statistics of episodes on the config's split, and the corpus scores against any references.

    By default each example with references is played once, or there are 5,000 episodes. Keywords are `Decoding`'s.
    The env's bans hold beside the policy's own, and no policy is changed.
    """
    played = PlayedSplit(policy, config, Decoding(**decoding), episodes, seed)
    return played.statistics(prior) | played.corpus_scores()


class PlayedSplit:
    """A policy's episodes on a split."""

    @torch.no_grad()
    def __init__(
        self, policy: Policy, config: EnvConfig, decoding: Decoding, episodes: int | None = None, seed: int = 0
    ) -> None:
        if episodes is not None and episodes < 1:
            raise InputError(f"episodes must be at least 1, not {episodes}.")
        if decoding.max_length:
            raise InputError("In an env, max_length is the env's setting, not one of decoding.")
        self.policy, self.decoding = policy, decoding
        rows = _ROWS_AT_ONCE // (2 if decoding.beam else 1) // policy.cost_factor
        self.envs = envs = TextVectorEnv(config, rows, "Disabled")
        check_fit(policy, envs)
        examples = envs.examples
        usual = len(examples) if examples.have_references else EPISODES_WITHOUT_REFERENCES // policy.cost_factor
        episodes = episodes or usual
        indices = np.resize(np.random.default_rng(0).permutation(len(examples)), episodes)
        self.indices = indices[np.argsort(examples.prompts.lengths[indices], kind="stable")]  # for less padding
        rules, generator = policy.with_own_bans(config.rules()), torch.Generator(policy.device).manual_seed(seed)
        self.batches: list[Episodes] = []
        self._words: list[tuple[Lexicon, Ragged]] = []
        for chosen in np.split(self.indices, range(envs.num_envs, episodes, envs.num_envs)):
            if len(chosen) < envs.num_envs:
                envs = TextVectorEnv(config, len(chosen), "Disabled")
            prompts = reset(envs, chosen, policy.device)
            completions = complete(policy, prompts, rules, decoding, generator)
            self.batches.append(replayed(envs, prompts, completions, policy.constraint(prompts, rules)))
            self._words.append((envs.examples.lexicon, envs.words_said()))

    @torch.no_grad()
    def statistics(self, prior: Policy | None = None) -> Metrics:
        """With a prior and plain sampling, the KL too."""
        metrics = {"episodes": len(self.indices), **describe(self.batches, self.policy.vocab)}
        if prior is not None and self.decoding == Decoding():
            kls = [
                episode_kl(self.policy, prior, each.prompts, each.completions, each.constraint) for each in self.batches
            ]
            metrics["kl"] = torch.cat(kls).mean().item()
        return metrics | self._invalid_share()

    def outputs(self) -> list[dict[str, Any]]:
        """Each episode's prompt, text and any references, in the order of the split."""
        texts = [text for episodes in self.batches for text in episodes.texts]
        rows = np.argsort(self.indices, kind="stable")
        examples = (self.envs.examples[self.indices[row]] for row in rows)
        return [
            {"text": texts[row], "prompt": as_written(prompt), "references": references}
            for row, (prompt, references) in zip(rows, examples, strict=True)
        ]

    def corpus_score(self, name: str) -> float:
        return float(self.corpus_scores(REPORTED_WITH[name][:1])[name])

    def corpus_scores(self, families: Iterable[str] = FAMILIES) -> Metrics:
        return self._outputs.report(families) if self.envs.examples.have_references else {}

    def by_example(self, name: str) -> Array:
        """Each episode's part in a score, from which `corpus_value` gives that of any resample: (N, statistics)."""
        if name == "reward":
            return torch.cat([episodes.rewards.sum(1, keepdim=True) for episodes in self.batches]).numpy(force=True)
        if not self.envs.examples.have_references:
            raise InputError(f"{name} needs references, and {self.envs.examples.origin} has none.")
        return self._outputs.example_statistics(name)

    @cached_property
    def _outputs(self) -> Outputs:
        """Raw text is reported against the references as they were written."""
        config, examples, corpus = self.envs.config, self.envs.examples, load_corpus(self.envs.config)
        lexicon, vocab = examples.lexicon, corpus.word_vocab
        if isinstance(self.envs.vocab, PieceVocabulary):
            hypotheses = [text for episodes in self.batches for text in episodes.texts]
        else:
            hypotheses = self._written(with_no_match(lexicon.scored_spelling))
        is_raw = vocab.readable and not lexicon.tokenized and not config.aligned
        if is_raw and (originals := corpus.original_references(config.split)):
            references = [originals[index] for index in self.indices]
        else:
            writer = lexicon.writer_of(lexicon.scored_spelling)
            references = [examples.written_by(writer, index).references for index in self.indices]
        return Outputs(hypotheses, references, lexicon.tokenized, config.language, vocab.lowercase)

    def _written(self, spelling: Spelling) -> list[str]:
        return [text for lexicon, words in self._words for text in lexicon.writer_of(spelling).write_all(words)]

    def _invalid_share(self) -> Metrics:
        """By the reward's own dictionary, or by the built-in one; other vocabularies might need Enchant."""
        term = next((term for term in self.envs.reward if isinstance(term, Validity)), None)
        if term is None and self.envs.vocab != vocabulary_of(BUILT_IN):
            return {}
        counts = Counter(" ".join(self._written(self.envs.examples.lexicon.scheme.as_words)).split())
        invalid = score(Validity(invalid=1, words=term.words if term else None), counts, tokenized=True)
        return {"invalid": float(np.dot(invalid, [*counts.values()]) / max(counts.total(), 1))}
