"""`precision=auto` takes bfloat16 only where it is fast."""

import pytest
import torch

from textgym.agents.training.config import TrainingConfig


@pytest.mark.parametrize("is_native", [False, True])
def test_auto_is_float32_on_a_gpu_that_only_emulates_bfloat16(is_native, monkeypatch):
    monkeypatch.setattr(TrainingConfig, "torch_device", lambda _: torch.device("cuda", 0))
    monkeypatch.setattr(
        torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation or is_native
    )
    assert TrainingConfig(precision="auto").uses_bfloat16() == is_native
