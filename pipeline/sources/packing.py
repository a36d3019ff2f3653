"""Packs records into Arrow messages of many rows each."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from pipeline.formats.arrow import ipc, tables
from pipeline.formats.documents import Unusable, parse_json
from pipeline.formats.samples import fields_of
from pipeline.records import Key
from pipeline.sources import Messages


def pack(chunks: Iterable[Messages], *, keyed: bool, rows: int = 4_096) -> Iterator[Messages]:
    """Turn JSON messages into Arrow messages of up to `rows` rows; `Messages.rows` counts them.

    Every row of a message has the message's key. So give `keyed=True` where keys matter, as for
    the sequences: rows are then grouped by key, and stay in order within each key but not between
    keys. With `keyed=False`, as for Iris, keys are dropped and the order is kept. Nothing is
    yielded until `rows` messages have come, so give fewer for a slow rate.
    """
    keys: list[Key] = []
    values: list[bytes] = []
    for chunk in chunks:
        keys += chunk.keys
        values += (value or b"" for value in chunk.values)
        while len(values) >= rows:
            yield pack_table(table_of(values[:rows]), keys[:rows] if keyed else None)
            del keys[:rows], values[:rows]
    if values:
        yield pack_table(table_of(values), keys if keyed else None)


def pack_table(table: pa.Table, keys: Sequence[Key] | None) -> Messages:
    """Messages that fit Kafka's default limit. With `keys`, each holds one key's rows."""
    rows = tables.unpacked(tables.rows_of(table))
    groups: dict[Key, list[int]] = {}
    for row, key in enumerate(keys or ()):
        groups.setdefault(key, []).append(row)
    packed = [
        (key, value, count)
        for key, part in ({k: rows.take(at) for k, at in groups.items()} or {None: rows}).items()
        for count, value in ipc.write_to_fit(
            partial(_batch, part), 0, len(part), part.nbytes // len(part) + 1
        )
    ]
    return Messages(*map(list, zip(*packed, strict=True)))


def _batch(rows: pa.StructArray, start: int, stop: int) -> pa.RecordBatch:
    return pa.RecordBatch.from_struct_array(rows[start:stop])


def table_of(texts: Sequence[bytes]) -> pa.Table:
    """A row for each JSON text. One that is malformed has only nulls."""
    column = _column(list(map(_fields, texts)))
    if not column.type.num_fields:
        return pa.table({"features": pa.nulls(len(texts))})
    return pa.Table.from_struct_array(column)


def _fields(text: bytes) -> dict[str, Any]:
    try:
        return fields_of(parse_json(text), None) or {}
    except Unusable:
        return {}


def _column(values: list[Any]) -> pa.Array:
    """Where values have no type in common they go as text, which the decoder reads cell by cell."""
    with suppress(pa.ArrowException, OverflowError, UnicodeEncodeError):
        return pa.array(values)
    if all(value is None or isinstance(value, dict) for value in values):
        objects = [value or {} for value in values]
        names = list(dict.fromkeys(chain.from_iterable(objects)))
        children = [_column([each.get(name) for each in objects]) for name in names]
        nulls = pa.array([value is None for value in values])
        return pa.StructArray.from_arrays(children, list(map(_utf8, names)), mask=nulls)
    texts = (v if v is None else _utf8(v) if type(v) is str else json.dumps(v) for v in values)
    return pa.array(texts, pa.string())


def _utf8(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
