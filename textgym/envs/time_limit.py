"""Gymnasium's `max_episode_steps` ends an episode as `max_length` does, so that its final reward is paid."""

import sys
from types import FrameType
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit

from textgym.errors import InputError

_PASS_ON_A_RESET = {"reset", "env_reset_passive_checker"}
_RESET_OF_TIME_LIMIT = TimeLimit.reset.__code__


def checked_limit(max_episode_steps: Any) -> int:
    """0 for none, which Gymnasium spells as None or -1."""
    if max_episode_steps in (None, -1):
        return 0
    if not isinstance(max_episode_steps, int | np.integer) or max_episode_steps < 1:
        raise InputError(f"max_episode_steps must be a whole number from 1, not {max_episode_steps!r:.60}.")
    return int(max_episode_steps)


def limit_of_wrappers(env: object) -> int:
    """Called by an env's `reset`: the lowest limit of the `TimeLimit`s that are resetting it, or 0.

    Gymnasium tells an env nothing of its wrappers, so they are looked for among the callers.
    """
    limit = 0
    frame: FrameType | None = sys._getframe(2)
    while frame and (code := frame.f_code).co_name in _PASS_ON_A_RESET:
        if code is _RESET_OF_TIME_LIMIT and (wrapper := frame.f_locals["self"]).unwrapped is env:
            limit = min(limit or sys.maxsize, wrapper._max_episode_steps)
        frame = frame.f_back
    return limit
