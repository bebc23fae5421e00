"""Measure a policy on a split of an env."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import torch

from textgym.agents.decoding import Decoding, chooser, completer
from textgym.agents.policies.base import Policy
from textgym.agents.rollouts import Episodes, begin_episodes, play, replay
from textgym.agents.statistics import describe
from textgym.agents.task import Metrics
from textgym.compiled import Array
from textgym.data.corpus import load_corpus
from textgym.data.saved_policies import BUILT_IN, vocabulary_of
from textgym.envs import EnvConfig, TextVectorEnv
from textgym.envs.view import CoreView
from textgym.errors import InputError
from textgym.rewards import Validity, report, score
from textgym.rewards.reports import FAMILIES, REPORTED_WITH, example_statistics
from textgym.text.interning import intern
from textgym.text.pieces import PieceVocabulary
from textgym.text.vocabulary import UNK
from textgym.text.writing import Writer

EPISODES_WITHOUT_REFERENCES = 5000
_ROWS_AT_ONCE = 250
_MATCHES_NOTHING = "ǂǂǂǂǂ"  # a generated <unk>, as letters that no reference has
_ON_TOKENS = ("coco", "cider", "meteor")

Texts = tuple[list[str], list[list[str]]]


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
        self._said: list[str] = []
        for chosen in np.split(self.indices, range(envs.num_envs, episodes, envs.num_envs)):
            if len(chosen) < envs.num_envs:
                envs = TextVectorEnv(config, len(chosen), "Disabled")
            self.batches.append(episodes_of(envs, chosen))
            self._said += _words_said(envs)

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
        """Raw text is reported against the references as they were written; COCO's metrics always take tokens."""
        if not self.envs.examples.have_references:
            return {}
        vocab, (texts, tokens) = load_corpus(self.envs.config).word_vocab, self._reported
        on_tokens = [family for family in families if family in _ON_TOKENS]
        scores = report(*texts, [each for each in families if each not in on_tokens], tokenized=not vocab.readable)
        if vocab.lowercase:  # both sides were lower-cased before sacrebleu saw them
            scores |= {
                key: text.replace("case:mixed", "case:lc") for key, text in scores.items() if isinstance(text, str)
            }
        return scores | report(*tokens, on_tokens)

    def by_example(self, name: str) -> Array:
        """Each episode's part in a score, from which `corpus_value` gives that of any resample: (N, statistics)."""
        if name == "reward":
            return torch.cat([episodes.rewards.sum(1, keepdim=True) for episodes in self.batches]).numpy(force=True)
        if not self.envs.examples.have_references:
            raise InputError(f"{name} needs references, and {self.envs.examples.origin} has none.")
        tokenized = not load_corpus(self.envs.config).word_vocab.readable
        return example_statistics(name, *self._reported[name in _ON_TOKENS], tokenized=tokenized)

    @cached_property
    def _reported(self) -> tuple[Texts, Texts]:
        """For most metrics, and for those that take tokens."""
        config, tokens = self.envs.config, self._written(readable=False)
        texts = self._as_users_wrote() if load_corpus(config).word_vocab.readable else tokens
        return texts, _without_punctuation(tokens) if config.has_images else tokens

    def _written(self, readable: bool) -> Texts:
        examples, said = self.envs.examples, intern(self._said)
        write, write_said = (Writer(words, readable).write_one for words in (examples.lexicon.words, said.words()))
        spans = (range(examples.groups[index], examples.groups[index + 1]) for index in self.indices)
        references = [[write(examples.references[each]) for each in span] for span in spans]
        return [write_said(said.texts[row]) for row in range(len(said.texts))], references

    def _as_users_wrote(self) -> Texts:
        corpus, (hypotheses, references) = load_corpus(self.envs.config), self._written(readable=True)
        cased = str.lower if corpus.word_vocab.lowercase else str
        if isinstance(self.envs.vocab, PieceVocabulary):
            hypotheses = [cased(text) for episodes in self.batches for text in episodes.texts]
        if not self.envs.config.aligned and (originals := corpus.original_references(self.envs.config.split)):
            references = [list(map(cased, originals[index])) for index in self.indices]
        return hypotheses, references

    def _invalid_share(self) -> Metrics:
        """By the reward's own dictionary, or by the built-in one; other vocabularies might need Enchant."""
        term = next((term for term in self.envs.reward if isinstance(term, Validity)), None)
        if term is None and self.envs.vocab != vocabulary_of(BUILT_IN):
            return {}
        counts = Counter(" ".join(self._said).replace(_MATCHES_NOTHING, UNK).split())
        invalid = np.dot(score(Validity(invalid=1, words=term.words if term else None), counts), [*counts.values()])
        return {"invalid": float(invalid / max(counts.total(), 1))}


def _words_said(envs: TextVectorEnv) -> list[str]:
    """Each row's words, between spaces."""
    lexicon, said = envs.examples.lexicon, envs.words_said()
    rows = (said[row].tolist() for row in range(len(said)))
    return [" ".join([_MATCHES_NOTHING if at == lexicon.unk_id else lexicon.words[at] for at in row]) for row in rows]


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


def _without_punctuation(texts: Texts) -> Texts:
    """As the COCO tool scores captions."""

    def bare(text: str) -> str:
        return " ".join(word for word in text.split() if any(map(str.isalnum, word))) or text

    hypotheses, references = texts
    return list(map(bare, hypotheses)), [list(map(bare, group)) for group in references]
