"""Time a piece of work beside its peer, in turn, so that a noisy machine treats them alike."""

import ctypes
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_ROUNDS, _SHORTEST_ROUND, _LONG_CALL = 3, 0.06, 3.0  # seconds


class Done(NamedTuple):
    """For work that knows its own time or memory."""

    units: float
    seconds: float | None = None
    megabytes: float | None = None


Work = Callable[[], float | Done]
"""Does something, and gives how many units of it."""


@dataclass(frozen=True)
class Case:
    work: str
    unit: str
    ours: Callable[[], Work]
    """Sets the work up, which is not timed."""
    peer: str = ""
    theirs: Callable[[], Work] | None = None
    apart: bool = False
    """Whether the sides run in processes of their own, as one would reuse the other's memory."""


class Side(NamedTuple):
    seconds: float  # a unit
    megabytes: float


def measure(case: Case) -> list[Side]:
    """In a forked process, so that no case meets another's memory or caches."""
    global _case
    _case = case
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(_measured).result()


def measure_apart(case: Case) -> list[Side]:
    """For two sides that would reuse each other's memory."""
    ctypes.CDLL(None).malloc_trim(0)  # or the smaller would fit in what this process has freed
    return [side for make in (case.ours, case.theirs) for side in measure(Case(case.work, case.unit, make))]


def _measured() -> list[Side]:
    works, peaks, firsts = [], [], []
    for make in filter(None, (_case.ours, _case.theirs)):
        Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
        before = _megabytes("VmRSS")
        works.append(make())
        firsts.append(_round(works[-1]))
        peaks.append(firsts[-1].megabytes or _megabytes("VmHWM") - before)
    rounds = 1 if max(first.seconds for first in firsts) > _LONG_CALL else _ROUNDS
    later = zip(*([_round(work) for work in works] for _ in range(rounds)), strict=True)
    times = [statistics.median(each.seconds / each.units for each in side) for side in later]
    return list(map(Side, times, peaks, strict=True))


def _round(work: Work) -> Done:
    units = seconds = 0.0
    while seconds < _SHORTEST_ROUND:
        started = time.perf_counter()
        done = done if isinstance(done := work(), Done) else Done(done)
        units, seconds = units + done.units, seconds + (done.seconds or time.perf_counter() - started)
    return Done(units, seconds, done.megabytes)


def _megabytes(key: str) -> float:
    return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000
