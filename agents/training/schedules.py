"""Numbers that change over a run."""

from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat

Fraction = Annotated[float, Field(ge=0, le=1)]
Schedule = NonNegativeFloat | Annotated[dict[Fraction, NonNegativeFloat], Field(min_length=1)]
"""A constant, or values at fractions of the run, joined by straight lines: `{0: 1.0, 1: 0.0}`."""
ShareSchedule = Fraction | Annotated[dict[Fraction, Fraction], Field(min_length=1)]
"""One that stays from 0 to 1."""


def value_at(schedule: Schedule, progress: float) -> float:
    if not isinstance(schedule, dict):
        return schedule
    fractions, values = zip(*sorted(schedule.items()), strict=True)
    return float(np.interp(progress, fractions, values))
