"""One step of a TRL trainer, timed from within, with nothing on that textgym does not do."""

import contextlib
import io
import time

import torch
from envs import SCRATCH
from timing import Done


def trl_step(method, model, rows, reward, precision, *, batch, group, length, kl, lr):
    """`method` is `GRPO` or `RLOO`. The unit is a generated token."""
    import trl
    from datasets import Dataset
    from transformers import TrainerCallback

    marks, tokens = [], []

    def counted(completion_ids, **columns):
        tokens.append(sum(map(len, completion_ids)))
        return reward(**columns)

    class Clock(TrainerCallback):
        def on_step_begin(self, *arguments, **keywords):
            marks.append(time.perf_counter())

        on_step_end = on_step_begin

    sizes = {"per_device_train_batch_size": batch, "num_generations": group, "max_completion_length": length}
    lean = {"gradient_checkpointing": False, "disable_dropout": True, "save_strategy": "no", "report_to": "none"}
    hardware = {"bf16": precision == "bfloat16", "use_cpu": not torch.cuda.is_available()}
    config = getattr(trl, f"{method}Config")(
        SCRATCH.name, beta=kl, learning_rate=lr, max_steps=1, disable_tqdm=True, **sizes, **lean, **hardware
    )
    trainer = getattr(trl, f"{method}Trainer")(model, counted, config, Dataset.from_list(rows), callbacks=[Clock()])

    def step():
        with contextlib.redirect_stdout(io.StringIO()):
            trainer.train()
        return Done(tokens[-1], marks[-1] - marks[-2])

    return step
