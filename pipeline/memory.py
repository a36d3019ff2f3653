"""Memory settings for a process that handles batch after batch."""

import ctypes
import gc
import os

# glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD.
_MALLOC_OPTIONS = {-1: 256 * 2**20, -2: 4 * 2**20, -3: 32 * 2**20}
_LIBC = ctypes.CDLL(None)


def tune_for_batches() -> None:
    # Messages come by the ten thousand and form no cycles, so a batch alone sets off no search.
    gc.set_threshold(25_000)
    # Keep freed memory for the next batch. Faulting it in again can cost a third of the time.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if mallopt := getattr(_LIBC, "mallopt", None):
        for option, value in _MALLOC_OPTIONS.items():
            mallopt(option, value)


def release_freed() -> None:
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)
