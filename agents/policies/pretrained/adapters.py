"""LoRA adapters, through peft."""

from typing import Any

from textgym.errors import InputError, require
from textgym.settings import plain

# What decides the adapters' shapes and products. Other keys say how they began, or can name code.
_KEPT = (
    "r lora_alpha lora_dropout target_modules exclude_modules fan_in_fan_out bias lora_bias use_rslora use_dora "
    "modules_to_save layers_to_transform layers_pattern rank_pattern alpha_pattern target_parameters "
    "trainable_token_indices layer_replication ensure_weight_tying"
)


def with_adapters(model: Any, rank: int | None, settings: dict[str, Any] | None) -> Any:
    """With new ones of this rank on every linear layer, or as `settings` describe, unless it has its own."""
    if hasattr(model, "peft_config") or not (rank or settings):
        return model
    require("hf", "peft")
    from peft import LoraConfig, get_peft_model
    from transformers.pytorch_utils import Conv1D

    if rank:
        transposed = any(isinstance(layer, Conv1D) for layer in model.modules())
        settings = {"r": rank, "lora_alpha": 2 * rank, "target_modules": "all-linear", "fan_in_fan_out": transposed}
    kept = {key: value for key, value in (settings or {}).items() if key in _KEPT.split()}
    return get_peft_model(model, LoraConfig(**kept)).eval()


def adapters_of(model: Any) -> dict[str, Any]:
    """The settings from which `with_adapters` makes a peft model's again."""
    config = model.peft_config.get("default")
    if not hasattr(model, "get_base_model"):
        raise InputError(
            "Adapters have been added to this model. Give their peft model or agent.policy, or load it anew."
        )
    if len(model.peft_config) > 1 or getattr(config, "peft_type", "") != "LORA":
        raise InputError("A peft model needs one LoRA adapter, named 'default', as get_peft_model gives it.")
    if not any(weight.requires_grad for weight in model.parameters()):  # as from_pretrained leaves it
        model.set_requires_grad("default")
    values = {key: getattr(config, key) for key in _KEPT.split()}
    return {key: plain(sorted(value) if isinstance(value, set) else value) for key, value in values.items()}
