"""Measure a policy on a split of an env."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import torch

from textgym.agents.evaluation.statistics import describe
from textgym.agents.generation.decoding import Decoding, chooser, completer
from textgym.agents.generation.episodes import Episodes, begin_episodes, play, replay
from textgym.agents.policies.base import Policy
from textgym.agents.training.task import Metrics
from textgym.compiled import Array
from textgym.data.corpus import load_corpus
from textgym.envs import EnvConfig, TextVectorEnv
from textgym.envs.view import CoreView
from textgym.errors import InputError
from textgym.rewards import Validity, score
from textgym.rewards.reports import FAMILIES, REPORTED_WITH, Outputs
from textgym.storage.saved_policies import BUILT_IN, vocabulary_of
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
    """
    played = PlayedSplit(policy, config, Decoding(**decoding), episodes, seed)
    return played.statistics(prior) | played.corpus_scores()


def check_fit(policy: Policy, envs: CoreView) -> None:
    if policy.vocab != envs.vocab:
        raise InputError(
            f"The policy has {policy.vocab} and the env {envs.vocab}. "
            "Make the env with vocabulary= set to the policy's run folder."
        )
    if policy.sees_images != envs.config.has_images:
        reads, shows = ("images", "text") if policy.sees_images else ("text", "images")
        raise InputError(f"The policy reads {reads}, and the env shows {shows}.")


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
        rows = _ROWS_AT_ONCE // (2 if decoding.beam else 1) // policy.bulk
        self.envs = envs = TextVectorEnv(config, rows, "Disabled")
        check_fit(policy, envs)
        examples = envs.examples
        episodes = episodes or (
            len(examples) if examples.have_references else EPISODES_WITHOUT_REFERENCES // policy.bulk
        )
        indices = np.resize(np.random.default_rng(0).permutation(len(examples)), episodes)
        self.indices = indices[np.argsort(examples.prompts.lengths[indices], kind="stable")]  # for less padding
        if decoding.beam and policy.rules != config.rules():
            policy.follow(config.rules())
        episodes_of = _player(policy, decoding, torch.Generator(policy.device).manual_seed(seed))
        self.batches: list[Episodes] = []
        self._said: list[tuple[Lexicon, Ragged]] = []
        for chosen in np.split(self.indices, range(envs.num_envs, episodes, envs.num_envs)):
            if len(chosen) < envs.num_envs:
                envs = TextVectorEnv(config, len(chosen), "Disabled")
            self.batches.append(episodes_of(envs, chosen))
            self._said.append((envs.examples.lexicon, envs.words_said()))

    @torch.no_grad()
    def statistics(self, prior: Policy | None = None) -> Metrics:
        """With a prior and plain sampling, the KL too."""
        metrics = {"episodes": len(self.indices), **describe(self.batches, self.policy.vocab)}
        if prior is not None and self.decoding == Decoding():
            said = [(episodes.prompts, episodes.completions) for episodes in self.batches]
            log_ratio = sum((self.policy.log_probs(*each) - prior.log_probs(*each)).sum().item() for each in said)
            metrics["kl"] = log_ratio / len(self.indices)
        return metrics | self._invalid_share()

    def outputs(self) -> list[dict[str, Any]]:
        """Each episode's prompt, text and any references, in the order of the split."""
        texts = [text for episodes in self.batches for text in episodes.texts]
        rows = np.argsort(self.indices, kind="stable")
        return [{"text": texts[row], **self.envs.examples[self.indices[row]]._asdict()} for row in rows]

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
        return [text for lexicon, said in self._said for text in lexicon.writer_of(spelling).write_all(said)]

    def _invalid_share(self) -> Metrics:
        """By the reward's own dictionary, or by the built-in one; other vocabularies might need Enchant."""
        term = next((term for term in self.envs.reward if isinstance(term, Validity)), None)
        if term is None and self.envs.vocab != vocabulary_of(BUILT_IN):
            return {}
        counts = Counter(" ".join(self._written(self.envs.examples.lexicon.scheme.as_words)).split())
        invalid = score(Validity(invalid=1, words=term.words if term else None), counts, tokenized=True)
        return {"invalid": float(np.dot(invalid, [*counts.values()]) / max(counts.total(), 1))}


def _player(
    policy: Policy, decoding: Decoding, generator: torch.Generator
) -> Callable[[TextVectorEnv, Array], Episodes]:
    """From envs and an example for each, to their episodes."""
    if not decoding.beam:
        stepper = policy.stepper()
        return lambda envs, examples: play(envs, stepper, examples, chooser(stepper, decoding, generator))
    search = completer(policy, decoding, generator)

    def searched(envs: TextVectorEnv, examples: Array) -> Episodes:
        prompts = begin_episodes(envs, examples, policy.device)
        return replay(envs, prompts, search(prompts))

    return searched
