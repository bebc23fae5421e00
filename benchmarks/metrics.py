"""Reference rewards beside the standard tools. Needs multi30k and wikitext2, and `pip install '.[benchmarks]'`."""

import random
import sys
import warnings
from types import SimpleNamespace

import bleuscore
import gymnasium as gym
import numpy as np
import ot
import rouge_score_rs
from pycocoevalcap.cider.cider_scorer import CiderScorer, cook_refs, cook_test
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU, CHRF
from timing import print_header, print_row, seconds_each

import textgym

ENVS, STEPS, PEER_PREFIXES = 256, 400, 1500
KEPT = 0.7  # of a reference's words in the text that is scored; the rest are other words of the corpus


def garbled(words, pool):
    return [word if random.random() < KEPT else random.choice(pool) for word in words]


def make_envs(corpus, reward, **settings):
    own_words = {"data": "multi30k", "vocabulary": None} if corpus == "Multi30k" else {}
    settings = {**own_words, "max_length": 60, "stop_words": [], **settings}
    return gym.make_vec("textgym/Continuation-v0", ENVS, reward={"name": reward, "pay": "dense"}, **settings)


def five_references(corpus):
    """Each example's own reference and four garbled copies of it."""
    examples = list(make_envs(corpus, "long").examples)[:29_000]
    pool = " ".join(example.references[0] for example in examples[:2000]).split()
    copies = ([" ".join(garbled(example.references[0].split(), pool)) for _ in range(4)] for example in examples)
    records = [
        {"prompt": "", "references": each.references + more} for each, more in zip(examples, copies, strict=True)
    ]
    return {"data": records, "tokenized": True}


def rehearse(envs):
    """Actions that say garbled references, and a sample of the (prefix, references) that they make."""
    examples, vocab, scripts = envs.examples, envs.vocab, [[] for _ in range(ENVS)]
    pool = " ".join(examples[index].references[0] for index in range(2000)).split()
    actions, prefixes, starting = np.zeros((STEPS, ENVS), np.int64), [], np.ones(ENVS, bool)
    envs.reset(seed=0)
    for step in range(STEPS):
        for row in np.flatnonzero(starting):
            references = examples[envs.example_indices[row]].references
            words = garbled(references[0].split(), pool)[:59]
            prefixes += [(" ".join(words[: count + 1]), references) for count in range(len(words))]
            scripts[row] = [*vocab.ids_of(words), vocab.eos_id, 0]  # the last is spent on the autoreset
        actions[step] = [script.pop(0) for script in scripts]
        envs.step(actions[step])
        starting = np.array([not script for script in scripts])
    return actions, random.sample(prefixes, PEER_PREFIXES)


def frozen_cider(examples):
    """pycocoevalcap, with its frequencies counted beforehand."""
    scorer = CiderScorer()
    for example in examples:
        scorer += ("", example.references)
    scorer.compute_doc_freq()

    def score(text, references):
        scorer.ctest, scorer.crefs = [cook_test(text)], [cook_refs(references)]
        return scorer.compute_cider()

    return score


def peer_of(reward, envs, prefixes):
    """The peer's name, its function, and that function's arguments for each prefix."""
    if reward == "transport":
        planner = gym.make("textgym/Continuation-v0", **envs.config.model_dump(exclude={"description"}))
        return "POT `emd2`, costs given", ot.emd2, [transport_problem(planner, *pair) for pair in prefixes]
    if reward == "cider":
        return "pycocoevalcap", frozen_cider(envs.examples), prefixes
    if reward == "rougeL":
        scorer = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=str.split))
        return "rouge-score", scorer.score, [(references[0], text) for text, references in prefixes]
    metric = BLEU(tokenize="none", effective_order=True) if reward == "bleu" else CHRF()
    return "sacrebleu", metric.sentence_score, prefixes


def transport_problem(env, text, references):
    env.reset(options={"prompt": "", "references": references})
    for word in env.unwrapped.vocab.ids_of(text.split()):
        env.step(word)
    costs = env.unwrapped.transport_plan().costs.astype(float)
    return *(np.full(size, 1 / size) for size in costs.shape), costs


def time_steps(corpus, reward):
    envs = make_envs(corpus, reward, **(five_references(corpus) if reward == "cider" else {}))
    actions, prefixes = rehearse(envs)
    name, peer, arguments = peer_of(reward, envs, prefixes)

    envs.reset(seed=0)
    steps = sum(envs.step(row)[4]["_rewards"].sum() for row in actions)  # a reset costs time, but is no step

    def ours():
        envs.reset(seed=0)
        for row in actions:
            envs.step(row)
        return steps

    print_row(f"`{reward}`, {corpus}", name, *seconds_each(ours, lambda: len([peer(*each) for each in arguments])))


def time_texts(title, references):
    pool = " ".join(group[0] for group in references[:2000]).split()
    texts, firsts = (
        [" ".join(garbled(group[0].split(), pool)) for group in references],
        [group[0] for group in references],
    )
    rouge = rouge_score_rs.RougeScorer(["rougeL"])
    rivals = {
        "bleu": ("bleuscore", references, lambda: bleuscore.compute(references, texts, smooth=True)),
        "rougeL": ("rouge-score-rs", [[first] for first in firsts], lambda: rouge.score_batch(firsts, texts)),
    }
    for reward, (name, groups, peer) in rivals.items():
        times = seconds_each(
            lambda reward=reward, groups=groups: len(textgym.score(reward, texts, groups)),
            lambda peer=peer: (peer(), len(texts))[1],
            rounds=9,
        )
        print_row(f"`{reward}`, {title}", name, *times)


def time_one_pair(references):
    pairs = [(group[0].replace(" a ", " the "), group) for group in references[:2000]]
    for reward, metric in (("bleu", BLEU(tokenize="none", effective_order=True)), ("chrf", CHRF())):
        times = seconds_each(
            lambda reward=reward: len([textgym.score(reward, [text], [group]) for text, group in pairs]),
            lambda metric=metric: len([metric.sentence_score(text, group) for text, group in pairs]),
        )
        print_row(f"`{reward}`, one pair a call", "sacrebleu", *times)


def main():
    """Arguments narrow the first table to those rewards."""
    random.seed(0)
    warnings.filterwarnings("ignore", "In the data")
    print_header("µs a step")
    for reward in sys.argv[1:] or ("bleu", "rougeL", "cider", "chrf", "transport"):
        for corpus in ("Multi30k", "WikiText-2"):
            time_steps(corpus, reward)
    print()
    print_header("µs a pair")
    captions, sentences = (
        [each.references for each in make_envs(name, "long").examples] for name in ("Multi30k", "WikiText-2")
    )
    time_texts("10,000 Multi30k pairs", captions[:10_000])
    time_texts("10,000 WikiText-2 pairs", sentences[:10_000])
    words = " ".join(group[0] for group in sentences).split()
    time_texts("200 pairs of 1,000 words", [[" ".join(words[at : at + 1000])] for at in range(0, 200_000, 1000)])
    time_one_pair(captions)


if __name__ == "__main__":
    main()
