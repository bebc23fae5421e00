"""Gradient checkpointing. That of transformers acts only in the mode that also turns dropout on."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import partial

from torch import nn
from torch.utils.checkpoint import checkpoint

from textgym.agents.policies.layers.linear import FastProducts


@contextlib.contextmanager
def checkpointed(layers: Sequence[nn.Module]) -> Iterator[None]:
    """What these layers work out in the block is not kept, and is worked out again in the backward pass."""
    for layer in layers:
        layer.forward = partial(checkpoint, layer.forward, use_reentrant=False, context_fn=partial(_alike, layer))
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


def _alike(layer: nn.Module) -> tuple[contextlib.AbstractContextManager[None], contextlib.AbstractContextManager[None]]:
    """The second pass must have the first one's products and dropout."""
    was_training = layer.training

    @contextlib.contextmanager
    def again() -> Iterator[None]:
        is_training = layer.training
        layer.train(was_training)
        try:
            with FastProducts():
                yield
        finally:
            layer.train(is_training)

    return contextlib.nullcontext(), again()
