"""Policies as files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from textgym.agents.policies.base import Policy, policy_config
from textgym.agents.policies.transformer import TransformerConfig, loaded_policy
from textgym.compiled import Array
from textgym.envs.grammars import stored_constraint
from textgym.errors import InputError
from textgym.storage.hub import hub_name
from textgym.storage.saved_policies import BUILT_IN, policy_path, vocabulary_from_json
from textgym.storage.tensor_files import read_tensors, write_tensors
from textgym.storage.trust import guarded
from textgym.text.rules import CompletionRules


def load_policy(policy: Any, device: str | torch.device = "cpu", *, tokenizer: Any = None) -> Policy:
    """The built-in prior, `"wikitext2"`, a run folder's policy, or the transformer `"hf:NAME"`. None can run code.

    A model of transformers or peft that is already loaded becomes a policy in place, with its `tokenizer`.
    """
    if isinstance(policy, torch.nn.Module):
        return loaded_policy(policy, tokenizer).to(device)
    if tokenizer is not None:
        raise InputError("tokenizer goes with a model that is already loaded, and not with a name.")
    if name := hub_name(policy):
        return TransformerConfig(model=name).pretrained_policy().to(device)
    path = policy_path(policy)
    loaded = restore_policy(*read_tensors(path), origin=path).to(device)
    loaded.origin = BUILT_IN if policy == BUILT_IN else str(path.resolve())
    return loaded


def restore_policy(weights: Mapping[str, Array], description: Mapping[str, Any], origin: Path) -> Policy:
    try:
        with torch.random.fork_rng(devices=[]):
            config = policy_config(description["policy"])
            policy = config.build(vocabulary_from_json(description["vocabulary"]))
        policy.restore(as_tensors(weights))
        policy.rules = CompletionRules(**guarded(description["rules"], {}, origin))
    except KeyError, RuntimeError:
        raise InputError(f"{origin} does not hold a policy whose weights fit its vocabulary.") from None
    return policy


def save_policy(policy: Policy, path: Path, weights: Mapping[str, Tensor] | None = None) -> None:
    """Write the policy, with other `weights` than its present ones if they are given."""
    write_tensors(path, as_arrays(weights or policy.state_dict()), describe_policy(policy))


def describe_policy(policy: Policy) -> dict[str, Any]:
    rules = policy.rules.model_dump(mode="json", exclude={"constraint"})
    return {
        "policy": policy.config.model_dump(mode="json"),
        "rules": rules | {"constraint": stored_constraint(policy.rules.constraint)},
        "vocabulary": policy.vocab.to_json(),
    }


def as_arrays(tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}


def as_tensors(arrays: Mapping[str, Array]) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
