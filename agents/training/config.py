"""The settings that every way of training shares."""

from typing import Annotated, Any, Literal

import torch
from pydantic import BeforeValidator, Field

from textgym.agents.generation.decoding import Decoding
from textgym.agents.policies.layers.linear import has_bfloat16
from textgym.agents.training.schedules import Schedule
from textgym.errors import InputError
from textgym.settings import Settings


def _listed(names: Any) -> Any:
    return () if names in (None, "none") else names.split(",") if isinstance(names, str) else names


class TrainingConfig(Settings):
    """The keywords of an agent, and the top-level keys of a recipe."""

    seed: int = Field(0, ge=0, lt=1 << 63)
    batch_size: int = Field(64, ge=1, le=1 << 16)
    """Episodes, or streams of text, in an update."""
    samples_per_prompt: int | None = Field(None, ge=1)
    """By default 1, or 4 with the leave-one-out baseline."""
    micro_batch_size: int | None = Field(None, ge=1)
    """Score this many episodes at once, and sample 8 times as many. It saves memory, for one more forward pass."""
    gradient_checkpointing: bool = False
    """Keep only the inputs of a transformer's layers, and run each again in the backward pass."""
    temperature: float = Field(1.0, ge=1e-3)
    """That of the sampled episodes."""
    top_k: Annotated[int | None, BeforeValidator(lambda k: k or None)] = Field(None, ge=1)
    """Sample them from this many of the likeliest actions."""
    top_p: float | None = Field(None, gt=0, le=1)
    """Sample them from the likeliest actions that have this much probability."""
    lr: float = Field(3e-4, ge=0)
    """Adam's learning rate."""
    lr_schedule: Schedule = 1.0
    """Multiplies `lr` and `word_bias_lr`."""
    word_bias_lr: float | None = Field(None, ge=0)
    """That of each word's bias in the softmax, by default `lr`. A high one suits rewards for particular words."""
    head_lr: float = Field(3e-3, ge=0)
    """The learning rate of an objective's own weights, such as the value baseline's."""
    weight_decay: float = Field(0.0, ge=0)
    clip: float | None = Field(None, gt=0)
    """The largest norm of the policy's gradient."""
    kl: float = Field(0.1, ge=0)
    """What one nat of KL(policy || prior) costs; 0 turns the penalty off."""
    target_kl: float | None = Field(None, gt=0)
    """Steer that cost, from `kl`, until the KL of a completion is this."""
    entropy: float = Field(0.0, ge=0)
    """What one nat of entropy earns."""
    validate_every: int | None = Field(None, ge=1)
    """Updates between validations; the saved policy is then the best so far. With text, every epoch."""
    select_by: Literal["reward", "bleu", "chrf", "rouge1", "rouge2", "rougeL", "cider"] | None = None
    """The best policy has the highest of this on the whole valid split. Setting it validates every epoch."""
    patience: int | None = Field(None, ge=1)
    """Stop after this many validations with no new best. Setting it validates every epoch."""
    decoding: Decoding = Decoding()
    """How validation, samples and reports choose words."""
    by_length: bool = False
    """Put examples of like length in a batch, so that little of it is padding."""
    device: str = "auto"
    """`cpu`, `cuda` or `cuda:N`; `auto` takes CUDA where there is one."""
    precision: Literal["float32", "bfloat16", "auto"] = "float32"
    """`auto` takes bfloat16 where the hardware has it."""
    report_to: Annotated[tuple[Literal["tensorboard", "wandb", "mlflow"], ...], BeforeValidator(_listed)] = ()
    """Where to log each update, beside the run folder: one of these or a list."""

    def sampling(self) -> Decoding:
        return Decoding(temperature=self.temperature, top_k=self.top_k, top_p=self.top_p)

    def torch_device(self) -> torch.device:
        has_cuda = torch.cuda.is_available()
        if self.device == "auto":
            return torch.device("cuda", torch.cuda.current_device()) if has_cuda else torch.device("cpu")
        usable = ["cpu", *(["cuda"] * has_cuda), *(f"cuda:{gpu}" for gpu in range(torch.cuda.device_count()))]
        if self.device not in usable:
            raise InputError(f"device: this machine has no {self.device!r}. Choose from: {', '.join(usable)}.")
        return torch.device(self.device)

    def uses_bfloat16(self) -> bool:
        return has_bfloat16(self.torch_device()) if self.precision == "auto" else self.precision == "bfloat16"
