"""The one way that kernels are compiled and cached. No fast-math: results must not vary.

numba checks only a kernel's own file before it reuses cached code, so a change in a kernel that it
calls would go unnoticed. Each module therefore gets a cache folder named after its source and that
of every module of ours that it imports.
"""

import hashlib
import logging
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from threading import Thread
from typing import Any, cast

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

log = logging.getLogger(__name__)

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
_CACHE = Path(numba.config.CACHE_DIR or _USER_CACHE / "clustering-pipeline" / "kernels")


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiled on first use."""
    return _compile(function)


def loop[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references to its arrays."""
    return _compile(function, _nrt=False)


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """As `loop`, but only for other kernels to call, which is quicker to compile."""
    return _compile(function, _nrt=False, forceinline=False, no_cpython_wrapper=True)


def step[Function: Callable[..., Any]](function: Function) -> Function:
    """As `routine`, but compiled into its callers."""
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def macro[Function: Callable[..., Any]](function: Function) -> Function:
    """Pasted into its callers before types are known. A real call would return records by value."""
    return _compile(function, inline="always")


def prepare_in_background() -> None:
    """numba takes half a second to set itself up for the first kernel. Do that amid other waits."""
    Thread(target=global_compiler_lock(cpu_target.target_context.refresh)).start()


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    common = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**common, **options)(function)
    # Otherwise each constant that a caller passes has the function compiled once more.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, named: resolve(
        tuple(map(numba.types.unliteral, args)), named
    )
    # numba reads this setting as caching is turned on; the caller's own code keeps its value.
    previous = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_CACHE / _digest(function.__module__))
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        _note_once("No folder can be written, so every start compiles. Set NUMBA_CACHE_DIR to one.")
    finally:
        numba.config.CACHE_DIR = previous
    return cast(Function, dispatcher)


@cache
def _digest(module: str) -> str:
    path = Path(__file__).parents[1] / f"{module.replace('.', '/')}.py"
    source = path.read_text(encoding="utf-8")
    imported = re.findall(r"^from (pipeline(?:\.\w+)+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_digest, imported)]).encode()).hexdigest()[:16]


@cache
def _note_once(message: str) -> None:
    log.info(message)


class _ExplainTheWait(event.Listener):  # type: ignore[misc]
    def on_start(self, compiling: Any) -> None:
        if compiling.data["dispatcher"].py_func.__module__.startswith("pipeline."):
            _note_once("Compiling kernels. This happens once, and takes up to a minute.")

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _ExplainTheWait())
