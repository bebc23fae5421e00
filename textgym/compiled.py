"""The one way textgym compiles a loop."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numpy.typing import NDArray

Array = NDArray[Any]

# Casts within kernels. An unsigned index spares numba's test for a negative one.
signed, unsigned = cast(Callable[[Any], int], np.int64), cast(Callable[[Any], int], np.uint64)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with numba and cache on disk. Kernels check no bounds: their callers must."""
    return _compiled(function)


def in_place_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """For a step. It may not allocate, so it counts no references, and a call with many arrays is cheap."""
    return _compiled(function, _nrt=False)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel's helper. It may not allocate, so it counts no references and passing it arrays costs nothing."""
    return _compiled(function, forceinline=True, _nrt=False)


def inlined_sum[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that may add numbers in any order, which lets a long sum use SIMD."""
    return _compiled(function, forceinline=True, _nrt=False, fastmath={"reassoc", "contract"})


def _compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    compiled = numba.njit(error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # no folder can be written, so each process compiles anew
        compiled._cache = _SharedCache(function)
    return cast(Function, compiled)


class _SharedCache(FunctionCache):  # type: ignore[misc]
    """numba's own fails on a full disk, and two processes that save at once can swap two signatures' code."""

    def save_overload(self, sig: Any, data: Any) -> None:
        from filelock import FileLock

        folder = Path(self.cache_path)
        with contextlib.suppress(OSError), FileLock(folder / "kernels.lock"):
            try:
                super().save_overload(sig, data)
            except OSError:  # an index may now name an older version's code
                for index in folder.glob("*.nbi"):
                    index.unlink()
