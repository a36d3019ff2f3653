"""Seeded input, the same for every contender, and the worker's options for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import cycle
from typing import Literal

import msgspec
import numpy as np
import pyarrow as pa

from benchmarks.harness import registry
from pipeline.clustering.settings import ModelSettings
from pipeline.formats.arrow import ipc
from pipeline.records import Floats

ARROW_ROWS = 4_096
_POOL = 16 * ARROW_ROWS  # different samples; longer input repeats them
_BAD = (b'{"id":1,"features":[0.5,', b'{"id":1}', b'{"id":1,"features":["a","b","c","d"]}')


@dataclass(frozen=True, kw_only=True)
class Workload:
    features: int = 4
    clusters: int = 3
    algorithm: str = "vq"
    scope: Literal["shared", "key"] = "shared"
    format: str = "json"
    # One key lets the peers, whose state follows the key, hold one model without repartitioning.
    keys: int = 1
    partitions: int = 1
    bad_every: int = 0  # one message in this many cannot be used

    @property
    def rows(self) -> int:
        """Samples in a message."""
        return ARROW_ROWS if self.format == "arrow" else 1

    @property
    def settings(self) -> ModelSettings:
        return ModelSettings(algorithm=self.algorithm, clusters=self.clusters, scope=self.scope)

    @property
    def options(self) -> list[object]:
        return ["--algorithm", self.algorithm, "--clusters", self.clusters, "--scope", self.scope]

    def samples(self, count: int = _POOL) -> Floats:
        """Gaussian blobs, or for recurrent clustering binary sequences of eight symbols."""
        random = np.random.default_rng(0)
        if self.algorithm == "recurrent":
            sequences = random.integers(2, size=(2, 8, self.features)).astype(float)
            stream = sequences[random.integers(2, size=_POOL // 8)].reshape(_POOL, -1)
            # Keys take turns, and each is to see whole sequences.
            pool = stream[np.arange(_POOL) // self.keys]
        else:
            centres = random.normal(scale=3, size=(self.clusters, self.features))
            noise = random.normal(size=(_POOL, self.features))
            pool = (centres[random.integers(self.clusters, size=_POOL)] + noise).round(4)
        return np.resize(pool, (count, self.features))

    def key_names(self) -> list[str]:
        return [f"sensor-{key}" for key in np.random.default_rng(0).permutation(self.keys)]

    def messages(self) -> Iterator[tuple[bytes, bytes, bool]]:
        """Without end: a key, a value, and whether it is good."""
        keys = cycle(map(str.encode, self.key_names()))
        good = cycle([value not in _BAD for value in _values(self)])
        return zip(keys, cycle(_values(self)), good, strict=False)


@cache
def _values(workload: Workload) -> list[bytes]:
    samples = workload.samples()
    if workload.format == "arrow":
        parts = np.split(samples, _POOL // ARROW_ROWS)
        lists = (pa.FixedSizeListArray.from_arrays(part.ravel(), part.shape[1]) for part in parts)
        return [ipc.write(pa.record_batch({"features": column})) for column in lists]
    encode = registry.ENCODERS.get(workload.format, msgspec.json.encode)
    values = [encode({"id": n, "features": row}) for n, row in enumerate(samples.tolist())]
    if every := workload.bad_every:
        for position, bad in zip(range(every - 1, _POOL, every), cycle(_BAD)):
            values[position] = bad
    return values
