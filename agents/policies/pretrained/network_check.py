"""Try a model as it is loaded, so that an architecture that does not fit never gives wrong numbers."""

import warnings

import torch
from torch import Tensor

from textgym.agents.policies.padded import Padded
from textgym.agents.policies.pretrained.network import Network
from textgym.errors import InputError
from textgym.storage.hub import first_line, quietly

_TOLERANCE = 5e-4  # of the logits' range
_STEPS = 3


@torch.no_grad()
def check_network(network: Network, tokens: list[int]) -> None:
    """Refuse it unless reading and stepping in a padded batch agree with its own pass over each text alone.

    A model that agrees only without its cache goes without. `tokens` are a dozen ordinary ones.
    """
    device, kind = next(network.model.parameters()).device, network.model.config.model_type
    prompts = Padded.of([tokens[:4], tokens[4:6]], device)
    actions = Padded.of([tokens[-_STEPS:], tokens[-2 * _STEPS : -_STEPS]], device)

    def agrees(logits: Tensor) -> bool:
        return bool((logits - expected).abs().max() <= _TOLERANCE * (expected.max() - expected.min()))

    try:
        with quietly(), torch.random.fork_rng(devices=[]), torch.autocast(device.type, enabled=False):
            expected = torch.stack(
                [_alone(network, *row) for row in zip(prompts.tolist(), actions.tolist(), strict=True)]
            )
            reads_rightly = agrees(network.forward(prompts, actions)[1].view_as(expected))
            try:
                network.uses_cache = agrees(_stepped(network, prompts, actions))
            except Exception:  # a cache of the model's own kind
                network.uses_cache = False
            if network.uses_cache:
                network.merges_caches = agrees(_stepped(network, prompts, actions, apart=True))
            network.shares_prompts = network.uses_cache and _has_plain_cache(network, prompts)
            if network.shares_prompts:
                twice = torch.tensor([0, 1, 0, 1], device=device)
                shared = network.forward(prompts.select(twice), actions.select(twice))[1]
                network.shares_prompts = agrees(shared.view(2, *expected.shape))
            works = reads_rightly and (network.uses_cache or agrees(_stepped(network, prompts, actions)))
    except Exception as error:
        raise InputError(
            f"{network.name} cannot be a policy: its {kind} model fails with: {first_line(error)}"
        ) from error
    if not works:
        raise InputError(
            f"{network.name} cannot be a policy: what its {kind} model predicts depends on later tokens or on padding. "
            "Choose a causal or encoder-decoder model."
        )
    if not network.uses_cache:
        message = f"{network.name} has no cache that works in a padded batch, so each step reads the whole text again."
        warnings.warn(message, stacklevel=2)


def _has_plain_cache(network: Network, prompts: Padded) -> bool:
    cache = network.start(prompts)[2].cache
    return cache is not None and cache.can_merge


def _alone(network: Network, prompt: list[int], actions: list[int]) -> Tensor:
    """The logits before each of the actions, (T, V), from a plain forward pass."""
    if network.start_id is None:
        texts = {"input_ids": prompt + actions[:-1]}
    else:
        texts = {"input_ids": prompt, "decoder_input_ids": [network.start_id, *actions[:-1]]}
    inputs = {key: torch.tensor([ids], device=network.model.device) for key, ids in texts.items()}
    inputs |= {key.replace("input_ids", "attention_mask"): torch.ones_like(ids) for key, ids in inputs.items()}
    logits: Tensor = network.model.eval()(**inputs, use_cache=False).logits[0, -len(actions) :]
    return logits


def _stepped(network: Network, prompts: Padded, actions: Padded, *, apart: bool = False) -> Tensor:
    """(B, T, V). The rows change places at each step, as beams do; or step `apart`, as restarted episodes do."""
    swap = torch.tensor([1, 0], device=actions.ids.device)
    _, logits, past = network.start(prompts)
    rows, steps = swap[swap], [logits]
    for ids in actions.ids.T[:-1]:
        if apart:
            logits = torch.empty_like(logits)
            for row in swap[:, None]:
                _, logits[row], stepped = network.step(past.select(row), ids[row], None)
                past = past.assign(row, stepped)
        else:
            rows = rows[swap]
            _, logits, past = network.step(past.select(swap), ids[rows], None)
        steps.append(logits[rows])
    return torch.stack(steps, 1)
