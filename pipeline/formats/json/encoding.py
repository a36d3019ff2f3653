"""Runs the writer over a batch of results."""

import math
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from pipeline.formats.json import writer
from pipeline.formats.samples import ENCODER
from pipeline.records import KEPT, Bytes, Encoded, Ints

_unpack = msgspec.msgpack.Decoder(list[bytes]).decode
_NUMBERS = {"f": (writer.FLOAT, np.float64), "i": (writer.INTEGER, np.int64)}  # by numpy's kind


class _Field(NamedTuple):
    name: str
    kind: int = writer.NOTHING
    shape: tuple[int, ...] = ()  # of one sample's value
    constant: int | None = None


def result_lines(columns: dict[str, Any]) -> bytes:
    """A line of JSON for each sample."""
    return _write(columns, packed=False).tobytes()


def result_messages(columns: dict[str, Any], origins: Ints) -> Encoded:
    """The same lines apart."""
    packed = _write(columns, packed=True)
    # Unpacking takes a quarter of the time that splitting would. It waits until the values are
    # sent, so that they are still in the processor's cache by then.
    values = chain.from_iterable(map(_unpack, [packed.data]))
    return Encoded(values, origins, len(packed))


def _write(columns: dict[str, Any], packed: bool) -> Bytes:
    count, fields, numbers, lines = len(columns["offset"]), [], [], []
    for name, column in columns.items():
        if isinstance(column, list):
            text = b"\n".join([*column, b""]) if name == KEPT else ENCODER.encode_lines(column)
            lines.append(text)
            fields.append(_Field(name, writer.LINE))
        elif column.ndim:
            kind, dtype = _NUMBERS[column.dtype.kind]
            numbers.append(np.asarray(column, dtype).ravel().view(np.uint64))
            fields.append(_Field(name, kind, column.shape[1:]))
        else:
            fields.append(_Field(name, constant=int(column)))
        if fields[-1].constant is None and len(column) != count:  # the writer checks no bounds
            raise ValueError("The outcome does not have one row for each sample.")
    template, row_bytes = _template(*fields)
    cursors = np.array(list(accumulate(map(len, lines), initial=0)))
    texts = np.frombuffer(b"".join(lines), np.uint8)
    out = np.empty((count + 1) * row_bytes + len(texts), np.uint8)
    values = np.concatenate(numbers), texts, cursors
    return out[: writer.write(count, template, values, packed, out)]


@lru_cache
def _template(*fields: _Field) -> tuple[tuple[Ints, Bytes], int]:
    """What the writer takes, and the most bytes of a result besides its lines."""
    steps, text, before, columns = [], b"", "{", 0
    for name, kind, shape, constant in fields:
        before += f'"{name}":' + "[" * len(shape) + ("" if constant is None else f"{constant},")
        if constant is None:
            for place in range(width := math.prod(shape)):
                steps.append((len(text), len(text) + len(before), kind, columns, width, place))
                text, before = text + before.encode(), ","
            before, columns = "]" * len(shape) + ",", columns + width * (kind != writer.LINE)
    steps.append((len(text), len(text) + len(before), writer.NOTHING, 0, 0, 0))
    text += before[:-1].encode() + b"}" + bytes(16)  # the writer reads beyond the end
    most_bytes = len(text) + writer.NUMBER_BYTES * len(steps)
    return (np.array(steps), np.frombuffer(text, np.uint8)), most_bytes
