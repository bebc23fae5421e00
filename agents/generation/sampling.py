"""The one loop that writes completions an action at a time."""

from collections.abc import Callable

import torch
from torch import Tensor

from textgym.agents.generation.decoding import Decoding
from textgym.agents.generation.reshaping import reshaped
from textgym.agents.policies import Constraint, Padded, Policy, Prompts
from textgym.agents.policies.distributions import Distribution, draw

Choose = Callable[[Distribution, Tensor, int], Tensor]
"""`choose(distribution, rows, step)` gives the next action of each row that is still going."""
Ends = Callable[[Tensor, Tensor, int], Tensor]
"""`ends(actions, rows, step)` says which of those actions end their rows."""


def decode(
    policy: Policy,
    prompts: Prompts,
    constraint: Constraint,
    choose: Choose,
    ends: Ends,
    max_length: int,
    drop_every: int = 1,
) -> Padded:
    """Complete each prompt. Rows that have ended are dropped every so many steps, for which a GPU must wait."""
    rows = torch.arange(len(prompts), device=policy.device)
    taken, has_ended = rows.new_full((max_length, len(rows)), -1), torch.zeros_like(rows, dtype=torch.bool)
    with torch.inference_mode():
        state = policy.start(prompts)
        for step in range(max_length):
            actions = choose(policy.distribution(state).masked(constraint.allowed()), rows, step)
            taken[step].index_copy_(0, rows, actions.masked_fill(has_ended, -1))
            has_ended = has_ended | ends(actions, rows, step)
            if step + 1 == max_length:
                break
            if (step + 1) % drop_every == 0 and has_ended.any():
                if not len(going := has_ended.logical_not().nonzero().squeeze(1)):
                    break
                state, constraint = state.select(going), constraint.select(going)
                rows, actions, has_ended = rows[going], actions[going], has_ended[going]
            state, constraint = policy.step(state, actions), constraint.step(actions)
    torch.clear_autocast_cache()  # weights that were cast with no gradient must not serve the loss
    lengths = (taken >= 0).sum(0)
    return Padded(taken[: int(lengths.max())].T.contiguous(), lengths)


def greedy(distribution: Distribution, *_: object) -> Tensor:
    return distribution.mode()


def chooser(decoding: Decoding, generator: torch.Generator | None) -> Choose:
    if decoding.temperature == 0:
        return greedy
    if not decoding.reshapes:
        return lambda distribution, *_: distribution.sample(generator)
    return lambda distribution, *_: draw(reshaped(distribution.log_probs(), decoding).softmax(1), generator)
