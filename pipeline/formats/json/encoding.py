"""Runs the writer over a batch of results."""

from itertools import chain
from typing import Any

import msgspec
import numpy as np

from pipeline.formats.json import writer
from pipeline.formats.samples import ENCODER
from pipeline.records import KEPT, Bytes, Encoded, Ints

_unpack = msgspec.msgpack.Decoder(list[bytes]).decode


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
    count = len(columns["offset"])
    text, fields, numbers, before = bytearray(), [], [], "{"

    def add_field(kind: int, width: int, lines: bytes = b"") -> None:
        fields.append((kind, width, len(text), len(text) + len(before)))
        text.extend(before.encode() + lines)

    for name, column in columns.items():
        before += f'"{name}":'
        if isinstance(column, np.ndarray) and not column.ndim:
            before += f"{column},"
            continue
        if len(column) != count:  # the writer checks no bounds
            raise ValueError("The outcome does not have one row for each sample.")
        if isinstance(column, list):
            lines = b"\n".join([*column, b""]) if name == KEPT else ENCODER.encode_lines(column)
            add_field(writer.LINE, 0, lines)
            before = ","
        else:
            is_real, is_row = column.dtype.kind == "f", column.ndim == 2
            numbers.append(column.astype(float if is_real else int, copy=False).view(np.uint64))
            before += "[" * is_row
            add_field(writer.FLOAT if is_real else writer.INTEGER, column.shape[1] if is_row else 1)
            before = "]" * is_row + ","
    before = before[:-1] + "}"
    add_field(writer.INTEGER, 0)

    table, words = np.array(fields), np.column_stack(numbers)
    row_bytes = sum(end - start for _, _, start, end in fields) + writer.SPARE_BYTES
    row_bytes += writer.NUMBER_BYTES * words.shape[1]
    out = np.empty((count + 1) * row_bytes + len(text), np.uint8)
    return out[: writer.write(table, np.frombuffer(text + bytes(8), np.uint8), words, packed, out)]
