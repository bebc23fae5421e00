"""A word-level LSTM language model."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from textgym.agents.policies.base import (
    Policy,
    PolicyConfig,
    Reading,
    State,
    Stepper,
    WordReading,
    WordStepper,
    locked_dropout,
)
from textgym.agents.policies.layers.linear import FrozenLinear, rounded_up
from textgym.agents.policies.layers.word_layer import Cutoffs, WordLayer
from textgym.agents.policies.lstm_trace import Activations, LstmTrace
from textgym.agents.policies.padded import Padded
from textgym.agents.policies.tape import Tape
from textgym.errors import InputError
from textgym.text.vocabulary import Vocabulary

_SPAN = 11  # steps read at once before finished rows are dropped


class LstmConfig(PolicyConfig):
    """The shape of an LSTM language model."""

    name: Literal["lstm"] = "lstm"
    width: int = Field(200, ge=1, le=8192)
    """Of the word vectors and of each layer."""
    layers: int = Field(2, ge=1, le=16)
    cutoffs: Cutoffs = (2000, 10000)
    """Where the adaptive softmax cuts the vocabulary; none gives a full softmax."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Before, between and after the layers, with one mask for all steps; in likelihood training only."""
    separator: bool = False
    """Read `<eos>` after the prompt, for tasks that answer it rather than continue it."""

    def build(self, vocab: Vocabulary) -> LstmPolicy:
        return LstmPolicy(self, vocab)


class LstmPolicy(Policy):
    """Reads `<eos>`, then the prompt, then its own words. Its state is (h, c) for each layer, top first."""

    config: LstmConfig
    words: WordLayer

    def __init__(self, config: LstmConfig, vocab: Vocabulary) -> None:
        if vocab.source:
            raise InputError("A language model reads prompts in its own words, so it needs shared_vocabulary=true.")
        super().__init__(config, vocab)
        self.continues = not config.separator
        self.words = WordLayer(len(vocab), config.width, config.cutoffs)
        self.layers = nn.ModuleList(nn.LSTM(config.width, config.width) for _ in range(config.layers))

    def blank_state(self, rows: int) -> State:
        return tuple(torch.zeros(2 * len(self.layers), rows, self.config.width, device=self.device))

    def stepper(self) -> Stepper:
        return _LstmStepper(self)

    def read(self, prompts: Padded, completions: Padded, *, dropout: bool = False) -> Reading:
        prompts, (rows, steps) = self.framed(prompts), completions.mask.nonzero().T
        steps = steps + prompts.lengths[rows]  # where each of the completions' words stands
        ids = functional.pad(prompts.ids, (0, completions.ids.shape[1])).index_put((rows, steps), completions.flat)
        outputs, places = self._run_ragged(ids, prompts.lengths + completions.lengths - 1, dropout)
        return WordReading(completions, outputs.index_select(0, places[rows, steps - 1]), self.words)

    def recall(self, prompts: Padded, completions: Padded, tape: Tape) -> Reading:
        if not isinstance(trace := tape.trace, LstmTrace):
            return self.read(prompts, completions)
        features = trace.features(self.words.embed(torch.cat(trace.ids)), list(self.layers.parameters()))
        nodes = torch.cat(trace.drawn_at)[completions.by_step.argsort()]
        return WordReading(completions, features.index_select(0, nodes), self.words)

    def run(self, vectors: Tensor, state: State, *, dropout: bool = False) -> tuple[Tensor, State]:
        """Read (T, B, H) word vectors from a state; give each step's features and the last state."""
        advanced: State = ()
        rate = self.config.dropout * dropout
        for layer, hidden, cell in zip(self.layers, state[-2::-2], state[::-2], strict=True):
            vectors, (hidden, cell) = layer(locked_dropout(vectors, rate), (hidden[None], cell[None]))
            advanced = (hidden[0], cell[0], *advanced)
        return locked_dropout(vectors, rate), advanced

    def framed(self, prompts: Padded) -> Padded:
        """`<eos>`, the prompt, and any separator."""
        ids, extra = prompts.filled(self.vocab.eos_id), int(self.config.separator)
        return Padded(functional.pad(ids, (1, extra), value=self.vocab.eos_id), prompts.lengths + 1 + extra)

    def _run_ragged(self, ids: Tensor, lengths: Tensor, dropout: bool) -> tuple[Tensor, Tensor]:
        """Features for the first `lengths` steps of each row, flat, and each (row, step)'s place among them."""
        order = lengths.argsort(descending=True)
        starts = range(0, int(lengths.max()), _SPAN)
        spans = [
            ids[order[: rounded_up(int((lengths > start).sum()), bits=3)], start : start + _SPAN].T for start in starts
        ]
        vectors = self.words.embed(torch.cat([span.flatten() for span in spans]))
        state, outputs, places, count = self.blank_state(len(ids)), [], torch.zeros_like(ids), 0
        for start, span, inputs in zip(starts, spans, vectors.split([s.numel() for s in spans]), strict=True):
            steps, rows = span.shape
            state = tuple(part[:rows] for part in state)
            features, state = self.run(inputs.view(steps, rows, -1), state, dropout=dropout)
            outputs.append(features.flatten(0, 1))
            numbers = torch.arange(count, count := count + span.numel(), device=ids.device)
            places[order[:rows], start : start + steps] = numbers.view(steps, rows).T
        return torch.cat(outputs), places


class _LstmStepper(WordStepper):
    @torch.no_grad()
    def __init__(self, policy: LstmPolicy) -> None:
        super().__init__(policy.words)
        self._policy, self._layers = policy, []
        for layer in policy.layers:
            input_weight, hidden_weight, input_bias, hidden_bias = layer.parameters()
            # tanh(x) = 2 * sigmoid(2 * x) - 1, so with the candidate's rows doubled one sigmoid serves all gates.
            scale = input_bias.new_tensor([1, 1, 2, 1]).repeat_interleave(policy.config.width)
            weight = torch.cat([input_weight, hidden_weight], 1).mul_(scale[:, None])
            self._layers.append(FrozenLinear(weight, (input_bias + hidden_bias) * scale))

    def recording(self, tape: Tape) -> Stepper:
        return _TracingStepper(self, tape) if self.device.type == "cpu" else self

    def blank_state(self, rows: int) -> State:
        return self._policy.blank_state(rows)

    def begin(self, prompts: Padded) -> State:
        prompts, state = self._policy.framed(prompts), self.blank_state(len(prompts))
        shortest = int(prompts.lengths.min())
        for step, (ids, reading) in enumerate(zip(prompts.ids.T, prompts.mask.T, strict=True)):
            if step < shortest:
                state = self.advance(state, ids)
            else:
                advanced = self.advance(tuple(part[reading] for part in state), ids[reading])
                state = tuple(part.index_put((reading,), new) for part, new in zip(state, advanced, strict=True))
        return state

    def advance(self, state: State, ids: Tensor) -> State:
        return self._step(state, ids)[0]

    def _step(self, state: State, ids: Tensor) -> tuple[State, list[Activations]]:
        below, layers = self.words.embed(ids), []
        advanced: State = ()
        for gates_of, hidden, last_cell in zip(self._layers, state[-2::-2], state[::-2], strict=True):
            gates = gates_of(inputs := torch.cat([below, hidden], 1)).sigmoid_()
            admit, keep, candidate, reveal = gates.chunk(4, 1)
            cell = (keep * last_cell).addcmul_(admit, candidate, value=2).sub_(admit)
            below = (squashed := cell.tanh()) * reveal
            advanced = (below, cell, *advanced)
            layers.append(Activations(inputs, gates, last_cell, squashed))
        return advanced, layers


class _TracingStepper(_LstmStepper):
    """Its state ends in each row's newest node of the trace."""

    def __init__(self, plain: _LstmStepper, tape: Tape) -> None:
        vars(self).update(vars(plain))
        tape.trace = self._trace = LstmTrace()

    def blank_state(self, rows: int) -> State:
        return *super().blank_state(rows), torch.full((rows,), -1)

    def advance(self, state: State, ids: Tensor) -> State:
        advanced, layers = self._step(state[:-1], ids)
        return *advanced, self._trace.add(ids, state[-1], layers, advanced[0])

    def sample(self, state: State, generator: torch.Generator | None = None, tape: Tape | None = None) -> Tensor:
        self._trace.drawn_at.append(state[-1])
        return super().sample(state, generator, tape)
