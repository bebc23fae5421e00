"""Complete prompts by a set of rules, with no env."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from textgym.agents.generation.decoding import MAX_BEAM, Decoding
from textgym.agents.generation.sampling import Choose, chooser, decode
from textgym.agents.generation.search import beam_search
from textgym.agents.policies import Padded, Policy, Prompts
from textgym.agents.policies.layers.selector import selector_of
from textgym.text.rules import CompletionRules

_STEPS_BETWEEN_WAITS = 8  # on a GPU


def generate(policy: Policy, prompts: Sequence[Any], decoding: Decoding, seed: int | None) -> list[str]:
    generator = None if seed is None else torch.Generator(policy.device).manual_seed(seed)
    rules = policy.rules.model_copy(update={"max_length": decoding.max_length or policy.rules.max_length})
    at_once = max(1, MAX_BEAM // (decoding.beam or 1) // policy.cost_factor)
    texts: list[str] = []
    for start in range(0, len(prompts), at_once):
        shown, copied = policy.take_prompts(prompts[start : start + at_once])
        completions = complete(policy, shown, rules, decoding, generator)
        texts += map(policy.vocab.decode, completions.tolist(), copied, strict=True)
    return texts


def complete(
    policy: Policy,
    prompts: Prompts,
    rules: CompletionRules,
    decoding: Decoding,
    generator: torch.Generator | None = None,
) -> Padded:
    if not decoding.beam:
        return decode_by_rules(policy, prompts, rules, chooser(decoding, generator))
    if decoding.select:
        with torch.no_grad():
            prompts = replace(
                prompts, copyable=(selector_of(policy)(prompts).sigmoid() > decoding.select) & prompts.mask
            )
    constraint = policy.constraint(prompts, rules)
    return beam_search(policy, prompts, constraint, decoding, _end_mask(policy, rules), rules.max_length)


def decode_by_rules(policy: Policy, prompts: Prompts, rules: CompletionRules, choose: Choose) -> Padded:
    constraint, is_end = policy.constraint(prompts, rules), _end_mask(policy, rules)
    drop_every = 1 if is_end.is_cpu else _STEPS_BETWEEN_WAITS
    return decode(policy, prompts, constraint, choose, lambda ids, *_: is_end[ids], rules.max_length, drop_every)


def _end_mask(policy: Policy, rules: CompletionRules) -> torch.Tensor:
    """Which actions end a completion, (V,)."""
    is_end = torch.zeros(len(policy.vocab), dtype=torch.bool)
    is_end[policy.vocab.endings(rules.stop_words)] = True
    return is_end.to(policy.device)
