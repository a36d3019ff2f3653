"""Reads samples from an Arrow table a column at a time. Each row stands for a document."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats.decoder import Draft, sound
from pipeline.formats.documents import Unusable
from pipeline.formats.samples import ENCODER, Sampler
from pipeline.records import Floats

JSON_NUMBER = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?"
_UNSURE = math.inf  # out of range, so the sampler gets the row
_TEXTS = (pa.string(), pa.large_string())
_UNPACKED = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_NUMERIC = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)


def narrow(table: pa.Table, sampler: Sampler) -> pa.Table:
    """Only the columns that the sampler looks at."""
    if sampler.settings.root is not None:
        paths = [sampler.settings.root]
    elif sampler.keeps_all:
        return table
    else:
        paths = [feature.path for feature in sampler.shape.features] + sampler.extra_paths
    heads = {path[:end] for path in paths for end, mark in enumerate(path + ".") if mark == "."}
    return table.select([index for index, name in enumerate(table.column_names) if name in heads])


def rows_of(table: pa.Table) -> pa.StructArray:
    if not table.num_columns:
        return pa.repeat(pa.scalar({}, pa.struct([])), table.num_rows)
    columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    return pa.StructArray.from_arrays(columns, fields=list(table.schema))


def unpacked(array: pa.Array) -> pa.Array:
    """Without dictionaries and views, so that a part of it carries only its own values."""
    return _retyped(array, lambda kind: _UNPACKED.get(kind, kind))


def plain(array: pa.Array) -> pa.Array:
    """Unpacked, and with only the types that JSON has: times and decimals become text."""

    def retype(kind: pa.DataType) -> pa.DataType:
        is_time = pa.types.is_temporal(kind) and not pa.types.is_interval(kind)
        return pa.string() if is_time or pa.types.is_decimal(kind) else kind

    return _retyped(unpacked(array), retype)


def _retyped(array: pa.Array, retype: Callable[[pa.DataType], pa.DataType]) -> pa.Array:
    def walk(kind: pa.DataType) -> pa.DataType:
        if isinstance(kind, pa.DictionaryType):
            return walk(kind.value_type)
        if isinstance(kind, pa.BaseExtensionType):
            storage = walk(kind.storage_type)
            return kind if storage == kind.storage_type and not storage.num_fields else storage
        if isinstance(kind, pa.MapType):
            return pa.map_(walk(kind.key_type), walk(kind.item_type))
        if isinstance(kind, pa.StructType):
            return pa.struct([field.with_type(walk(field.type)) for field in kind])
        if isinstance(kind, _LISTS):
            element = walk(kind.value_type)
            return kind if element == kind.value_type else pa.list_(element)
        return retype(kind)

    kind = walk(array.type)
    return array if kind == array.type else array.cast(kind)


@contextmanager
def judging() -> Iterator[None]:
    """What pyarrow cannot convert is a fault of the message, and no reason to stop."""
    try:
        yield
    except (pa.ArrowException, ValueError, KeyError, TypeError, OverflowError) as error:
        if isinstance(error, MemoryError):
            raise
        raise Unusable("malformed", f"a column cannot be read: {str(error)[:200]!a}") from None


def plain_rows(table: pa.Table) -> pa.StructArray:
    """Raises Unusable."""
    with judging():
        return plain(rows_of(table))


def to_python(array: pa.Array) -> list[Any]:
    """The values of a plain array. Raises Unusable."""
    with judging():
        if isinstance(array, pa.StructArray) and array.type.num_fields and not array.null_count:
            # The same dictionaries, made several times sooner.
            columns = zip(*map(to_python, array.flatten()), strict=True)
            return list(map(dict, map(zip, repeat(array.type.names), columns)))
        # Asking for maps as dictionaries slows pyarrow down even where there are none.
        return list(
            array.to_pylist(maps_as_pydicts="strict" if "map<" in str(array.type) else None)
        )


def to_messages(rows: pa.StructArray) -> list[bytes]:
    """Each plain row as JSON."""
    documents = to_python(rows)
    texts = list(map(ENCODER.encode, documents))
    # The encoder writes infinity as null, which would pass for a missing value.
    return [
        ENCODER.encode(_spell_infinity(document)) if b"null" in text else text
        for text, document in zip(texts, documents, strict=True)
    ]


def _spell_infinity(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _spell_infinity(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_spell_infinity, value))
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def column_at(array: pa.Array, path: str | None) -> pa.Array | None:
    """The values at a path, null where there are none; None if that differs from row to row."""
    if path is None:
        return array
    if not isinstance(array, pa.StructArray):
        return None if pa.types.is_nested(array.type) else pa.nulls(len(array))
    found = []
    for end in (end for end, mark in enumerate(path + ".") if mark == "."):
        for index in array.type.get_all_field_indices(path[:end]):
            child = pc.struct_field(array, index) if array.null_count else array.field(index)
            found.append(column_at(child, path[end + 1 :] if end < len(path) else None))
    if len(found) > 1:
        return None
    return found[0] if found else pa.nulls(len(array))


def draft(rows: pa.StructArray, sampler: Sampler) -> Draft:
    """A quick reading of plain rows."""
    blank = Draft.blank(len(rows), sampler)
    fields = column_at(rows, sampler.settings.root)
    if not isinstance(fields, pa.StructArray):
        return blank
    samples, start = blank.samples, 0
    for feature in sampler.shape.features:
        column = column_at(fields, feature.path)
        if column is None:
            return blank
        # Adding zero drops the sign of a zero, as the sampler does.
        np.add(_matrix(column, feature.width), 0.0, out=samples[:, start : start + feature.width])
        start += feature.width

    paths = [*sampler.extra_paths, *([None] if sampler.keeps_all else [])]
    columns = {path: column_at(fields, path) for path in paths}
    if any(column is None for column in columns.values()):
        return blank
    try:
        extras = {path: to_python(column) for path, column in columns.items()}
    except Unusable:
        return blank
    return Draft(samples, sound(samples, sampler), extras)


def _matrix(column: pa.Array, width: int) -> Floats:
    if not isinstance(column.type, _LISTS):
        numbers = _numbers(column)[:, None]
        return numbers if width == 1 else np.where(np.isnan(numbers), numbers, _UNSURE)
    lengths = column.value_lengths()
    fits = (lengths.fill_null(0) if column.null_count else lengths).to_numpy() == width
    if fits.all():
        return _numbers(column.flatten()).reshape(-1, width)
    matrix = np.full((len(column), width), _UNSURE)
    matrix[fits] = _numbers(column.filter(fits).flatten()).reshape(-1, width)
    return matrix


def _numbers(column: pa.Array) -> Floats:
    kind = column.type
    if kind in _TEXTS:
        column = pc.if_else(pc.match_substring_regex(column, f"^{JSON_NUMBER}$"), column, "inf")
    elif not any(test(kind) for test in _NUMERIC):
        return np.full(len(column), _UNSURE)
    if kind != pa.float64():
        column = column.cast(pa.float64(), safe=False)
    numbers: Floats = column.to_numpy(zero_copy_only=False)
    return numbers
