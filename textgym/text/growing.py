"""An array that rows are added to."""

import numpy as np

from textgym.compiled import Array


class Growing:
    """Room is doubled as needed, so a row costs the same however many there are. Earlier views stay valid."""

    def __init__(self, rows: Array) -> None:
        self.rows = self._room = rows

    def extend(self, more: Array) -> None:
        count, total = len(self.rows), len(self.rows) + len(more)
        if total > len(self._room):
            self._room = np.empty((total + count, *self.rows.shape[1:]), self.rows.dtype)
            self._room[:count] = self.rows
        self._room[count:total] = more
        self.rows = self._room[:total]
