"""The one way that kernels are compiled. No fast-math: results must not vary.

With NUMBA_DISABLE_JIT=1 they run as plain Python, for debugging and coverage.
"""

from collections.abc import Callable
from threading import Thread
from typing import Any, cast

import numba
import numpy as np
from numba import extending
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from pipeline.native.cache import KernelCache

type Function = Callable[..., Any]


def kernel[F: Function](function: F) -> F:
    """Compiled on first use."""
    return _compile(function)


def loop[F: Function](function: F) -> F:
    """A kernel that allocates nothing, and so need not count references to its arrays."""
    return _compile(function, _nrt=False)


def routine[F: Function](function: F) -> F:
    """As `loop`, but only for other kernels to call, which is quicker to compile."""
    return _compile(function, _nrt=False, forceinline=False, no_cpython_wrapper=True)


def inline[F: Function](function: F) -> F:
    """As `routine`, but compiled into its callers."""
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def macro[F: Function](function: F) -> F:
    """Pasted into its callers before types are known. A real call would return records by value."""
    return _compile(function, inline="always")


def intrinsic[F: Function](declare: Function) -> Callable[[F], F]:
    """Compile a function as `declare` spells out in LLVM. Its body does the same slowly."""
    return lambda plain: plain if numba.config.DISABLE_JIT else extending.intrinsic(declare)


def prepare_in_background() -> None:
    """numba takes half a second to set itself up for the first kernel. Do that amid other waits."""
    Thread(target=global_compiler_lock(cpu_target.target_context.refresh)).start()


def _compile[F: Function](function: F, **options: Any) -> F:
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)  # compiled code wraps without a word
    common = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**common, **options)(function)
    # Otherwise each constant that a caller passes has the function compiled once more.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, named: resolve(
        tuple(map(numba.types.unliteral, args)), named
    )
    dispatcher._cache = KernelCache(function)
    return cast(F, dispatcher)
