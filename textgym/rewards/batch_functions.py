"""Call a reward function as TRL's trainers do: once for a batch, with a list for each column."""

import asyncio
import functools
import inspect
import threading
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from textgym.compiled import Array
from textgym.errors import InputError
from textgym.rewards.batch import Batch, Completion, Scorer
from textgym.rewards.user_code import failure

_PROVIDED = ("prompts", "completions", "completion_ids", "trainer_state", "log_metric", "log_extra")


@dataclass
class TrainerState:
    """How far training is, and what the functions have logged in this update."""

    global_step: int = 0
    max_steps: int = 1
    epoch: float = 0.0
    metrics: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    columns: dict[str, list[Any]] = field(default_factory=dict)

    def log_metric(self, name: str, value: float) -> None:
        self.metrics[name].append(float(value))

    def log_extra(self, column: str, values: list[Any]) -> None:
        self.columns.setdefault(column, list(values))


TRAINER_STATE: ContextVar[TrainerState | None] = ContextVar("trainer_state", default=None)


def is_batched(function: Callable[..., Any]) -> bool:
    """Whether it names the completions or their ids, or takes nothing but keywords."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # written in C
        return False
    only_keywords = [each.kind for each in parameters.values()] == [inspect.Parameter.VAR_KEYWORD]
    return only_keywords or not parameters.keys().isdisjoint({"completions", "completion_ids"})


def required_columns(function: Callable[..., Any]) -> list[str]:
    named = (each for each in _named_parameters(function) if each.default is each.empty)
    return [each.name for each in named if each.name not in _PROVIDED]


def batch_scorer(function: Callable[..., Any], key: str, batch: Batch) -> Scorer:
    def score(due: Array, known: Array, scores: Array) -> None:
        if rows := np.flatnonzero(due).tolist():
            values = call(function, key, _arguments(function, batch, rows))
            scores[rows] = [
                batch.skip(row) if value is None else value for row, value in zip(rows, values, strict=True)
            ]

    return score


def call(function: Callable[..., Any], key: str, arguments: dict[str, Any]) -> list[float | None]:
    """With those of the arguments that it takes. It must give a number or None for each completion."""
    count, parameters = len(arguments["completions"]), inspect.signature(function).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        arguments = {name: value for name, value in arguments.items() if name in parameters}
    try:
        result = function(**arguments)
        result = _awaited(result) if inspect.iscoroutine(result) else result
    except Exception as error:
        raise InputError(
            f"The reward {key!r} failed with {failure(error)}. It is given a list for each of: {', '.join(arguments)}."
        ) from error
    values = result.tolist() if hasattr(result, "tolist") else result
    if not isinstance(values, list | tuple) or len(values) != count:
        gave = f"{len(values):,} values" if isinstance(values, list | tuple) else f"{values!r:.60}"
        raise InputError(f"The reward {key!r} gave {gave} for {count:,} completions. It must list one for each.")
    for value in values:
        if value is not None and (isinstance(value, str) or not hasattr(value, "__float__") or np.ndim(value)):
            raise InputError(f"The reward {key!r} gave {value!r:.60} for a completion. It must give a number or None.")
    return [None if value is None else float(value) for value in values]


def _named_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function).parameters.values()
    return [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]


def _arguments(function: Callable[..., Any], batch: Batch, rows: list[int]) -> dict[str, Any]:
    """A row that lacks a column has None there. A parameter finds its column in any letter case."""
    completions, state = [Completion(batch, row) for row in rows], TRAINER_STATE.get() or TrainerState()
    columns = (batch.source or batch).examples.columns()
    named = [each.name for each in _named_parameters(function) if each.name not in _PROVIDED]
    names = [*map(str, columns), *(name for name in named if name.lower() in {str(each).lower() for each in columns})]
    arguments: dict[str, Any] = {name: [each.fields.get(name) for each in completions] for name in names}
    if "references" in named:
        arguments.setdefault("references", [each.references for each in completions])
    prompts = [each.prompt for each in completions]
    texts = [
        each.text if isinstance(prompt, str) else [{"role": "assistant", "content": each.text}]
        for prompt, each in zip(prompts, completions, strict=True)
    ]
    ids = batch.actions and [batch.actions[0][row, : batch.actions[1][row]].tolist() for row in rows]
    provided = prompts, texts, ids, state, state.log_metric, state.log_extra
    return arguments | dict(zip(_PROVIDED, provided, strict=True))


def _awaited(coroutine: Coroutine[Any, Any, Any]) -> Any:
    return asyncio.run_coroutine_threadsafe(coroutine, _event_loop()).result()


@functools.cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One that outlives a call, as the clients that a function keeps expect."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
