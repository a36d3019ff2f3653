"""Parquet and Arrow files."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.formats.arrow import tables
from pipeline.records import Decoded, Key
from pipeline.sources.lines import key_of
from pipeline.sources.records import Records, key_path
lazy from pipeline.formats.codec import Codec

_CHUNK_BYTES = 2**22
_CHUNK_ROWS = 2**15


def read_parquet(source: IO[bytes]) -> Iterator[Records]:
    file = pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
    if not file.metadata.num_rows:
        return
    group = max(map(file.metadata.row_group, range(file.num_row_groups)), key=_values_per_row)
    rows = min(_CHUNK_ROWS, max(1, _CHUNK_BYTES // (8 * _values_per_row(group))))
    yield from _chunks(file.iter_batches(rows, use_threads=False))


def _values_per_row(group: Any) -> int:
    values = sum(group.column(index).num_values for index in range(group.num_columns))
    return int(max(values, group.total_byte_size // 8) // max(1, group.num_rows)) + 1


def read_arrow(stream: IO[bytes], skip: int) -> Iterator[Records]:
    """The file format is a stream after a mark of `skip` bytes."""
    stream.read(skip)
    return _chunks(pa.ipc.open_stream(stream))


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[Records]:
    number = 1
    for batch in batches:
        batch.validate(full=True)
        for start in range(0, batch.num_rows, _CHUNK_ROWS):
            part = pa.Table.from_batches([batch.slice(start, _CHUNK_ROWS)])
            yield Columns(range(number, number + part.num_rows), part)
            number += part.num_rows


@dataclass
class Columns(Records):
    unit = "row"
    lines: Sequence[int]
    columns: pa.Table

    def values(self) -> list[bytes | None]:
        return [*tables.to_messages(tables.plain_rows(self.columns))]

    def keys(self, field: str) -> list[Key]:
        flat = self.columns
        while any(map(pa.types.is_struct, flat.schema.types)):
            flat = flat.flatten()
        column = flat.column(flat.column_names.index(key_path(field, flat.column_names)))
        return list(map(key_of, tables.to_python(tables.plain(column.combine_chunks()))))

    def table(self) -> pa.Table:
        return self.columns

    def decode(self, codec: Codec) -> Decoded:
        rows = tables.plain_rows(tables.narrow(self.columns, codec.sampler))
        draft = tables.draft(rows, codec.sampler)
        return codec.finish(draft, lambda row: tables.to_messages(rows.slice(row, 1))[0])
