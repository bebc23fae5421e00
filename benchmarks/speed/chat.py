"""A chat model's training beside TRL's GRPOTrainer, and what a constraint adds to its rollouts."""

import time
from functools import partial

from timing import Case, Done
from trl_peer import trl_step

from textgym.agents import GRPO, load_policy
from textgym.agents.training.config import TrainingConfig
from textgym.data.generated import keyword_records

MODEL, GROUP, LR = "HuggingFaceTB/SmolLM2-135M-Instruct", 8, 1e-6
BATCHES = {32: 32, 256: 16}  # for each number of new tokens
STORY = {"type": "object", "properties": {"title": {"type": "string"}, "story": {"type": "string"}}}
CONSTRAINTS = {"regex": r"([A-Z][a-z]*( [a-z]+,?)+\. )+", "json_schema": STORY | {"required": ["title", "story"]}}


def rows():
    asked = "Write a long story with the words {}, {} and {}."
    return [
        {"prompt": [{"role": "user", "content": asked.format(*row["keywords"])}], "keywords": row["keywords"]}
        for row in keyword_records()["train"][:256]
    ]


def used(completions, keywords, **columns):
    return [sum(map(turns[0]["content"].count, words)) for turns, words in zip(completions, keywords, strict=True)]


def ours(length, precision):
    sizes = {"batch_size": BATCHES[length], "samples_per_prompt": GROUP, "max_length": length}
    settings = {"data": rows(), "reward": used, "kl": 0, "lr": LR, "clip": 1, "precision": precision}
    agent = GRPO("textgym/Prompted-v0", f"hf:{MODEL}", **sizes, **settings)
    return lambda: agent.learn(1).history[-1]["words"]


def theirs(length, precision):
    sizes = {"batch": BATCHES[length], "group": GROUP, "length": length}
    return trl_step("GRPO", MODEL, rows(), used, precision, **sizes, kl=0, lr=LR)


def rollout(kind, only_masks):
    """32 constrained rows of 64 tokens: all of the time, or that in which masks are made and applied."""
    from textgym.agents.policies import Distribution
    from textgym.agents.policies.constraints import InGrammar

    policy, prompts, spent = load_policy(f"hf:{MODEL}"), [row["prompt"] for row in rows()[:4]] * GROUP, []

    def timed(method):
        def run(*arguments):
            started = time.perf_counter()
            result = method(*arguments)
            spent.append(time.perf_counter() - started)
            return result

        return run

    def work():
        spent.clear()
        policy.generate(prompts, max_length=64, constraint={kind: CONSTRAINTS[kind]})
        return Done(1, sum(spent) if only_masks else None)

    if only_masks:
        InGrammar.allowed, InGrammar.step = timed(InGrammar.allowed), timed(InGrammar.step)
        Distribution.masked = timed(Distribution.masked)
    return work


def cases():
    precisions = ("float32", "bfloat16") if TrainingConfig(precision="auto").uses_bfloat16() else ("float32",)
    for length in BATCHES:
        for precision in precisions:
            work = f"SmolLM2, GRPO, {length} new tokens, `precision={precision}`"
            sides = partial(ours, length, precision), "TRL's GRPO", partial(theirs, length, precision)
            yield Case(work, "token", *sides, apart=True)
    for kind in CONSTRAINTS:
        masks, whole = (partial(rollout, kind, only_masks) for only_masks in (True, False))
        yield Case(f"SmolLM2, the masks of a `{kind}`, by a yardstick", "rollout", masks, "the whole rollout", whole)
