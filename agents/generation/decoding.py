"""Turn a policy into words: sampling and greedy decoding, or else beam search."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from textgym.agents.generation.search import beam_search
from textgym.agents.policies.base import Policy, State, Stepper
from textgym.agents.policies.layers.selector import selector_of
from textgym.agents.policies.layers.word_chooser import draw
from textgym.agents.policies.padded import Padded
from textgym.errors import InputError
from textgym.limits import MAX_WORDS
from textgym.settings import Settings
from textgym.text.rules import CompletionRules
from textgym.text.vocabulary import Vocabulary

Choose = Callable[[State], Tensor]
"""From a state to the next words, (B,)."""
Guide = Callable[[State, Tensor, int], Tensor]
Ends = Callable[[Tensor], Tensor]
"""Given the new words of the rows still going, which of them end."""

_ROWS_AT_ONCE = 512
_STEPS_UNWATCHED = 8
_OF_SEARCH = ("length_penalty", "coverage_penalty", "min_length", "no_repeat", "no_unknown", "select")


class Decoding(Settings):
    """How `generate` chooses words."""

    temperature: float = Field(1.0, ge=0)
    """0 is greedy."""
    top_k: int | None = Field(None, ge=1)
    top_p: float | None = Field(None, gt=0, le=1)
    beam: int | None = Field(None, ge=1, le=_ROWS_AT_ONCE)
    """Search this wide for the likeliest completion, instead of sampling."""
    length_penalty: float = Field(0.0, ge=0, le=10)
    """The search divides log-probabilities by ((5 + length) / 6) to this power."""
    coverage_penalty: float = Field(0.0, ge=0)
    """What the search charges for attention beyond 1 on a place of the prompt."""
    min_length: int = Field(0, ge=0, le=MAX_WORDS)
    """The search says this many words before it ends."""
    no_repeat: int | None = Field(None, ge=1)
    """The search never says the same run of this many words twice."""
    no_unknown: bool = False
    """The search never says `<unk>`."""
    select: float | None = Field(None, gt=0, lt=1)
    """The search copies only the words to which the policy's content selector gives more than this."""
    max_length: int | None = Field(None, ge=1, le=MAX_WORDS)
    """By default that of the env which the policy was trained in."""

    @property
    def reshapes(self) -> bool:
        return self.temperature != 1 or self.top_k is not None or self.top_p is not None

    @model_validator(mode="after")
    def _one_method(self) -> Decoding:
        if self.beam and self.reshapes:
            raise InputError("Beam search does not sample: leave out temperature, top_k and top_p.")
        for key in _OF_SEARCH:
            if getattr(self, key) and not self.beam:
                raise InputError(f"{key} is a setting of beam search. Add beam=5, or beam=1 for greedy decoding.")
        return self


def generate(policy: Policy, prompts: Sequence[Any], decoding: Decoding, seed: int | None) -> list[str]:
    complete = completer(policy, decoding, None if seed is None else torch.Generator(policy.device).manual_seed(seed))
    texts: list[str] = []
    at_once = max(1, _ROWS_AT_ONCE // (decoding.beam or 1) // policy.bulk)
    for start in range(0, len(prompts), at_once):
        shown, copied = policy.take_prompts(prompts[start : start + at_once])
        texts += map(policy.vocab.decode, complete(shown).tolist(), copied, strict=True)
    return texts


def completer(policy: Policy, decoding: Decoding, generator: torch.Generator | None) -> Callable[[Padded], Padded]:
    """From prompts to their completions, with the present weights and by the policy's rules."""
    vocab, stepper = policy.vocab, policy.stepper()
    is_end = end_mask(vocab, policy.rules, policy.device)
    max_length = decoding.max_length or policy.rules.max_length
    stepper.end_by(max_length)
    if decoding.select:
        stepper.copy_only(selector_of(policy), decoding.select)
    if decoding.beam:
        barred = partial(_saying_unknown, vocab) if decoding.no_unknown else lambda _: None
        return lambda prompts: beam_search(stepper, prompts, decoding, is_end, barred(prompts), max_length)
    choose = chooser(stepper, decoding, generator)
    if not is_end.is_cpu:
        return lambda prompts: unroll_on_device(stepper, prompts, choose, is_end, max_length)
    return lambda prompts: unroll(stepper, prompts, choose, is_end.take, max_length)


def end_mask(vocab: Vocabulary, rules: CompletionRules, device: torch.device) -> Tensor:
    """Which actions end a completion, (V,)."""
    is_end = torch.zeros(len(vocab), dtype=torch.bool)
    is_end[vocab.endings(rules.stop_words)] = True
    return is_end.to(device)


def _saying_unknown(vocab: Vocabulary, prompts: Padded) -> Tensor:
    """(B, V): `<unk>`, and the copy slots that a prompt does not use."""
    barred = prompts.mask.new_zeros(len(prompts), len(vocab))
    if vocab.copy_slots and vocab.actions_are_words:
        barred[:, vocab.first_copy_id :] = True
        barred[prompts.mask.nonzero()[:, 0], prompts.flat] = False
    barred[:, vocab.unk_id] = vocab.unk_id != vocab.eos_id  # a tokenizer may have one token for both
    return barred


def chooser(stepper: Stepper, decoding: Decoding, generator: torch.Generator | None) -> Choose:
    if decoding.temperature == 0:
        return stepper.most_likely
    if not decoding.reshapes:
        return partial(stepper.sample, generator=generator)
    return lambda state: draw(reshaped(stepper.log_probs(state), decoding).softmax(1), generator)


def reshaped(log_probs: Tensor, decoding: Decoding) -> Tensor:
    """Logits after the temperature, then top-k, then top-p."""
    logits = (log_probs - log_probs.amax(1, keepdim=True)) / max(decoding.temperature, 1e-30)
    if decoding.top_k is None and decoding.top_p is None:
        return logits
    if decoding.top_k is None and logits.is_cpu:  # NumPy sorts values alone ten times as fast as torch finds ranks
        best = torch.from_numpy(np.sort(logits.float().numpy(force=True))).flip(1)
        last = (best.softmax(1).cumsum(1)[:, :-1] < (decoding.top_p or 1)).sum(1, keepdim=True)
        return logits.masked_fill(logits < best.gather(1, last), -torch.inf)
    best, ids = logits.topk(min(decoding.top_k or logits.shape[1], logits.shape[1]))
    if decoding.top_p is not None:
        probs = best.softmax(1)
        best = best.masked_fill(probs.cumsum(1) - probs >= decoding.top_p, -torch.inf)
    return torch.full_like(logits, -torch.inf).scatter_(1, ids, best)


class Guided:
    """Chooses by `guide(state, rows, step)`, which is told the rows that are still going."""

    def __init__(self, guide: Guide, rows: int, device: torch.device) -> None:
        self._guide, self.rows, self.step = guide, torch.arange(rows, device=device), 0

    def __call__(self, state: State) -> Tensor:
        return self._guide(state, self.rows, self.step)

    def watching(self, ends: Ends) -> Ends:
        """What to give `unroll` in place of `ends`."""

        def watched(ids: Tensor) -> Tensor:
            ended = ends(ids)
            self.rows, self.step = self.rows[~ended], self.step + 1
            return ended

        return watched


def unroll(stepper: Stepper, prompts: Padded, choose: Choose, ends: Ends, max_length: int) -> Padded:
    """Complete each prompt a word at a time. Rows that have ended cost nothing more."""
    rows = torch.arange(len(prompts), device=prompts.ids.device)
    said = rows.new_full((max_length, len(rows)), -1)
    with torch.inference_mode():
        state = stepper.begin(prompts)
        for step in range(max_length):
            ids = choose(state)
            said[step].index_copy_(0, rows, ids)
            going = ends(ids).logical_not().nonzero().squeeze(1)
            if not going.numel() or step + 1 == max_length:
                break
            if going.numel() < rows.numel():
                rows, ids, *parts = (part.index_select(0, going) for part in (rows, ids, *state))
                state = tuple(parts)
            state = stepper.advance(state, ids)
    return Padded(said[: step + 1].T.contiguous(), (said >= 0).sum(0))


def unroll_on_device(stepper: Stepper, prompts: Padded, choose: Choose, is_end: Tensor, max_length: int) -> Padded:
    """For a GPU: all rows go on, and the host looks only now and then whether all have ended."""
    said: list[Tensor] = []
    with torch.inference_mode():
        state = stepper.begin(prompts)
        for steps in range(1, max_length + 1):
            said.append(choose(state))
            if steps == max_length or (steps % _STEPS_UNWATCHED == 0 and is_end[torch.stack(said)].any(0).all()):
                break
            state = stepper.advance(state, said[-1])
    ids = torch.stack(said, 1)
    lengths = (is_end[ids].cumsum(1) == 0).sum(1).add(1).clamp_max(steps)
    return Padded(ids[:, : int(lengths.max())].contiguous(), lengths)
