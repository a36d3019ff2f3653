"""Arrow messages of many samples each, in and out."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.formats.arrow import ipc, tables
from pipeline.formats.decoder import Finisher
from pipeline.formats.documents import Unusable
from pipeline.formats.samples import MAX_KEPT_BYTES, Sampler, too_much_kept
from pipeline.records import KEPT, Decoded, Encoded, Ints, Rejection

_ROWS_FOR_SET_UP = 1_000
_VALUES_IN_A_RUN = 2**20


def leading_rows(value: bytes) -> Iterator[Any]:
    """Enough of a message's rows to find a shape in, as documents. Raises Unusable."""
    table = ipc.read(value)
    for start in range(0, min(table.num_rows, _ROWS_FOR_SET_UP), 50):
        yield from documents(table.slice(start, 50))


def documents(table: pa.Table) -> list[Any]:
    return tables.to_python(tables.plain_rows(table))


class ArrowCodec:
    def __init__(self, sampler: Sampler) -> None:
        self._keeper = sampler
        # Kept fields stay in Arrow's types, so the sampler need not make JSON of them.
        self._sampler = Sampler(replace(sampler.settings, keep=()), sampler.shape)
        self._finisher = Finisher(self._sampler)

    def decode(self, values: list[bytes | None]) -> Decoded:
        """`kept` maps the position of a message to the kept fields of all its rows."""
        parts: list[Decoded] = []
        rejections: list[Rejection] = []
        skipped: Counter[str] = Counter()
        # pyarrow's cost is mostly for each call, so small messages of one schema go together.
        run: dict[int, pa.Table] = {}
        schema, size = None, 0
        for position, value in enumerate(values):
            try:
                table = None if value is None else ipc.read(value)
                if table is None or not table.num_rows:
                    skipped["tombstone" if table is None else "empty"] += 1
                    continue
                count = table.num_rows * self._sampler.shape.width
                ipc.check_limit(count, ipc.MAX_VALUES, "values")
            except Unusable as problem:
                rejections.append(Rejection(position, problem.reason, problem.detail))
                continue
            if run and (size + count > _VALUES_IN_A_RUN or not table.schema.equals(schema)):
                parts += self._decode_run(run)
                run, size = {}, 0
            run[position], schema, size = table, table.schema, size + count
        parts += self._decode_run(run) if run else [self._without_samples([])]

        rejections += (rejection for part in parts for rejection in part.rejections)
        labels = [label for part in parts for label in part.labels or ()]
        kept = {position: fields for part in parts for position, fields in part.kept.items()}
        return Decoded(
            _joined([part.samples for part in parts]),
            _joined([part.origins for part in parts]),
            _joined([part.rows for part in parts]),
            None if self._sampler.label_path is None else labels,
            kept if self._keeper.settings.keep else None,
            sorted(rejections, key=lambda rejection: rejection.message),
            sum((part.skipped for part in parts), skipped),
        )

    def _decode_run(self, run: dict[int, pa.Table]) -> list[Decoded]:
        try:
            return [self._decode_together(run)]
        except Unusable as problem:
            if len(run) > 1:  # one of them spoils the run
                return [part for at in run for part in self._decode_run({at: run[at]})]
            rejections = [Rejection(at, problem.reason, problem.detail) for at in run]
            return [self._without_samples(rejections)]

    def _without_samples(self, rejections: list[Rejection]) -> Decoded:
        samples, nothing = np.empty((0, self._sampler.shape.width)), np.empty(0, np.int64)
        return Decoded(samples, nothing, nothing, kept={}, rejections=rejections)

    def _decode_together(self, run: dict[int, pa.Table]) -> Decoded:
        rows = tables.plain_rows(tables.narrow(pa.concat_tables(run.values()), self._sampler))
        part = self._finisher.finish(
            tables.draft(rows, self._sampler), lambda row: tables.to_python(rows.slice(row, 1))[0]
        )
        counts = [table.num_rows for table in run.values()]
        starts = dict(zip(run, accumulate(counts, initial=0), strict=False))
        kept = {}
        if self._keeper.settings.keep and len(part.origins):
            kept = {position: self._kept(table) for position, table in run.items()}
            sizes = (_oversized(kept[position], start) for position, start in starts.items())
            part = _without(part, dict(chain.from_iterable(sizes)))

        positions = np.repeat(list(run), counts)
        numbers = np.arange(len(rows)) - np.repeat(list(starts.values()), counts)
        bad: dict[tuple[int, str], dict[int, str]] = {}
        for each in sorted(part.rejections, key=lambda each: each.message):
            details = bad.setdefault((int(positions[each.message]), each.reason), {})
            details[int(numbers[each.message])] = each.detail
        rejections = [_reject_rows(at, run[at], reason, bad[at, reason]) for at, reason in bad]
        if len(part.origins) < len(rows):
            positions, numbers = positions[part.origins], numbers[part.origins]
        return replace(part, origins=positions, rows=numbers, kept=kept, rejections=rejections)

    def _kept(self, table: pa.Table) -> pa.StructArray:
        keeper = self._keeper
        with tables.judging():
            rows = tables.unpacked(tables.rows_of(tables.narrow(table, keeper)))
        fields = tables.column_at(rows, keeper.settings.root)
        if isinstance(fields, pa.StructArray):
            if keeper.keeps_all:
                return fields
            columns = [tables.column_at(fields, path) for path in keeper.kept_paths.values()]
            if all(column is not None for column in columns):
                return pa.StructArray.from_arrays(columns, names=list(keeper.kept_paths))
        raise Unusable("malformed", "each kept field must be one column, or one field of a struct")


def result_messages(columns: dict[str, Any], origins: Ints) -> Encoded:
    """Each message's results are cut and written apart from its neighbours'."""

    def part(message: int, start: int, stop: int) -> pa.RecordBatch:
        arrays = [
            column[message].take(columns["row"][start:stop])
            if name == KEPT
            else _result_array(column, start, stop)
            for name, column in columns.items()
        ]
        return pa.RecordBatch.from_arrays(arrays, list(columns))

    numeric = [column for column in columns.values() if isinstance(column, np.ndarray)]
    row_bytes = sum(column.itemsize * math.prod(column.shape[1:]) for column in numeric)
    bounds = np.searchsorted(origins, np.arange(origins[-1] + 2 if len(origins) else 0)).tolist()
    results = [
        (message, value)
        for message, (start, stop) in enumerate(pairwise(bounds))
        for _, value in ipc.write_to_fit(partial(part, message), start, stop, row_bytes)
    ]
    values, messages = [value for _, value in results], [at for at, _ in results]
    return Encoded(values, np.array(messages, np.int64), sum(map(len, values)))


def _result_array(column: Any, start: int, stop: int) -> Any:
    if isinstance(column, list):
        return _labels(column[start:stop])
    if column.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(column[start:stop].ravel(), column.shape[1])
    return column[start:stop] if column.ndim else np.full(stop - start, column)


def _joined(arrays: list[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _labels(labels: Any) -> pa.Array:
    """Integers if every label is one, else text."""
    if set(map(type, labels)) <= {int, type(None)}:
        return pa.array(labels, pa.int64() if any(x is not None for x in labels) else pa.null())
    return pa.array([None if label is None else str(label) for label in labels], pa.string())


def _oversized(kept: pa.StructArray, start: int) -> Iterator[tuple[int, Unusable]]:
    """The rows, numbered from `start`, whose kept fields would not fit a result even alone."""
    if kept.nbytes <= MAX_KEPT_BYTES:
        return
    if len(kept) == 1:
        yield start, too_much_kept(kept.nbytes)
    else:
        half = len(kept) // 2
        yield from _oversized(kept[:half], start)
        yield from _oversized(kept[half:], start + half)


def _without(part: Decoded, problems: dict[int, Unusable]) -> Decoded:
    if not problems:
        return part
    stays = ~np.isin(part.origins, list(problems))
    rejections = [
        Rejection(row, problems[row].reason, problems[row].detail)
        for row in part.origins[~stays].tolist()
    ]
    return replace(part.select(stays), rejections=[*part.rejections, *rejections])


def _reject_rows(position: int, table: pa.Table, reason: str, details: dict[int, str]) -> Rejection:
    """One rejection for all the rows of a message that share a reason."""
    first, *others = rows = tuple(details)
    detail = f"row {first}: {details[first]}" + (f" (and {len(others):,} more)" if others else "")
    with tables.judging():
        bad = tables.unpacked(tables.rows_of(table)).take(pa.array(rows))
        remainder = ipc.write(pa.RecordBatch.from_struct_array(bad))
    return Rejection(position, reason, detail, rows, remainder)
