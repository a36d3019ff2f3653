"""State as a tree of named arrays: the form of snapshots, summaries and shared models.

Packed, it is a line of JSON that gives the same tree with `[dtype, shape]` for each array, and then
the arrays in that order. So it can be read without knowing which release wrote it.
"""

import io
import math
from typing import Any

import msgspec
import numpy as np

from pipeline.errors import damaged
from pipeline.records import Structs
lazy from pipeline.state import format1

# Each value is an array, a number, bytes or another State. A structured array stands for a State
# of its fields, so the order and padding of those in memory leave no trace.
type State = dict[str, Any]


def pack(state: State) -> bytes:
    arrays: list[np.ndarray] = []

    def index(node: Any) -> Any:
        if isinstance(node, dict):
            return {name: index(child) for name, child in node.items()}
        array = np.asarray(node)
        if array.dtype.names:
            return {name: index(array[name]) for name in array.dtype.names}
        arrays.append(array)
        return array.dtype.str, array.shape

    packed = io.BytesIO()
    packed.write(msgspec.json.encode(index(state)) + b"\n")
    for array in arrays:
        packed.write(np.ascontiguousarray(array).data)
    return packed.getvalue()


def unpack(packed: bytes) -> State:
    """What was packed, in writable copies. An array of no dimensions is a plain value again.

    A table's `columns` are only views: they can be most of the memory, and it copies them itself.
    """
    position = packed.find(b"\n") + 1

    def read(node: Any, is_view: bool = False) -> Any:
        nonlocal position
        if isinstance(node, dict):
            return {name: read(node[name], is_view or name == "columns") for name in node}
        dtype, shape = node
        array = np.frombuffer(packed, dtype, math.prod(shape), position)
        position += array.nbytes
        return array.reshape(shape, copy=not is_view) if shape else array.item()

    try:
        if packed.startswith(b"PLST"):
            return format1.unpack(packed)
        return dict(read(msgspec.json.decode(packed[:position])))
    except (TypeError, ValueError) as error:
        raise damaged(f"its arrays cannot be read ({error})") from error


def fill(target: Structs, source: Any) -> None:
    """Copy stored state into an array, field by field if it is structured."""
    if not target.dtype.names:
        target[...] = source
    for name in target.dtype.names or ():
        fill(target[name], source[name])
