"""Leave-one-out training of distilgpt2, beside TRL's RLOO: `python benchmarks/transformer.py [PRECISION]...`.

Each runs in a process of its own, so that its peak memory is its own.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time

import gymnasium as gym
import numpy as np

MODEL, ID = "distilbert/distilgpt2", "textgym:textgym/PositiveSentence-v0"
BATCH, GROUP, LENGTH, KL, LR, UPDATES = 32, 4, 24, 0.05, 1e-5, 5


def ours(precision):
    """When each update ended, and how many tokens it generated."""
    from textgym.agents import Reinforce

    task = {"max_length": LENGTH, "stop_words": [], "batch_size": BATCH, "samples_per_prompt": GROUP}
    agent = Reinforce(ID, f"hf:{MODEL}", baseline="leave_one_out", kl=KL, lr=LR, clip=1, precision=precision, **task)
    marks = []
    agent.learn(UPDATES, lambda metrics: marks.append((time.perf_counter(), metrics["words"])))
    return marks


def theirs(precision):
    from datasets import Dataset
    from transformers import TrainerCallback
    from trl import RLOOConfig, RLOOTrainer

    from textgym.integrations import trl_reward

    ends, tokens, sentiment = [], [], trl_reward("sentiment")

    def reward(completion_ids, **columns):
        tokens.append(sum(map(len, completion_ids)))
        return sentiment(**columns)

    class Clock(TrainerCallback):
        def on_step_end(self, *arguments, **keywords):
            ends.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as folder:
        config = RLOOConfig(
            folder,
            per_device_train_batch_size=BATCH,
            num_generations=GROUP,
            max_completion_length=LENGTH,
            beta=KL,
            learning_rate=LR,
            max_steps=UPDATES,
            bf16=precision == "bfloat16",
            gradient_checkpointing=False,
            disable_dropout=True,
            use_cpu=True,
            save_strategy="no",
            report_to="none",
        )
        prompts = Dataset.from_dict({"prompt": [example.prompt for example in gym.make(ID).unwrapped.examples]})
        RLOOTrainer(MODEL, reward, config, prompts, callbacks=[Clock()]).train()
    return list(zip(ends, tokens, strict=True))


def measured(side, precision):
    output = subprocess.run([sys.executable, __file__, side, precision], capture_output=True, text=True, check=True)
    return json.loads(output.stdout.splitlines()[-1])


def main(*arguments):
    if arguments and arguments[0] in ("ours", "theirs"):
        ends, tokens = np.array(globals()[arguments[0]](arguments[1])).T
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(json.dumps([np.median(tokens[1:] / np.diff(ends)), peak]))  # the first update warms caches
        return
    print("| precision | textgym, tokens/s | TRL, tokens/s | ratio | textgym, GB | TRL, GB |")
    print("| --- |" + " ---: |" * 5)
    for precision in arguments or ("float32", "bfloat16"):
        (speed, memory), (peer_speed, peer_memory) = measured("ours", precision), measured("theirs", precision)
        speeds = f"{speed:.0f} | {peer_speed:.0f} | {speed / peer_speed:.1f}x"
        print(f"| {precision} | {speeds} | {memory:.1f} | {peer_memory:.1f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
