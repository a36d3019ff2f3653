"""The steps that change an engine, in the form in which they are logged."""

from typing import Any, Self

import msgspec
import numpy as np

from pipeline.records import Batch, Key, Label, Outcome

_STEP_COST, _SAMPLE_COST = 1024, 48  # the work of replay, as if it were bytes to read


class IdChange(msgspec.Struct, array_like=True):
    key: Key
    cluster: int
    generation: int
    row: int = 0  # how many samples of its step came before it


class Learn(msgspec.Struct, tag="learn"):
    """Samples, and what was published about them."""

    samples: memoryview
    keys: list[Key] | None
    timestamps: memoryview | None
    labels: list[Label | None] | None
    clusters: memoryview | None = None  # format 1 did not log these, nor the changes
    changes: list[IdChange] = []

    @classmethod
    def of(cls, batch: Batch, outcome: Outcome) -> Self:
        return cls(
            _bytes(batch.samples, "<f8"),
            None if batch.keys is None else list(batch.keys),
            None if batch.timestamps is None else _bytes(batch.timestamps, "<i8"),
            None if batch.labels is None else list(batch.labels),
            _bytes(outcome.clusters, "<i2"),
            [IdChange(r.key, r.cluster, r.generation, r.row) for r in outcome.reassignments],
        )

    def batch(self, width: int) -> Batch:
        # Copies, because the kernels are compiled for arrays that can be written to.
        samples = np.frombuffer(self.samples, "<f8").reshape(-1, width).copy()
        timestamps = np.frombuffer(self.timestamps, "<i8").copy() if self.timestamps else None
        return Batch(samples, self.keys, timestamps, self.labels)


class Adopt(msgspec.Struct, tag="adopt"):
    model: bytes


class SetGenerations(msgspec.Struct, tag="generations"):
    changes: list[IdChange]


LogStep = Learn | Adopt | SetGenerations


class Entry(msgspec.Struct):
    """The steps of one commit."""

    rules: int  # the `rules_version` of the clusterer that took them
    steps: list[LogStep]

    @staticmethod
    def decode(value: bytes) -> Entry:
        found: Entry | list[LogStep] = msgspec.msgpack.decode(value, type=Entry | list[LogStep])
        return found if isinstance(found, Entry) else Entry(1, found)  # format 1 had only the steps

    def cost(self, width: int) -> int:
        """What it adds to a restore."""
        numbers = sum(len(step.samples) for step in self.steps if isinstance(step, Learn)) // 8
        models = sum(len(step.model) for step in self.steps if isinstance(step, Adopt))
        return _STEP_COST * len(self.steps) + 8 * numbers + _SAMPLE_COST * numbers // width + models


def _bytes(array: Any, dtype: str) -> memoryview:
    return np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8).data
