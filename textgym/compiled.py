"""The one way textgym compiles a loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile with numba and cache on disk. Kernels check no bounds: their callers must."""
    return cast(Function, numba.njit(cache=True, error_model="numpy")(function))


def summing_kernel(function: Function) -> Function:
    """A kernel that may add numbers in any order, which lets long sums use SIMD."""
    return cast(Function, numba.njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract"})(function))


def inlined(function: Function) -> Function:
    """A kernel's helper, compiled into its callers so that passing it arrays costs nothing."""
    return cast(Function, numba.njit(forceinline=True, cache=True, error_model="numpy")(function))
