"""The optimal-transport loss of the OTRL paper (Chen et al. 2020, Algorithms 1 and 2)."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies import Padded
from textgym.agents.training import Need, Objective, Rollout

_SPARE_NOISE = 1 << 16


class IpotObjective(Objective):
    needs: ClassVar[set[Need]] = {"teacher_forced"}

    tau: float = Field(0.5, gt=0)
    """The softmax's temperature."""
    beta: float = Field(0.5, ge=0.01)
    """IPOT's proximal weight: the smaller, the longer its steps."""
    iterations: int = Field(50, ge=1, le=10_000)

    def distance(self, rollout: Rollout, predicted: Tensor, texts: Padded, vectors: Tensor) -> Tensor:
        """The mean distance from (N, H) teacher-forced predictions to the texts' vectors, without end tokens."""
        targets, eos_id = rollout.targets, rollout.policy.vocab.eos_id
        is_word = targets.mask & (targets.ids != eos_id)
        masks = is_word, is_word if texts is targets else texts.mask
        spread = targets.spread(predicted.float()), texts.spread(vectors)  # (B, T, H)
        return transport_distance(*spread, *masks, self.beta, self.iterations).mean()


class TransportObjective(IpotObjective):
    """The distance from the teacher-forced predictions' Gumbel-softmax embeddings to the reference's embeddings."""

    name: ClassVar[str] = "transport"

    def loss(self, rollout: Rollout, head: nn.Module) -> Tensor:
        logits, targets, words = rollout.teacher_forced.distribution.logits(), rollout.targets, rollout.policy.words
        predicted = words.embed_mixtures(gumbel_softmax(logits, self.tau))
        return self.distance(rollout, predicted, targets, words.embed(targets.flat))


class Seq2SeqOt(IpotObjective):
    """The distance from the predictions' softmax embeddings to the reference's and the source's (Chen et al. 2019)."""

    name: ClassVar[str] = "seq2seq_ot"

    tau: float = Field(1.0, gt=0)
    soft_copy: float = Field(1.0, ge=0)
    """The weight of the distance to the source."""

    def loss(self, rollout: Rollout, head: nn.Module) -> Tensor:
        policy, prompts, targets = rollout.policy, rollout.prompts, rollout.targets
        logits = rollout.teacher_forced.distribution.logits()
        predicted = policy.words.embed_mixtures((logits / self.tau).softmax(1))
        loss = self.distance(rollout, predicted, targets, policy.words.embed(targets.flat))
        if self.soft_copy and len(prompts.flat):
            sources = policy.embed_prompts(prompts.flat)
            loss = loss + self.soft_copy * self.distance(rollout, predicted, prompts, sources)
        return loss


def gumbel_softmax(logits: Tensor, temperature: float) -> Tensor:
    """softmax((logits + g) / temperature), with independent Gumbel noise g along each row.

    Rows take windows of one stretch of fresh noise, which is far quicker than drawing N * V numbers.
    """
    rows, size = logits.shape
    noise = torch.empty(size + _SPARE_NOISE, device=logits.device).exponential_().clamp_min_(1e-20).log_()
    windows = noise.div_(-temperature).to(logits.dtype).unfold(0, size, 1)
    starts = torch.randint(len(windows), (rows,), device=logits.device)
    return windows[starts].add_(logits, alpha=1 / temperature).softmax(1)


def transport_distance(
    first: Tensor, second: Tensor, first_mask: Tensor, second_mask: Tensor, beta: float, iterations: int
) -> Tensor:
    """Equation 4 at cosine cost, for (B, n, H) and (B, m, H) vectors: (B,). No gradient passes through the plan."""
    with torch.autocast(first.device.type, enabled=False):
        costs = 1 - functional.normalize(first, dim=2) @ functional.normalize(second, dim=2).mT  # (B, n, m)
    return (ipot(costs, first_mask, second_mask, beta, iterations) * costs).sum((1, 2))


@torch.no_grad()
def ipot(costs: Tensor, first_mask: Tensor, second_mask: Tensor, beta: float, iterations: int) -> Tensor:
    """Algorithm 1 with K = 1 (Xie et al. 2018): the plans, (B, n, m), with no mass on padding.

    It runs in float64, where exp(-cost / beta) cannot underflow.
    """
    real = first_mask[:, :, None] & second_mask[:, None, :]
    kernel, plan = (costs.double() / -beta).exp() * real, real.double()
    supply, demand = (mask.double() / mask.sum(1, keepdim=True).clamp_min(1) for mask in (first_mask, second_mask))
    supply, demand = supply[:, :, None], demand[:, None, :]
    sigma = demand
    for _ in range(iterations):
        plan *= kernel
        delta = supply / (plan * sigma).sum(2, keepdim=True).add_(1e-300)
        plan *= delta
        sigma = demand / plan.sum(1, keepdim=True).add_(1e-300)
        plan *= sigma
    return plan.to(costs.dtype)
