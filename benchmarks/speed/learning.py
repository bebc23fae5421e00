"""Each policy, objective and decoder."""

from functools import partial
from pathlib import Path

import texts
import torch
from envs import SCRATCH, settings_of
from joey import WORDS, Joey
from plain_lstm import ENV, Textbook, full_softmax_policy
from plain_seq2seq import Plain
from timing import Case, Done

import textgym
from textgym.agents import MaximumLikelihood, Trainer, load_policy
from textgym.agents.generation.completing import complete
from textgym.agents.generation.decoding import Decoding
from textgym.agents.training.building import trainer_parts
from textgym.agents.training.recipes import Recipe

TRANSLATION = "textgym/Translation-v0"
OTRL = {"likelihood": {"weight": 0.7}, "transport": {"weight": 0.1}, "self_critical": {"weight": 0.2}}
# The least that a plain version of each must do beyond likelihood training.
PLAIN_PARTS = {
    "scheduled_sampling": ["sampling"],
    "raml": ["candidates"],
    "mixer": ["reinforce"],
    "spg": ["sampling"],
    "erpo": ["sampling"],
    "transport": ["transport"],
    "seq2seq_ot": ["transport"],
}


def trainer(env, objectives, **keys):
    objectives = objectives if isinstance(objectives, dict) else {objectives: None}
    section = {"env": {"id": env, **settings_of(env)}} if env else {}
    return Trainer(*trainer_parts(Recipe(objectives=objectives, **section | {"lr": 1e-5, "kl": 0} | keys)))


def words_learned(*arguments, updates=10, **keys):
    agent = trainer(*arguments, **keys)
    agent.learn(3 * updates)  # oneDNN compiles a routine for each shape that it meets

    def run():
        made = agent.learn(updates).history[-updates:]  # their own times leave out any validation
        return Done(sum(each["words"] for each in made), sum(each["words"] / each["words_per_second"] for each in made))

    return run


def updates_made(*arguments, **keys):
    agent = trainer(*arguments, by_length=True, **keys).learn(2)
    return lambda: agent.learn(3) and 3


def translator():
    """Trained enough that its samples are as long as sentences."""
    if not (path := Path(SCRATCH.name, "translator")).exists():
        MaximumLikelihood(TRANSLATION, lr=0.003, precision="auto", by_length=True).learn(300).save(path)
    return str(path)


def plain_updates(parts):
    plain = Plain(trainer(TRANSLATION, "likelihood", policy=translator(), by_length=True).learn(2), parts)
    plain.updates = 2
    return lambda: sum(plain.update() for _ in range(3))


def joey():
    return Joey(trainer(TRANSLATION, "likelihood", by_length=True))


def translating(beam):
    agent = trainer(TRANSLATION, "likelihood", by_length=True)
    prompts = agent.task.collect(agent.policy, set(), 0, 0, 0).prompts
    rules = agent.policy.rules.model_copy(update={"max_length": WORDS})
    decoding = Decoding(beam=beam, length_penalty=1, min_length=WORDS)
    return lambda: len(complete(agent.policy, prompts, rules, decoding))


def generating(rows, words, **decoding):
    prior = load_policy("wikitext2")
    prior.follow(prior.rules.model_copy(update={"stop_words": (), "banned": ("<eos>",)}))
    return lambda: prior.generate(["The"] * rows, max_length=words, **decoding) and rows * words


def fluency(words, is_ours):
    hypotheses = texts.examples(max(2, 2000 // words), words, 1)[0]
    if is_ours:
        return lambda: len(textgym.score("fluency", hypotheses))
    plain, vocab = Textbook(), load_policy("wikitext2").vocab

    @torch.no_grad()
    def score():
        ids = torch.tensor([[vocab.eos_id, *vocab.ids_of(text.split()), vocab.eos_id] for text in hypotheses]).T
        return len(plain.logits(ids[:-1]).log_softmax(2).gather(2, ids[1:, :, None]).sum(0))

    return score


def cases():
    textbook = "the textbook loop", lambda: Textbook().update
    for title, keys in {
        "KL off": {},
        "KL off, `precision=auto`": {"precision": "auto"},
        "KL on": {"kl": 0.1},
        "KL on, `precision=auto`": {"kl": 0.1, "precision": "auto"},
    }.items():
        yield Case(f"`lstm`, `reinforce`, {title}", "word", partial(words_learned, ENV, "reinforce", **keys), *textbook)
    full = partial(words_learned, ENV, "reinforce", updates=2)
    yield Case(
        "`lstm`, `reinforce`, the same full softmax", "word", lambda: full(policy=full_softmax_policy()), *textbook
    )
    for name in ("self_critical", "ppo", "grpo", "q_learning"):
        yield Case(f"`lstm`, `{name}`", "word", partial(words_learned, ENV, name, updates=4), *textbook)
    summed = partial(words_learned, ENV, "reinforce", updates=2, policy={"name": "summed"})
    yield Case("`summed`, `reinforce`", "word", summed, *textbook)
    modelling = partial(words_learned, None, "likelihood", updates=2, text={"data": "wikitext2"}, policy="wikitext2")
    yield Case("`lstm`, running text", "word", modelling, "plain torch", lambda: Textbook().model_text)

    for precision in ("float32", "auto"):
        ours = partial(updates_made, TRANSLATION, precision=precision)
        title = f"`precision={precision}`"
        yield Case(
            f"`seq2seq`, `likelihood`, {title}", "update", partial(ours, "likelihood"), "JoeyNMT", lambda: joey().train
        )
        plain = partial(plain_updates, ["transport", "reinforce", "greedy"])
        yield Case(
            f"`seq2seq`, OTRL, {title}",
            "update",
            lambda ours=ours: ours(OTRL, policy=translator()),
            "plain torch",
            plain,
        )
    for name, parts in PLAIN_PARTS.items():
        ours = partial(
            updates_made,
            TRANSLATION,
            {name: None} | ({"likelihood": None} if "transport" in parts else {}),
            precision="auto",
        )
        plain = partial(plain_updates, parts)
        yield Case(
            f"`seq2seq`, `{name}`, `precision=auto`",
            "update",
            lambda ours=ours: ours(policy=translator()),
            "plain torch",
            plain,
        )
    for policy, env, objectives in (
        ({"name": "pointer"}, "DataToText", ["likelihood"]),
        ({"name": "pointer", "selector": True}, "DataToText", ["likelihood", "coverage", "selection"]),
        ({"name": "captioner"}, "ImageCaptioning", ["likelihood"]),
        ({"name": "extractor"}, "SentenceExtraction", ["reinforce"]),
    ):
        ours = partial(updates_made, f"textgym/{env}-v0", dict.fromkeys(objectives), policy=policy, precision="auto")
        yield Case(", ".join(f"`{each}`" for each in (policy["name"], *objectives, f"{env}-v0")), "update", ours)

    for beam in (1, 5):
        theirs = partial(lambda beam: partial(joey().search, beam), beam)
        yield Case(f"`seq2seq`, `beam={beam}`, {WORDS} words", "text", partial(translating, beam), "JoeyNMT", theirs)
    jobs = [(64, 10, {}), (1, 100, {}), (2, 1000, {}), (16, 20, {"beam": 5})]
    for rows, words, decoding in jobs + [
        (64, 10, each) for each in ({"temperature": 0}, {"top_k": 40}, {"top_p": 0.9})
    ]:
        title = "".join(f"`{key}={value}`" for key, value in decoding.items()) or "sampling"
        theirs = partial(lambda *size, **keys: partial(Textbook().generate, *size, **keys), rows, words, **decoding)
        ours = partial(generating, rows, words, **decoding)
        yield Case(f"`lstm`, {title}, {rows} x {words:,} words", "word", ours, "plain torch", theirs)
    for words in (10, 100, 1000):
        ours, theirs = (partial(fluency, words, is_ours) for is_ours in (True, False))
        yield Case(f"`fluency`, `score`, {words:,} words", "text", ours, "plain torch", theirs)
