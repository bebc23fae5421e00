"""The content selector's loss, for bottom-up summarisation (Gehrmann et al. 2018)."""

from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.layers.selector import selector_of
from textgym.agents.training import Need, Objective, Rollout


class Selection(Objective):
    """The cross-entropy of tagging which of the prompt's words the reference copies."""

    name: ClassVar[str] = "selection"
    needs: ClassVar[set[Need]] = {"targets"}

    def loss(self, rollout: Rollout, head: nn.Module) -> Tensor:
        prompts = rollout.prompts
        logits = selector_of(rollout.policy)(prompts, dropout=True)[prompts.mask].float()
        tags = [tag for pair in zip(prompts.tolist(), rollout.targets.tolist(), strict=True) for tag in copied(*pair)]
        return functional.binary_cross_entropy_with_logits(logits, logits.new_tensor(tags))


def copied(prompt: Sequence[int], reference: Sequence[int]) -> list[bool]:
    """Grow a span of the prompt while the reference has it too. A span is marked the first time that it is met."""
    tags: list[bool] = []
    seen: set[tuple[int, ...]] = set()
    while (start := len(tags)) < len(prompt):
        size, places = 0, list(range(len(reference)))
        for word in prompt[start:]:
            places = [at + 1 for at in places if at < len(reference) and reference[at] == word]
            if not places:
                break
            size += 1
        span = tuple(prompt[start : start + size])
        tags += [span not in seen] * size or [False]
        seen.add(span)
    return tags
