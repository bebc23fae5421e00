"""Turn a policy into words: sampling, greedy decoding and beam search."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from pydantic import Field, model_validator
from torch import Tensor

from textgym.agents.policies.base import Policy, Stepper
from textgym.agents.policies.padded import Padded
from textgym.agents.policies.word_chooser import draw
from textgym.errors import InputError
from textgym.limits import MAX_WORDS
from textgym.settings import Settings

Choose = Callable[[Tensor], Tensor]
"""From features, (B, H), to the next words, (B,)."""
Ends = Callable[[Tensor], Tensor]
"""Given the new words of the rows still going, which of them end."""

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
    stepper = policy.stepper()
    choose = chooser(stepper, decoding, None if seed is None else torch.Generator(device).manual_seed(seed))
    texts: list[str] = []
    at_once = _ROWS_AT_ONCE // (decoding.beam or 1)
    for start in range(0, len(encoded), at_once):
        batch = Padded.of(encoded[start : start + at_once], device)
        if decoding.beam:
            completions = beam_search(stepper, batch, decoding.beam, is_end, max_length)
        else:
            completions = unroll(stepper, batch, choose, is_end.take, max_length)
        texts += map(vocab.decode, completions.tolist())
    return texts


def chooser(stepper: Stepper, decoding: Decoding, generator: torch.Generator | None) -> Choose:
    if decoding.temperature == 0:
        return stepper.words.most_likely
    if not decoding.reshapes:
        return partial(stepper.words.sample, generator=generator)
    return lambda features: draw(reshaped(stepper.words.log_probs(features), decoding).softmax(1), generator)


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


def unroll(stepper: Stepper, prompts: Padded, choose: Choose, ends: Ends, max_length: int) -> Padded:
    """Complete each prompt a word at a time. Rows that have ended cost nothing more."""
    rows = torch.arange(len(prompts), device=prompts.ids.device)
    said = rows.new_full((max_length, len(rows)), -1)
    with torch.inference_mode():
        state = stepper.begin(prompts)
        for step in range(max_length):
            ids = choose(state[0])
            said[step].index_copy_(0, rows, ids)
            going = ends(ids).logical_not().nonzero().squeeze(1)
            if not going.numel() or step + 1 == max_length:
                break
            if going.numel() < rows.numel():
                rows, ids, *parts = (part.index_select(0, going) for part in (rows, ids, *state))
                state = tuple(parts)
            state = stepper.advance(state, ids)
    return Padded(said[: step + 1].T.contiguous(), (said >= 0).sum(0))


@torch.no_grad()
def beam_search(stepper: Stepper, prompts: Padded, width: int, is_end: Tensor, max_length: int) -> Padded:
    """Each prompt's likeliest completion among `width` beams. A finished beam keeps its place and score."""
    count, vocab_size = len(prompts), len(is_end)
    state = tuple(part.repeat_interleave(width, 0) for part in stepper.begin(prompts))
    first_beam = width * torch.arange(count, device=prompts.ids.device)
    scores = torch.full((count * width,), -torch.inf, device=prompts.ids.device).index_fill_(0, first_beam, 0)
    said, lengths = first_beam.new_zeros(count * width, 0), first_beam.new_zeros(count * width)
    finished = lengths.bool()
    for _ in range(max_length):
        log_probs = stepper.words.log_probs(state[0])  # (B * width, V)
        log_probs[finished] = -torch.inf
        log_probs[finished, 0] = 0  # any one word: it lies past the beam's length
        best, choices = (scores[:, None] + log_probs).view(count, -1).topk(width)
        parents, ids = (
            (first_beam[:, None] + choices // vocab_size).flatten(),
            (choices % vocab_size).flatten(),
        )
        scores, said = best.flatten(), torch.cat([said[parents], ids[:, None]], 1)
        lengths, finished = lengths[parents] + ~finished[parents], finished[parents] | is_end[ids]
        if finished[first_beam].all():  # scores only fall, so no other beam can overtake
            break
        state = stepper.advance(tuple(part[parents] for part in state), ids)
    return Padded(said[first_beam], lengths[first_beam])
