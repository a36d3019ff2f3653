"""What the engine asks of a clustering algorithm. `docs/development.md` has an example."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import compress, repeat
from typing import ClassVar, NamedTuple

import numpy as np

from pipeline.clustering.saved import SavedClusters, key_bytes
from pipeline.clustering.settings import ModelSettings
from pipeline.records import Assignments, Batch, Flags, Ints, Key, Learned, Reassignment
from pipeline.state.arrays import State, pack
from pipeline.state.table import KeyTable

STARVED = 0.01  # of an even share of the samples


class Clusterer(ABC):
    """The models of one partition: one, whose key is None, or one for each key.

    Results depend only on the order of the samples, never on how they are cut into batches.
    """

    #: Raise this with any change that gives other results for the same state and samples.
    rules_version: ClassVar[int] = 1

    def __init__(
        self, settings: ModelSettings, width: int, start: Sequence[SavedClusters], shared: bool
    ) -> None:
        self.settings, self.width, self.shared = settings, width, shared
        self.is_keyed = settings.scope == "key"
        saved = {key_bytes(each.key): each for each in start if self.is_keyed or each.key is None}
        self._saved_keys = list(saved)
        #: What models begin as. The first is for any key that has no saved model of its own.
        self.starts = [saved.pop(None, SavedClusters(centroids=[])), *saved.values()]
        self._origins = {key: origin for origin, key in enumerate(saved, 1)}
        self._is_usable = np.array([bool(each.centroids) for each in self.starts])
        #: The message keys that have state. If keyed, each has a model.
        self.table = KeyTable({}, settings.max_keys)

    @abstractmethod
    def learn(self, batch: Batch, beliefs: bool) -> Learned:
        """Assign each sample, then learn from it."""

    @abstractmethod
    def assign(self, batch: Batch, beliefs: bool) -> Assignments:
        """Assign each sample by the models as they are. Changes nothing."""

    @abstractmethod
    def describe(self, key: Key) -> SavedClusters:
        """The model that assigns this key's samples."""

    @abstractmethod
    def set_generation(self, key: Key, cluster: int, generation: int) -> None:
        """Recovery calls this where a replay disagrees with what was published."""

    @abstractmethod
    def state(self) -> State:
        """All that `load` needs. It may share memory with the models, so pack it at once."""

    @abstractmethod
    def load(self, state: State) -> None: ...

    @property
    def nbytes(self) -> int:
        """About the size of the state. Every commit asks, so override this if it is large."""
        return len(pack(self.state()))

    def keys(self) -> list[Key]:
        """Of the models."""
        return (
            list(dict.fromkeys(self._saved_keys + self.table.keys())) if self.is_keyed else [None]
        )

    def origins(self, keys: Sequence[Key]) -> Ints:
        """Which of the `starts` each key's model begins as."""
        return np.fromiter(map(self._origins.get, keys, repeat(0)), np.int64, len(keys))

    def origins_if_new(self, batch: Batch, is_new: Flags) -> Ints:
        """The same for each row that is new, and -1 for the others."""
        origins = is_new.astype(np.int64) - 1
        if self._origins:
            origins[is_new] = self.origins(list(compress(batch.all_keys, is_new.tobytes())))
        return origins

    def knows(self, keys: Sequence[Key]) -> Flags:
        """Whether each key could be assigned with no learning."""
        return self._is_usable[self.origins(keys)]

    def measure(self, observations: Batch) -> Assignments:
        """As `assign`, for points that have been learned from."""
        return self.assign(observations, beliefs=True)

    def count_starved(self, model: SavedClusters) -> int:
        """How many of its clusters have stopped winning samples."""
        weights = np.array(model.weights)
        return int((weights * len(weights) < STARVED * weights.sum()).sum())


class Quota(NamedTuple):
    """Samples that a replica may take before it waits for a better model. See `Allowance`."""

    first: int
    growth: int
    most: int = sys.maxsize


class Mergeable(Clusterer):
    """One that partitions can share. Made with `shared`, it is a replica of the merged model."""

    @abstractmethod
    def summary(self, held: Batch | None) -> State:
        """All that a merge needs from this replica; it replaces every earlier summary.

        `held` are the samples that wait for the first shared model. Changes nothing.
        """

    @abstractmethod
    def merge(
        self, previous: State | None, summaries: Mapping[int, State]
    ) -> tuple[State, Sequence[Reassignment]]:
        """The shared model after `previous`, from each partition's latest summary, new or not.

        It keeps nothing, so any worker can take over. The first model keeps the ids of a replica
        that learned alone while its topic had one partition.
        """

    @abstractmethod
    def adopt(self, model: State) -> None:
        """Assign by a merged model from now on."""

    @property
    @abstractmethod
    def quota(self) -> Quota | None:
        """None if the adopted model is good enough for any number of samples."""
