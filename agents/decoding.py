"""Turn a policy into words: sampling, greedy decoding and beam search."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from pydantic import Field, model_validator
from torch import Tensor

from textgym.agents.policies.base import Policy
from textgym.agents.policies.padded import Padded
from textgym.agents.policies.word_layer import draw
from textgym.errors import InputError
from textgym.limits import MAX_WORDS
from textgym.settings import Settings

Choose = Callable[[Tensor], Tensor]
"""From features, (B, H), to the next words, (B,)."""
Ends = Callable[[Tensor, Tensor], Tensor]
"""Given the rows still going and their new words, which of them end."""

_ROWS_AT_ONCE = 512


class Decoding(Settings):
    """How `generate` chooses words."""

    temperature: float = Field(1.0, ge=0)
    """0 is greedy."""
    top_k: int | None = Field(None, ge=1)
    top_p: float | None = Field(None, gt=0, le=1)
    beam: int | None = Field(None, ge=1, le=_ROWS_AT_ONCE)
    """Search this wide for the likeliest completion, instead of sampling."""
    max_length: int | None = Field(None, ge=1, le=MAX_WORDS)
    """By default that of the env which the policy was trained in."""

    @property
    def reshapes(self) -> bool:
        return self.temperature != 1 or self.top_k is not None or self.top_p is not None

    @model_validator(mode="after")
    def _one_method(self) -> "Decoding":
        if self.beam and self.reshapes:
            raise InputError("Beam search does not sample: leave out temperature, top_k and top_p.")
        return self


def generate(policy: Policy, prompts: Sequence[str], decoding: Decoding, seed: int | None) -> list[str]:
    vocab, device = policy.vocab, policy.device
    encoded = [vocab.encode(prompt) for prompt in prompts]
    if any(len(ids) > MAX_WORDS for ids in encoded):
        raise InputError(f"A prompt may hold at most {MAX_WORDS:,} words.")
    is_end = torch.zeros(len(vocab), dtype=torch.bool, device=device)
    is_end[[vocab.eos_id, *(vocab.ids[word] for word in policy.rules.stop_words if word in vocab)]] = True
    max_length = decoding.max_length or policy.rules.max_length
    choose = chooser(policy, decoding, None if seed is None else torch.Generator(device).manual_seed(seed))
    texts: list[str] = []
    at_once = _ROWS_AT_ONCE // (decoding.beam or 1)
    for start in range(0, len(encoded), at_once):
        batch = Padded.of(encoded[start : start + at_once], device)
        if decoding.beam:
            completions = beam_search(policy, batch, decoding.beam, is_end, max_length)
        else:
            completions = unroll(policy, batch, choose, lambda _, ids: is_end[ids], max_length)
        texts += map(vocab.decode, completions.tolist())
    return texts


def chooser(policy: Policy, decoding: Decoding, generator: torch.Generator | None) -> Choose:
    if decoding.temperature == 0:
        return policy.words.most_likely
    if not decoding.reshapes:
        return partial(policy.words.sample, generator=generator)
    return lambda features: draw(reshaped(policy.words.log_probs(features), decoding), generator)


def reshaped(log_probs: Tensor, decoding: Decoding) -> Tensor:
    """Logits after the temperature, then top-k, then top-p."""
    logits = (log_probs - log_probs.amax(1, keepdim=True)) / max(decoding.temperature, 1e-30)
    if decoding.top_k is None and decoding.top_p is None:
        return logits
    best, ids = logits.topk(min(decoding.top_k or logits.shape[1], logits.shape[1]))
    if decoding.top_p is not None:
        probs = best.softmax(1)
        best = best.masked_fill(probs.cumsum(1) - probs >= decoding.top_p, -torch.inf)
    return torch.full_like(logits, -torch.inf).scatter_(1, ids, best)


@torch.no_grad()
def unroll(policy: Policy, prompts: Padded, choose: Choose, ends: Ends, max_length: int) -> Padded:
    """Complete each prompt a word at a time. Rows that have ended cost nothing more."""
    state = policy.begin(prompts)
    rows = torch.arange(len(prompts), device=policy.device)
    said, lengths = rows.new_zeros(len(rows), max_length), torch.full_like(rows, max_length)
    for step in range(max_length):
        said[rows, step] = ids = choose(state[0])
        ended = ends(rows, ids)
        if ended.any():
            lengths[rows[ended]] = step + 1
            going = (~ended).nonzero()[:, 0]
            rows, ids, state = rows[going], ids[going], tuple(part.index_select(0, going) for part in state)
        if not len(rows) or step + 1 == max_length:
            break
        state = policy.advance(state, ids)
    return Padded(said[:, : step + 1], lengths)


@torch.no_grad()
def beam_search(policy: Policy, prompts: Padded, width: int, is_end: Tensor, max_length: int) -> Padded:
    """Each prompt's likeliest completion among `width` beams. A finished beam keeps its place and score."""
    count, vocab_size = len(prompts), len(policy.vocab)
    state = tuple(part.repeat_interleave(width, 0) for part in policy.begin(prompts))
    first_beam = width * torch.arange(count, device=policy.device)
    scores = torch.full((count * width,), -torch.inf, device=policy.device).index_fill_(0, first_beam, 0)
    said, lengths = first_beam.new_zeros(count * width, 0), first_beam.new_zeros(count * width)
    finished = lengths.bool()
    for _ in range(max_length):
        log_probs = policy.words.log_probs(state[0])  # (B * width, V)
        log_probs[finished] = -torch.inf
        log_probs[finished, policy.vocab.eos_id] = 0
        best, choices = (scores[:, None] + log_probs).view(count, -1).topk(width)
        parents, ids = (
            (first_beam[:, None] + choices // vocab_size).flatten(),
            (choices % vocab_size).flatten(),
        )
        scores, said = best.flatten(), torch.cat([said[parents], ids[:, None]], 1)
        lengths, finished = lengths[parents] + ~finished[parents], finished[parents] | is_end[ids]
        if finished[first_beam].all():  # scores only fall, so no other beam can overtake
            break
        state = policy.advance(tuple(part[parents] for part in state), ids)
    return Padded(said[first_beam], lengths[first_beam])
