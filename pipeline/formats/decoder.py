"""Completes what a quick decoder began, judging one at a time the rows that it left."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import NoneType
from typing import Any

import msgspec
import numpy as np

from pipeline.formats.documents import Unusable
from pipeline.formats.samples import ENCODER, MAX_KEPT_BYTES, Sampler, to_json, to_label
from pipeline.limits import MAX_MAGNITUDE
from pipeline.records import Decoded, Flags, Floats, Rejection

TOMBSTONE = sentinel("TOMBSTONE")


@dataclass(frozen=True, slots=True)
class Draft:
    """A quick reading of some rows. Only the rows that are `sure` need mean anything."""

    samples: Floats
    sure: Flags
    # The values at each of the sampler's extra paths, and under None the whole object.
    extras: dict[str | None, list[Any]] = field(default_factory=dict)

    @classmethod
    def blank(cls, count: int, sampler: Sampler) -> Draft:
        return cls(np.empty((count, sampler.shape.width)), np.zeros(count, np.bool_))


def sound(samples: Floats, sampler: Sampler) -> Flags:
    """Which rows the sampler would accept, if NaN stands for a missing value."""
    if not samples.size or (samples.min() >= -MAX_MAGNITUDE and samples.max() <= MAX_MAGNITUDE):
        return np.ones(len(samples), np.bool_)
    good = np.abs(samples) <= MAX_MAGNITUDE
    if sampler.settings.on_missing == "reject":
        return np.asarray(good.all(axis=1))
    return np.asarray((good | np.isnan(samples)).all(axis=1) & good.any(axis=1))


class Finisher:
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        names = {f"field{index}": name for index, name in enumerate(sampler.kept_paths)}
        # A struct is quicker to make and encode than a dict, but cannot have just any names.
        plain = all(msgspec.json.encode(name)[1:-1] == name.encode() for name in names.values())
        self._kept_object: Callable[..., Any] = (
            msgspec.defstruct("Kept", list(names), rename=names, gc=False)
            if plain
            else lambda *values: dict(zip(names.values(), values, strict=True))
        )

    def finish(self, draft: Draft, read: Callable[[int], Any]) -> Decoded:
        """`read` gives a row's document, or TOMBSTONE, or raises Unusable."""
        samples, accepted = draft.samples, draft.sure
        labels = None if self._sampler.label_path is None else self._labels(draft)
        kept = self._kept(draft) if self._sampler.settings.keep else None
        rejections = []
        skipped: Counter[str] = Counter()
        for row in np.flatnonzero(~accepted).tolist():
            try:
                document = read(row)
                sample = None if document is TOMBSTONE else self._sampler.sample(document)
            except Unusable as problem:
                rejections.append(Rejection(row, problem.reason, problem.detail))
                continue
            if sample is None:
                skipped["tombstone" if document is TOMBSTONE else "deletion"] += 1
                continue
            samples[row], accepted[row] = sample.numbers, True
            if labels is not None:
                labels[row] = sample.label
            if kept is not None:
                kept[row] = sample.kept
        rows = np.arange(len(accepted))
        decoded = Decoded(samples, rows, None, labels, kept, rejections, skipped)
        return decoded.select(accepted) if rejections or skipped else decoded

    def _labels(self, draft: Draft) -> list[Any]:
        if not draft.extras:
            return [None] * len(draft.sure)
        column = draft.extras[self._sampler.label_path]
        try:
            if set(map(type, column)) <= {NoneType, int, str}:
                return list(map({value: to_label(value) for value in set(column)}.get, column))
        except Unusable:
            pass
        return _each(to_label, column, draft.sure)

    def _kept(self, draft: Draft) -> list[Any]:
        if not draft.extras:
            return [None] * len(draft.sure)
        if self._sampler.keeps_all:
            objects = draft.extras[None]
        else:
            columns = (draft.extras[path] for path in self._sampler.kept_paths.values())
            objects = list(map(self._kept_object, *columns, strict=True))
        try:
            texts = list(map(ENCODER.encode, objects))
            if max(map(len, texts), default=0) <= MAX_KEPT_BYTES:
                return texts
        except UnicodeEncodeError, TypeError:
            pass
        return _each(to_json, objects, draft.sure)


def _each(convert: Callable[[Any], Any], column: Sequence[Any], sure: Flags) -> list[Any]:
    """Convert each value, and leave to the sampler the rows in which that fails."""
    converted: list[Any] = [None] * len(column)
    for row, value in enumerate(column):
        try:
            converted[row] = convert(value)
        except Unusable:
            sure[row] = False
    return converted
