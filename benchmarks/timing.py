"""Time rivals in turn, so that a noisy machine treats them alike."""

import statistics
import time
from collections.abc import Callable


def seconds_each(*rivals: Callable[[], float], rounds: int = 5) -> list[float]:
    """Each rival does some work and returns how many units; this gives its median seconds a unit."""
    times: list[list[float]] = [[] for _ in rivals]
    for _ in range(rounds + 1):
        for rival, taken in zip(rivals, times, strict=True):
            started = time.perf_counter()
            units = rival()
            taken.append((time.perf_counter() - started) / units)
    return [statistics.median(taken[1:]) for taken in times]  # the first round warms caches


def print_header(unit: str) -> None:
    print(f"| work | peer | textgym, {unit} | peer, {unit} | ratio |\n| --- | --- | ---: | ---: | ---: |")


def print_row(work: str, peer: str, ours: float, theirs: float) -> None:
    """`ours` and `theirs` are seconds; they are printed as microseconds."""
    print(f"| {work} | {peer} | {ours * 1e6:,.2f} | {theirs * 1e6:,.2f} | {theirs / ours:,.2f}x |", flush=True)
