"""Arrow IPC messages: read without trusting the sizes that they claim, and written to fit Kafka."""

import struct
from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats.documents import Unusable, check_size, too_deep
from pipeline.limits import MAX_MESSAGE_BYTES, MAX_NESTING

MAX_ROWS = 2**20
MAX_UNPACKED_BYTES = 16 * MAX_MESSAGE_BYTES  # of a compressed or dictionary-encoded message
MAX_VALUES = MAX_UNPACKED_BYTES // 8
FIT_BYTES = 950_000  # leaves room for a key and headers under Kafka's default 1 MB

_FILE_MARK = b"ARROW1\0\0"  # the file format is this, a stream, and a footer
_END_MARK = b"\xff\xff\xff\xff\0\0\0\0"
_READ = pa.ipc.IpcReadOptions(use_threads=False, ensure_alignment=pa.ipc.Alignment.DataTypeSpecific)
# In these, a few bytes can stand for any number of values.
_UNSUPPORTED = (pa.UnionType, pa.RunEndEncodedType, pa.ListViewType, pa.LargeListViewType)


def read(value: bytes) -> pa.Table:
    """The table in a message, which is safe to compute on. Raises Unusable."""
    check_size(len(value))
    stream = pa.py_buffer(value).slice(len(_FILE_MARK) if value.startswith(_FILE_MARK) else 0)
    try:
        _check_claims(stream, whole=not value.startswith(_FILE_MARK))
        table = pa.ipc.open_stream(stream, options=_READ).read_all()
        table.validate(full=True)
        if len(set(table.column_names)) < table.num_columns:
            raise ValueError("two columns have the same name")
        check_limit(table.num_rows, MAX_ROWS, "rows")
        unpacked = sum(_unpacked(chunk, 1) for column in table.columns for chunk in column.chunks)
    except (pa.ArrowException, OSError, ValueError, struct.error) as error:
        hint = "; it looks like JSON" if value[:1] in (b"{", b"[") else ""
        raise Unusable("malformed", f"not valid Arrow IPC: {str(error)[:200]!a}{hint}") from None
    check_limit(unpacked, MAX_UNPACKED_BYTES, "bytes once unpacked")
    return table


def check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise Unusable("too_large", f"the message holds {count:,} {unit}; the limit is {limit:,}")


def write(batch: pa.RecordBatch) -> bytes:
    """A stream of one batch without dictionaries. A stream writer would copy it more often."""
    return b"".join([batch.schema.serialize(), batch.serialize(), _END_MARK])


def write_to_fit(
    part: Callable[[int, int], pa.RecordBatch], start: int, stop: int, row_bytes: int
) -> Iterator[tuple[int, bytes]]:
    """Rows from `start` to `stop` as messages that fit, each with its number of rows.

    `part` gives a range of rows, and `row_bytes` is a guess at the size of one.
    """
    step = max(1, int(0.95 * FIT_BYTES) // max(1, row_bytes))
    for first in range(start, stop, step):
        count = min(step, stop - first)
        value = write(part(first, first + count))
        if len(value) <= FIT_BYTES or count == 1:
            yield count, value
        else:
            yield from write_to_fit(part, first, first + count, len(value) // count + 1)


def _check_claims(stream: pa.Buffer, whole: bool) -> None:
    """pyarrow allocates whatever a compressed buffer claims to need, and tells nobody first."""
    source = pa.BufferReader(stream)
    values = size = 0
    for message in pa.ipc.MessageReader.open_stream(source):
        if message.type not in ("record batch", "dictionary"):
            continue
        # The slots are those of Message, DictionaryBatch and RecordBatch in Arrow's Message.fbs.
        metadata = message.metadata.to_pybytes()
        batch = _follow(metadata, _follow_offset(metadata, 0), 2)
        if message.type == "dictionary":
            batch = _follow(metadata, batch, 1)
        values += sum(abs(length) for length, _ in _pairs(metadata, _follow(metadata, batch, 1)))
        compressed = _follow(metadata, batch, 3)
        for offset, length in _pairs(metadata, _follow(metadata, batch, 2)):
            claim = (
                struct.unpack_from("<q", message.body, offset)[0] if compressed and length else 0
            )
            size += max(0, length, claim)
    check_limit(values, MAX_VALUES, "values")
    check_limit(size, MAX_UNPACKED_BYTES, "bytes once unpacked")
    if whole and source.tell() < stream.size:
        raise ValueError("there is more after the end of the stream")


def _follow_offset(flatbuffer: bytes, position: int) -> int:
    return position + int(struct.unpack_from("<I", flatbuffer, position)[0])


def _follow(flatbuffer: bytes, table: int, slot: int) -> int:
    """Where a field of a FlatBuffers table points; 0 if it is not set."""
    if not table:
        return 0
    slots = table - struct.unpack_from("<i", flatbuffer, table)[0]
    if 4 + 2 * slot >= struct.unpack_from("<H", flatbuffer, slots)[0]:
        return 0
    (offset,) = struct.unpack_from("<H", flatbuffer, slots + 4 + 2 * slot)
    return _follow_offset(flatbuffer, table + offset) if offset else 0


def _pairs(flatbuffer: bytes, vector: int) -> Iterator[tuple[int, int]]:
    count = struct.unpack_from("<I", flatbuffer, vector)[0] if vector else 0
    return struct.iter_unpack("<qq", flatbuffer[vector + 4 : vector + 4 + 16 * count])


def _unpacked(array: pa.Array, depth: int) -> int:
    """The bytes that repeated text takes once each copy is written out. Checks the types too."""
    kind = array.type
    if not isinstance(kind, pa.BaseExtensionType) and pa.types.is_primitive(kind):
        return 0
    if pa.types.is_nested(kind) and depth >= MAX_NESTING:
        raise too_deep()
    if isinstance(kind, _UNSUPPORTED):
        raise ValueError(f"the type {kind} is not supported")
    if isinstance(kind, pa.BaseExtensionType):
        return _unpacked(array.storage, depth)
    if isinstance(kind, pa.DictionaryType):
        if pa.types.is_nested(kind.value_type) or _unpacked(array.dictionary, depth):
            raise ValueError(f"the type {kind} is not supported")
        if pa.types.is_primitive(kind.value_type) or not len(array.dictionary):
            return 0
        lengths = pc.binary_length(array.dictionary).take(array.indices)
        return int(pc.sum(lengths).as_py() or 0)
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        views = memoryview(array.buffers()[1] or b"")[: 16 * len(array)].cast("B").cast("I")
        return sum(views[::4])
    if isinstance(kind, pa.StructType):
        return sum(_unpacked(array.field(index), depth + 1) for index in range(kind.num_fields))
    return _unpacked(array.values, depth + 1) if pa.types.is_nested(kind) else 0
