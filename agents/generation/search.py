"""Batched beam search."""

import numpy as np
import torch
from torch import Tensor

from textgym.agents.generation.decoding import Decoding
from textgym.agents.policies import Padded, Policy, Prompts
from textgym.envs.stops import Stops, stops_of
from textgym.errors import InputError
from textgym.text.rules import CompletionRules
from textgym.text.vocabulary import Vocabulary

_LAST_RESORT = -1e3  # added to a log-probability, yet above that of a banned word


def length_divisor(length: int, exponent: float) -> float:
    """What a completion's log-probability is divided by (Wu et al. 2016)."""
    return float(((5 + length) / 6) ** exponent)


def excess_attention(coverage: Tensor) -> Tensor:
    """The attention beyond 1 that places have had, summed (Gehrmann et al. 2018): (B, S) to (B,)."""
    return (coverage - 1).clamp_min(0).sum(1)


@torch.inference_mode()
def beam_search(policy: Policy, prompts: Prompts, rules: CompletionRules, decoding: Decoding) -> Padded:
    """Each prompt's completion with the best log p / length_divisor - coverage_penalty * excess_attention.

    A beam that ends gives up its place. A prompt is dropped once no beam can beat its best ending.
    """
    width, count, device = decoding.beam or 1, len(prompts), prompts.ids.device
    constraint, stops, max_length = policy.constraint(prompts, rules), stops_of(policy.vocab, rules), rules.max_length
    is_end, searching = torch.from_numpy(stops.ending_of > 0).to(device), torch.arange(count, device=device)
    best_scores = torch.full((count,), -torch.inf, device=device)
    best, lengths = searching.new_zeros(count, max_length), searching.new_zeros(count)
    state, totals, texts = policy.start(prompts), best_scores.new_zeros(count, 1), searching.new_zeros(count, 0)
    barred, coverage = _saying_unknown(policy.vocab, prompts) if decoding.no_unknown else None, torch.zeros_like(totals)
    for length in range(1, max_length + 1):
        distribution = policy.distribution(state).masked(constraint.allowed())
        log_probs = distribution.log_probs()  # (B * W, V)
        _forbid(log_probs, texts, decoding, is_end, None if barred is None else barred[searching])
        penalties, divisor = torch.zeros_like(totals), length_divisor(length, decoding.length_penalty)
        if decoding.coverage_penalty:
            if distribution.attention is None:
                raise InputError("A coverage penalty needs a policy with attention.")
            coverage = coverage + distribution.attention
            penalties = decoding.coverage_penalty * excess_attention(coverage).view_as(totals)
        gains, words = log_probs.unflatten(0, totals.shape).topk(min(width, len(is_end)), sorted=False)  # (B, W, W)
        candidates = (totals[:, :, None] + gains).flatten(1)
        ranked = (candidates.view_as(gains) / divisor - penalties[:, :, None]).flatten(1)
        scores, choices = ranked.topk(min(width, ranked.shape[1]))  # (B, W)
        beams, ids = choices // gains.shape[2], words.flatten(1).gather(1, choices)
        parents = beams + totals.shape[1] * torch.arange(len(searching), device=device)[:, None]
        texts, totals = torch.cat([texts[parents], ids[:, :, None]], 2), candidates.gather(1, choices)

        ends = (_ended(stops, texts) if stops.look_back else is_end[ids]) | (length == max_length)
        top, beam = scores.masked_fill(~ends, -torch.inf).max(1)
        better = (top > best_scores[searching]).nonzero()[:, 0]
        rows = searching[better]
        best[rows, :length], lengths[rows], best_scores[rows] = texts[better, beam[better]], length, top[better]

        totals = totals.masked_fill(ends, -torch.inf)
        hopes = totals / length_divisor(max_length, decoding.length_penalty) - penalties.gather(1, beams)
        going = (hopes.amax(1) > best_scores[searching]).nonzero()[:, 0]
        if not len(going):
            break
        parents, ids = parents[going], ids[going].flatten()
        searching, totals, texts = searching[going], totals[going], texts[going].flatten(0, 1)
        state, constraint = policy.step(state.select(parents), ids), constraint.select(parents).step(ids)
        coverage = coverage[parents.flatten()]
    return Padded(best[:, : int(lengths.max())], lengths)


def _ended(stops: Stops, texts: Tensor) -> Tensor:
    """(B, W, T) to (B, W)."""
    rows = texts.flatten(0, 1).numpy(force=True)
    return torch.from_numpy(stops.ended(rows, np.full(len(rows), rows.shape[1]))).view(texts.shape[:2]).to(texts.device)


def _forbid(log_probs: Tensor, texts: Tensor, decoding: Decoding, is_end: Tensor, barred: Tensor | None) -> None:
    """Make forbidden words a last resort, so that there is always a completion."""
    if barred is not None:
        log_probs.unflatten(0, (len(barred), -1)).add_(barred[:, None] * _LAST_RESORT)
    if texts.shape[1] < decoding.min_length:
        log_probs[:, is_end] += _LAST_RESORT
    if (order := decoding.no_repeat) and texts.shape[1] >= order:
        ngrams = texts.unfold(1, order, 1)
        continues = (ngrams[:, :, :-1] == texts[:, None, texts.shape[1] - order + 1 :]).all(2)
        log_probs.scatter_add_(1, ngrams[:, :, -1], continues.to(log_probs.dtype) * _LAST_RESORT)


def _saying_unknown(vocab: Vocabulary, prompts: Padded) -> Tensor:
    """(B, V): `<unk>`, and the copy slots that a prompt does not use."""
    barred = prompts.mask.new_zeros(len(prompts), len(vocab))
    if vocab.copy_slots and vocab.actions_are_words:
        barred[:, vocab.first_copy_id :] = True
        barred[prompts.mask.nonzero()[:, 0], prompts.flat] = False
    barred[:, vocab.unk_id] = vocab.unk_id != vocab.eos_id  # a tokenizer may have one token for both
    return barred
