"""Keeps compiled kernels on disk, in place of numba's own cache.

That one misses a change in a kernel's callees, and fails for good once a file is damaged. Here each
file is named after all that went into it and has a checksum. A bad one is simply compiled again.
"""

import hashlib
import inspect
import logging
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

log = logging.getLogger(__name__)

_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
_FOLDER = Path(numba.config.CACHE_DIR or _USER_CACHE / "clustering-pipeline" / "kernels")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        path = self._path(signature, context.codegen())
        with suppress(OSError):
            stored = path.read_bytes()
            checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(code).digest():
                caching._cache_log("[cache] data loaded from %s", path)
                return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        _note_once("Compiling kernels. This happens once, and takes up to a minute.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        assert not compiled.library.has_dynamic_globals, "It holds addresses of this process."
        path, code = self._path(signature, compiled.codegen), serialize.dumps(compiled._reduce())
        try:
            _FOLDER.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=_FOLDER, delete_on_close=False) as draft:
                draft.write(hashlib.sha256(code).digest() + code)
                draft.close()
                Path(draft.name).replace(path)
            caching._cache_log("[cache] data saved to %s", path)
        except OSError:
            _note_once(f"{_FOLDER} cannot be written, so each start compiles. Set NUMBA_CACHE_DIR.")

    def _path(self, signature: Any, codegen: Any) -> Path:
        function = self._function
        parts = [function, *(cell.cell_contents for cell in function.__closure__ or ())]
        sources = [_digest(part.__module__) for part in filter(callable, parts)]
        compiler_used = numba.__version__, sys.version_info[:2], codegen.magic_tuple()
        key = hashlib.sha256(repr((sources, signature, compiler_used)).encode()).hexdigest()
        return _FOLDER / f"{function.__qualname__}-{key[:32]}"


@cache
def _digest(module: str) -> str:
    """Of a module's source, and that of every module of ours that it imports."""
    source = Path(inspect.getfile(sys.modules[module])).read_text(encoding="utf-8")
    imported = re.findall(r"^from (pipeline(?:\.\w+)+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_digest, imported)]).encode()).hexdigest()


@cache
def _note_once(message: str) -> None:
    log.info(message)
