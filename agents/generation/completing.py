"""Complete prompts by a set of rules, with no env."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from textgym.agents.generation.decoding import MAX_BEAM, Decoding
from textgym.agents.generation.sampling import Choose, Ends, chooser, decode
from textgym.agents.generation.search import beam_search
from textgym.agents.policies import Padded, Policy, Prompts
from textgym.agents.policies.layers.selector import selector_of
from textgym.envs.stops import Stops, stops_of
from textgym.errors import unknown
from textgym.text.rules import CompletionRules

_STEPS_BETWEEN_WAITS = 8  # on a GPU
_MICRO_BATCHES_AT_ONCE = 8  # sampling keeps no activations
_RULES = ("stop_words", "constraint", "chat", "chat_template_kwargs")


def generate(policy: Policy, prompts: Sequence[Any], settings: Mapping[str, Any], seed: int | None) -> list[str]:
    for key in settings.keys() - {*Decoding.model_fields, *_RULES}:
        raise unknown("key", key, [*Decoding.model_fields, *_RULES])
    decoding = Decoding(**{key: value for key, value in settings.items() if key not in _RULES})
    changes = {key: value for key, value in settings.items() if key in _RULES}
    rules = CompletionRules(
        **dict(policy.rules) | changes | {"max_length": decoding.max_length or policy.rules.max_length}
    )
    (policy := copy.copy(policy)).follow(rules)  # it shares the weights
    generator = None if seed is None else torch.Generator(policy.device).manual_seed(seed)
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
    return beam_search(policy, prompts, rules, decoding)


def decode_by_rules(policy: Policy, prompts: Prompts, rules: CompletionRules, choose: Choose) -> Padded:
    stops = stops_of(policy.vocab, rules)
    drop_every = 1 if policy.device.type == "cpu" or stops.look_back or rules.constraint else _STEPS_BETWEEN_WAITS

    def decoded(part: Prompts, choose: Choose) -> Padded:
        ends = _ends(stops, len(part), rules.max_length, policy.device)
        return decode(policy, part, policy.constraint(part, rules), choose, ends, rules.max_length, drop_every)

    if not policy.micro_batch_size:
        return decoded(prompts, choose)
    completions: list[list[int]] = []
    for part in torch.arange(len(prompts), device=policy.device).split(
        _MICRO_BATCHES_AT_ONCE * policy.micro_batch_size
    ):
        own = decoded(prompts.select(part), lambda each, rows, step, part=part: choose(each, part[rows], step))  # type: ignore[misc]
        completions += own.tolist()
    return Padded.of(completions, policy.device)


def _ends(stops: Stops, rows: int, steps: int, device: torch.device) -> Ends:
    if not stops.look_back:
        is_end = torch.from_numpy(stops.ending_of > 0).to(device)
        return lambda actions, *_: is_end[actions]
    taken = np.zeros((rows, steps), np.int64)

    def ends(actions: Tensor, rows: Tensor, step: int) -> Tensor:
        taken[going := rows.numpy(force=True), step] = actions.numpy(force=True)
        return torch.from_numpy(stops.ended(taken[going, : step + 1], np.full(len(going), step + 1))).to(device)

    return ends
