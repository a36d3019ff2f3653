"""The values that flow through a job: decode, engine, encode, commit, metrics."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Structs = NDArray[Any]  # an array of a structured type
Struct = Any  # one element of it. Kernels read its fields as attributes, Python as items
Key = bytes | None
Label = str | int


@dataclass(frozen=True, slots=True)
class Rejection:
    """Why a message, or some rows of it, cannot be used."""

    message: int  # position among the values that were decoded
    reason: str  # one of a small fixed set: it becomes a metric label
    detail: str  # for people: names the field and what is wrong with it
    rows: tuple[int, ...] = ()  # the bad rows of a message that holds many samples
    remainder: bytes | None = None  # those rows alone, as a message


@dataclass(frozen=True, slots=True)
class Decoded:
    """The samples found in a list of messages, and what became of the other messages."""

    samples: Floats  # (n, features), C order; NaN only for a value to impute
    origins: Ints  # position of each sample's message, ascending
    rows: Ints | None = None  # each sample's row, where a message holds many
    labels: Sequence[Label | None] | None = None
    kept: Any = None  # the fields that --keep copies, in the form that the encoder takes
    rejections: Sequence[Rejection] = ()
    skipped: Counter[str] = field(default_factory=Counter)  # "tombstone", "deletion"

    def select(self, chosen: slice | Flags) -> Self:
        """With only some of the samples."""

        def pick(column: Any) -> Any:
            if isinstance(chosen, slice):
                return None if column is None else column[chosen]
            if isinstance(column, list):
                return list(compress(column, chosen.tobytes()))
            return column.compress(chosen, axis=0) if isinstance(column, np.ndarray) else column

        columns = ("samples", "origins", "rows", "labels", "kept")
        return replace(self, **{name: pick(getattr(self, name)) for name in columns})


@dataclass(frozen=True, slots=True)
class Batch:
    """Accepted samples in arrival order. A column that is None is absent from every row."""

    samples: Floats  # (n, features), C order; NaN is a value to impute
    keys: Sequence[Key] | None = None
    timestamps: Ints | None = None  # milliseconds; negative where a message has none
    labels: Sequence[Label | None] | None = None  # present only when a classifier is wanted

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def all_keys(self) -> Sequence[Key]:
        return [None] * len(self) if self.keys is None else self.keys


@dataclass(frozen=True, slots=True)
class Reassignment:
    """A cluster id was given to a different group of samples."""

    key: Key  # the model's key; None for a job's one model
    cluster: int
    generation: int
    centroids: Floats  # all of the model's prototypes just afterwards, in input units
    row: int = 0  # how many samples of its batch came before it


class Assignments(NamedTuple):
    """What a clusterer says of each sample."""

    clusters: Ints
    generations: Ints
    squared_distances: Floats  # to the cluster; infinite if the model has none yet
    variances: Floats  # the cluster's usual squared distance; 0 until that is known
    beliefs: Floats  # (n, clusters), or no rows if they were not asked for

    @classmethod
    def blank(cls, rows: int, clusters: int, beliefs: bool) -> Self:
        whole, real = np.empty((2, rows), np.int64), np.empty((2, rows))
        return cls(whole[0], whole[1], real[0], real[1], np.empty((rows * beliefs, clusters)))


class Learned(NamedTuple):
    """What came of learning from a batch."""

    assignments: Assignments
    reassignments: Sequence[Reassignment] = ()
    dropped_keys: int = 0
    settled: Flags | None = None  # the rows whose beliefs are fit to train on, if not all
    observations: Floats | None = None  # the latest points clustered, if they are not the samples


def published(name: str, dtype: Any = None, **options: Any) -> Any:
    return field(metadata={"name": name, "dtype": dtype}, **options)


@dataclass(frozen=True, slots=True)
class Outcome:
    """What the engine made of a batch, row for row.

    A result's fields are declared here, in order, and every encoder goes by `result_columns`. One
    may be an array with a number or a row of numbers for each sample, a list of labels, or one
    integer for all. It is left out where it is None.
    """

    clusters: Ints = published("cluster", np.int32)
    generations: Ints = published("generation")
    distances: Floats = published("distance")
    anomalies: Floats = published("anomaly")
    beliefs: Floats | None = published("belief")
    predictions: list[Label | None] | None = published("prediction", default=None)
    version: int | None = published("model_version", np.int64, default=None)
    reassignments: Sequence[Reassignment] = ()
    scored: int = 0  # labelled samples predicted before their label was learned
    correct: int = 0
    dropped_keys: int = 0


_PUBLISHED = [(each.name, *each.metadata.values()) for each in fields(Outcome) if each.metadata]
KEPT = "input"  # the name of the kept fields in a result


def result_columns(
    decoded: Decoded, outcome: Outcome, partition: int, offsets: Ints
) -> dict[str, Any]:
    """The results by field. `offsets` has an entry for each message that was decoded."""
    columns = [
        ("partition", partition, np.int32),
        ("offset", np.take(offsets, decoded.origins), None),
        ("row", decoded.rows, np.int32),
        *[(name, getattr(outcome, attribute), dtype) for attribute, name, dtype in _PUBLISHED],
        (KEPT, decoded.kept, None),
    ]
    return {
        name: column if dtype is None else np.asarray(column, dtype)
        for name, column, dtype in columns
        if column is not None
    }


@dataclass(frozen=True, slots=True)
class Encoded:
    """An outcome as messages."""

    values: Iterable[bytes]  # to be read once
    origins: Ints  # for each, the position of the input message whose key it takes
    size: int  # about how many bytes in all


@dataclass(frozen=True, slots=True)
class Reading:
    """The quality of a partition's model now, over its latest samples or a reference set."""

    objective: float  # J
    samples: int  # how many samples J covers
    movement: float  # mean distance that the prototypes moved since the previous reading
    entropy: float  # mean over those samples, as a share of the most possible: 0 to 1
    starved: int  # prototypes that have stopped winning samples
    keys: int  # keys held in memory


@dataclass(slots=True)
class Tally:
    """What became of some messages. A worker counts it only after their commit."""

    cluster_samples: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    cluster_distances: Floats = field(default_factory=lambda: np.zeros(0))  # each one's sum
    anomalies: int = 0  # samples further than three usual radii from their prototype
    repairs: int = 0  # ids given to another group
    scored: int = 0
    correct: int = 0
    dropped_keys: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)

    @property
    def samples(self) -> int:
        return int(self.cluster_samples.sum())

    def add(self, other: Tally) -> None:
        for name in self.__match_args__:
            ours, theirs = getattr(self, name), getattr(other, name)
            if isinstance(ours, np.ndarray) and len(ours) != len(theirs):
                longest = max(len(ours), len(theirs))
                ours, theirs = (np.pad(sums, (0, longest - len(sums))) for sums in (ours, theirs))
            setattr(self, name, ours + theirs)
