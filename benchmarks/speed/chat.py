"""A chat model's training beside TRL's GRPOTrainer, and what a constraint adds to its rollouts."""

import contextlib
import io
import time
from functools import partial

import torch
from envs import SCRATCH
from timing import Case, Done

from textgym.agents import GRPO, load_policy
from textgym.agents.policies.layers.linear import has_bfloat16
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
    from datasets import Dataset
    from transformers import TrainerCallback
    from trl import GRPOConfig, GRPOTrainer

    marks, tokens = [], []

    def reward(completion_ids, **columns):
        tokens.append(sum(map(len, completion_ids)))
        return used(**columns)

    class Clock(TrainerCallback):
        def on_step_begin(self, *arguments, **keywords):
            marks.append(time.perf_counter())

        on_step_end = on_step_begin

    sizes = {"per_device_train_batch_size": BATCHES[length], "num_generations": GROUP, "max_completion_length": length}
    lean = {"gradient_checkpointing": False, "disable_dropout": True, "save_strategy": "no", "report_to": "none"}
    hardware = {"bf16": precision == "bfloat16", "use_cpu": not torch.cuda.is_available()}
    config = GRPOConfig(
        SCRATCH.name, beta=0, learning_rate=LR, max_steps=1, disable_tqdm=True, **sizes, **lean, **hardware
    )
    trainer = GRPOTrainer(MODEL, reward, config, Dataset.from_list(rows()), callbacks=[Clock()])

    def step():
        with contextlib.redirect_stdout(io.StringIO()):
            trainer.train()
        return Done(tokens[-1], marks[-1] - marks[-2])

    return step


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
    for length in BATCHES:
        for precision in ("float32", "bfloat16")[: 1 + has_bfloat16(torch.device("cpu"))]:
            work = f"SmolLM2, GRPO, {length} new tokens, `precision={precision}`"
            sides = partial(ours, length, precision), "TRL's GRPO", partial(theirs, length, precision)
            yield Case(work, "token", *sides, apart=True)
    for kind in CONSTRAINTS:
        masks, whole = (partial(rollout, kind, only_masks) for only_masks in (True, False))
        yield Case(f"SmolLM2, the masks of a `{kind}`, by a yardstick", "rollout", masks, "the whole rollout", whole)
