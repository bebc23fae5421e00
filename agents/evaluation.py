"""Measure a policy on a split of an env."""

import numpy as np
import torch

from textgym.agents.decoding import Decoding, chooser
from textgym.agents.policies.base import Policy
from textgym.agents.rollouts import Episodes, play
from textgym.agents.statistics import describe, words_of
from textgym.agents.task import Metrics
from textgym.compiled import Array
from textgym.data.corpus import load_corpus
from textgym.data.saved_policies import BUILT_IN, vocabulary_of
from textgym.envs import EnvConfig, TextVectorEnv
from textgym.errors import InputError
from textgym.rewards import Validity, report, score
from textgym.text.ragged import Ragged
from textgym.text.writing import Writer

EPISODES_WITHOUT_REFERENCES = 5000
_ROWS_AT_ONCE = 250
_MATCHES_NOTHING = "ǂǂǂǂǂ"  # a generated <unk>, as letters that no reference has


@torch.no_grad()
def evaluate_policy(
    policy: Policy,
    config: EnvConfig,
    *,
    prior: Policy | None = None,
    episodes: int | None = None,
    temperature: float = 1.0,
    seed: int = 0,
    reported: bool = True,
) -> Metrics:
    """Statistics of episodes on the config's split: by default one for each example with references, or 5,000.

    With `reported`, also the corpus scores against any references.
    """
    if episodes is not None and episodes < 1:
        raise InputError(f"episodes must be at least 1, not {episodes}.")
    envs = TextVectorEnv(config, _ROWS_AT_ONCE, autoreset_mode="Disabled")
    examples = envs.examples
    episodes = episodes or (len(examples) if examples.have_references else EPISODES_WITHOUT_REFERENCES)
    indices = np.resize(np.random.default_rng(0).permutation(len(examples)), episodes)
    generator = torch.Generator(policy.device).manual_seed(seed)
    stepper = policy.stepper()
    choose, batches = chooser(stepper, Decoding(temperature=temperature), generator), []
    for chosen in np.split(indices, range(_ROWS_AT_ONCE, episodes, _ROWS_AT_ONCE)):
        if len(chosen) < envs.num_envs:
            envs = TextVectorEnv(config, len(chosen), autoreset_mode="Disabled")
        batches.append(play(envs, stepper, chosen, choose))
    metrics = {"episodes": episodes, **describe(batches, policy.vocab)}
    if prior is not None and temperature == 1:
        metrics["kl"] = sum(_log_ratio(policy, prior, batch) for batch in batches) / episodes
    words = words_of(batches, policy.vocab)
    metrics |= _invalid_share(envs, words)
    return metrics | _corpus_scores(envs, words, indices) if reported and examples.have_references else metrics


def _corpus_scores(envs: TextVectorEnv, words: Ragged, indices: Array) -> Metrics:
    """Raw text is reported against the references as they were written; COCO's metrics always take tokens."""
    vocab, examples = envs.vocab, envs.examples
    tokens = [*examples.lexicon.words]
    tokens[vocab.unk_id] = _MATCHES_NOTHING

    def written(writer: Writer) -> tuple[list[str], list[list[str]]]:
        spans = (range(examples.groups[index], examples.groups[index + 1]) for index in indices)
        references = [[writer.write_one(examples.references[each]) for each in span] for span in spans]
        return [writer.write_one(words[index]) for index in range(len(words))], references

    spaced = written(Writer(tokens, readable=False))
    if not vocab.readable:
        return report(*spaced, tokenized=True)
    hypotheses, references = written(Writer(tokens, readable=True))
    if originals := load_corpus(envs.config).original_references(envs.config.split):
        references = [[text.lower() if vocab.lowercase else text for text in originals[index]] for index in indices]
    return report(hypotheses, references, ("bleu", "chrf", "rouge")) | report(*spaced, ("coco", "cider", "meteor"))


def _log_ratio(policy: Policy, prior: Policy, episodes: Episodes) -> float:
    said = episodes.prompts, episodes.completions
    return (policy.log_probs(*said) - prior.log_probs(*said)).sum().item()


def _invalid_share(envs: TextVectorEnv, words: Ragged) -> Metrics:
    """By the reward's own dictionary, or by the built-in one; other vocabularies might need Enchant."""
    term = next((term for term in envs.reward if isinstance(term, Validity)), None)
    if term is None and envs.vocab != vocabulary_of(BUILT_IN):
        return {}
    ids, counts = np.unique(words.values, return_counts=True)
    is_invalid = Validity(invalid=1, words=term.words if term else None)
    invalid = np.dot(score(is_invalid, [envs.vocab.words[word] for word in ids]), counts)
    return {"invalid": float(invalid / max(counts.sum(), 1))}
