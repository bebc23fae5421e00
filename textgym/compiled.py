"""The one way textgym compiles a loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
_INLINED = {"cache": True, "error_model": "numpy", "forceinline": True, "_nrt": False}

# Casts within kernels. An unsigned index spares numba's test for a negative one.
signed, unsigned = cast(Callable[[Any], int], np.int64), cast(Callable[[Any], int], np.uint64)


def kernel(function: Function) -> Function:
    """Compile with numba and cache on disk. Kernels check no bounds: their callers must."""
    return cast(Function, numba.njit(cache=True, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """A kernel's helper. It may not allocate, so it counts no references and passing it arrays costs nothing."""
    return cast(Function, numba.njit(**_INLINED)(function))


def inlined_sum(function: Function) -> Function:
    """A helper that may add numbers in any order, which lets a long sum use SIMD."""
    return cast(Function, numba.njit(**_INLINED, fastmath={"reassoc", "contract"})(function))
