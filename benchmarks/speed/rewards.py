"""Each reward, paid at every word and from text, on short and long texts with few and many references."""

import random
from functools import partial
from itertools import product, zip_longest

import gymnasium as gym
import numpy as np
import ot
import peers
import sacrebleu
import texts
from envs import A_TENTH, whole
from pycocoevalcap.cider.cider import Cider
from rouge_score.rouge_scorer import RougeScorer
from scipy.optimize import linear_sum_assignment
from timing import Case

import textgym
from textgym.data.word_vectors import reference_vectors, stored_vectors, vectors_file
from textgym.rewards import TERMS, Transport, report

LENGTHS = 10, 100, 1000
SLOW = {"meteor": 50, "transport": 20, "sentiment": 20, "chrf": 4, "cider": 4}  # so these get this much less work


def how_many(name, words, references, budget):
    return int(np.clip(budget // (words * references * SLOW.get(name, 1)), 2, 10_000))


def counted(count, function, *arguments):
    return lambda: (function(*arguments), count)[1]


def from_text(name, words, references, is_ours=True, count=None):
    hypotheses, groups = texts.examples(count or how_many(name, words, references, 300_000), words, references)
    if is_ours:
        return counted(len(groups), textgym.score, name, hypotheses, groups if TERMS[name].needs_references else None)
    if name == "cider":
        pairs = dict(enumerate(groups)), {index: [text] for index, text in enumerate(hypotheses)}
        return counted(len(groups), Cider().compute_score, *pairs)
    return counted(len(groups), peers.peer(name, groups), hypotheses, groups)


def dense(name, words, references, looping=False):
    rows = min(256, how_many(name, words * max(1, words // 100), references, 300_000))
    hypotheses, groups = texts.examples(rows, words, references)
    if looping:  # the worst for a matching, as each word displaces all before it
        hypotheses = [" ".join(["the"] * words)] * rows
    data = [{"prompt": "", "references": group} for group in groups]
    settings = {"data": data, "tokenized": True, "max_length": words, "stop_words": [], "autoreset_mode": "Disabled"}
    envs = gym.make_vec("textgym/SentenceCompletion-v0", rows, reward={"name": name, "pay": "dense"}, **settings)
    actions = np.stack([envs.vocab.ids_of(text.split()) for text in hypotheses], 1)

    def run():
        envs.reset(options={"examples": np.arange(rows)})
        for row in actions:
            envs.step(row)
        return actions.size

    return run


def prefixes_anew(name, words, references):
    """The peer on prefixes of evenly spread lengths. Only rouge-score-rs can take them as one batch."""
    hypotheses, groups = texts.examples(min(64, how_many(name, words, references, 3000)), words, references)
    prefixes = [" ".join(text.split()[: round(words * part / 8)]) for text in hypotheses for part in (1, 3, 5, 7)]
    score, groups = peers.peer(name, groups), [group for group in groups for _ in range(4)]
    if name.startswith("rouge"):
        return counted(len(groups), score, prefixes, groups)
    return lambda: len([score([text], [group]) for text, group in zip(prefixes, groups, strict=True)])


def pair_by_pair(name, is_ours):
    pairs = [([text], [group]) for text, group in zip(*texts.examples(1000, 15, 1), strict=True)]
    score = partial(textgym.score, name) if is_ours else peers.peer(name, ())
    return lambda: len([score(*pair) for pair in pairs])


def raw_sentences(name, is_ours):
    """With their capitals and punctuation, so that both sides must tokenise."""
    sentences = texts.sentences()[:10_001]
    hypotheses, groups = sentences[1:], [[each] for each in sentences[:-1]]
    return counted(len(groups), partial(textgym.score, name) if is_ours else peers.peer(name, ()), hypotheses, groups)


def corpus_score(family, is_ours):
    hypotheses, groups = texts.examples(2000, 20, 2)
    if is_ours:
        return counted(len(groups), report, hypotheses, groups, [family])
    if family == "rouge":
        kinds = ["rouge1", "rouge2", "rougeL", "rougeLsum"]
        scorers = [RougeScorer(kinds, use_stemmer=stemmed) for stemmed in (False, True)]
        return lambda: len(
            [[each.score_multi(*pair) for each in scorers] for pair in zip(groups[:200], hypotheses, strict=False)]
        )
    return counted(len(groups), getattr(sacrebleu, f"corpus_{family}"), hypotheses, list(zip_longest(*groups)))


def sentence_envs(data, form, rows=256):
    settings = {"data": data, "max_length": 60, "stop_words": []} | (
        {} if data == "wikitext2" else {"vocabulary": None}
    )
    return gym.make_vec("textgym/Continuation-v0", rows, reward={"name": "transport", "form": form}, **settings)


def garbled_reference(envs, row, chance):
    words, others = envs.examples[envs.example_indices[row]].references[0].split(), envs.examples.references.values
    ids = [word if chance.random() < texts.KEPT else chance.choice(others) for word in envs.vocab.ids_of(words[:59])]
    return [word if word < len(envs.vocab) else envs.vocab.unk_id for word in ids]


def transport_steps(data, form):
    """A corpus's own sentences in 256 envs. A reset costs time, but is no step."""
    envs, chance, scripts, actions = sentence_envs(data, form), random.Random(0), [[] for _ in range(256)], []
    envs.reset(seed=0)
    steps = 0
    for _ in range(200):
        for row, script in enumerate(scripts):
            if not script:
                script += [*garbled_reference(envs, row, chance), envs.vocab.eos_id, 0]
        actions.append(np.array([script.pop(0) for script in scripts]))
        steps += envs.step(actions[-1])[4]["_rewards"].sum()

    def run():
        envs.reset(seed=0)
        for row in actions:
            envs.step(row)
        return steps

    return run


def transport_solved(data, form, solver):
    envs, chance, problems = sentence_envs(data, form, 1), random.Random(0), []
    for seed in range(80):
        envs.reset(seed=seed)
        for word in garbled_reference(envs, 0, chance):
            envs.step([word])
            problems.append(envs.transport_plan(0).costs)
    if solver == "scipy":
        return lambda: len([linear_sum_assignment(costs) for costs in problems])
    problems = list(map(peers.transport_problem if form == "paper" else peers.matching_problem, problems))
    return lambda: len([ot.emd2(*problem) for problem in problems])


def transport_from_vectors(data, solver):
    """The same work as textgym's step: the new word's row of worths in float64, and then the optimum."""
    envs, chance, term, pairs = sentence_envs(data, "matching", 1), random.Random(0), Transport(), []
    vectors_of = stored_vectors(vectors_file(data)) if data == "wikitext2" else reference_vectors(envs.examples)
    for seed in range(80):
        envs.reset(seed=seed)
        for word in garbled_reference(envs, 0, chance):
            envs.step([word])
        plan = envs.transport_plan(0)
        tables = (vectors_of(words).astype(float) for words in (plan.words, plan.reference))
        pairs.append([table / (np.linalg.norm(table, axis=1, keepdims=True) + 1e-9) for table in tables])

    def solve(costs):
        return linear_sum_assignment(costs) if solver == "scipy" else ot.emd2(*peers.matching_problem(costs))

    def episode(hypothesis, reference):
        n, m = len(hypothesis), len(reference)
        nearness = np.exp(-term.decay / m * abs(np.arange(n)[:, None] - np.arange(m)))
        costs, similar = np.empty((n, m)), np.zeros((n + 1, m + 1))
        similar[0, 0] = 1
        for at, vector in enumerate(hypothesis):
            similar[at + 1, 1:] = row = np.maximum(reference @ vector, 0) ** term.power
            costs[at] = 1 - row * (1 - term.context + term.context * similar[at, :-1]) * nearness[at]
            solve(costs[: at + 1])
        return n

    return lambda: sum(episode(*pair) for pair in pairs)


def warm_up():
    """Load the kernels and the corpus once, before any process is forked."""
    for name in peers.NAMES:
        from_text(name, 10, 1, count=2)()
        dense(name, 2, 100)()


def cases():
    for name, peer in peers.NAMES.items():
        for words, references in product(LENGTHS, (1, 30) if TERMS[name].needs_references else (1,)):
            size = f"{words:,} words" + ", 30 references" * (references > 1)
            job = name, words, references
            yield Case(
                f"`{name}`, `score`, {size}", "text", partial(from_text, *job), peer, partial(from_text, *job, False)
            )
            if words * references < 30_000 or name not in ("meteor", "transport"):  # an episode would take minutes
                yield Case(f"`{name}`, dense, {size}", "step", partial(dense, *job), peer, partial(prefixes_anew, *job))
    for name in ("bleu", "rougeL", "chrf"):
        ours, theirs = (partial(pair_by_pair, name, is_ours) for is_ours in (True, False))
        yield Case(f"`{name}`, `score`, one text a call", "text", ours, peers.NAMES[name], theirs)
    for family, peer in {"bleu": "sacrebleu", "chrf": "sacrebleu", "rouge": "rouge-score"}.items():
        ours, theirs = (partial(corpus_score, family, is_ours) for is_ours in (True, False))
        yield Case(f"`{family}`, `report`, 2,000 texts", "text", ours, peer, theirs)
    for name in ("bleu", "rougeL"):
        ours, theirs = (partial(raw_sentences, name, is_ours) for is_ours in (True, False))
        yield Case(f"`{name}`, `score`, raw sentences", "text", ours, peers.NAMES[name], theirs)
    solvers = ("matching", "scipy"), ("matching", "POT"), ("paper", "POT")
    for data, (form, solver) in product(("multi30k", "wikitext2", "scitldr"), solvers):
        ours, theirs = partial(transport_steps, data, form), partial(transport_solved, data, form, solver)
        work = f"`transport`, `{form}`, dense, {data}'s sentences, by {solver}"
        yield Case(work, "step", ours, f"{solver}, costs given", theirs)
        if form == "matching":
            theirs = partial(transport_from_vectors, data, solver)
            yield Case(f"{work} and NumPy", "step", ours, f"{solver} and NumPy", theirs)
    for words, (text, looping) in product((100, 1000), {"text": False, "one word repeated": True}.items()):
        large, small = (partial(dense, "transport", count, 1, looping) for count in (words, words // 10))
        yield Case(f"`transport`, a dense step in {words:,} words of {text}", "", large, A_TENTH, small)
    for name in ("bleu", "cider"):
        large, small = (partial(whole, partial(from_text, name, 20, 2, count=count)) for count in (100_000, 10_000))
        yield Case(f"`{name}` of 100,000 texts by `score`", "", large, A_TENTH, small)
