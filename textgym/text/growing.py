"""Tables that grow while envs share them."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from textgym.compiled import Array

SHARED = threading.RLock()
"""Held while anything that envs share is added to."""
if hasattr(os, "register_at_fork"):  # not on Windows
    os.register_at_fork(before=SHARED.acquire, after_in_parent=SHARED.release, after_in_child=SHARED.release)


def made_once[Value](kept: dict[Hashable, Any], key: Hashable, make: Callable[[], Value]) -> Value:
    if key not in kept:
        with SHARED:
            if key not in kept:
                kept[key] = make()
    made: Value = kept[key]
    return made


class Growing:
    """An array that rows are added to, each at the same cost however many there are. Earlier views stay valid."""

    def __init__(self, rows: Array) -> None:
        self.rows = self._room = rows

    def extend(self, more: Array) -> None:
        count, total = len(self.rows), len(self.rows) + len(more)
        if total > len(self._room):
            self._room = np.empty((total + count, *self.rows.shape[1:]), self.rows.dtype)
            self._room[:count] = self.rows
        self._room[count:total] = more
        self.rows = self._room[:total]
