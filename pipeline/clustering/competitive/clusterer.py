"""VQ, RGCL, SRGCL and PRCL: one model, or one for each key."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from pipeline.clustering.clusterer import Mergeable, Quota
from pipeline.clustering.competitive import assignment, merging
from pipeline.clustering.competitive.model_type import ModelType
from pipeline.clustering.competitive.online import REVIEW, SHRINK, Rewards, learning_loop
from pipeline.clustering.competitive.replica import Replica
from pipeline.clustering.saved import SavedClusters, key_text
from pipeline.clustering.settings import ModelSettings
from pipeline.native.vectors import aligned
from pipeline.records import Assignments, Batch, Flags, Floats, Ints, Key, Learned, Reassignment
from pipeline.state.arrays import State
from pipeline.state.table import KeyTable, Routes

_NO_ROUTES = Routes(*np.empty((3, 0), np.int64))
_VALUES_TRACKED = 2**16  # by PRCL, whose rewards help only where samples repeat


class CompetitiveClusterer(Mergeable):
    def __init__(
        self, settings: ModelSettings, width: int, start: Sequence[SavedClusters], shared: bool
    ) -> None:
        super().__init__(settings, width, start, shared)
        self._type = model_type = ModelType(settings, width, replica=shared)
        self._learn = learning_loop(settings.algorithm)
        self._clock = 0  # samples learned from
        self._scratch = aligned(np.zeros((2, width)))  # for the point in hand; and the origin

        # Each is made when first needed: this partition may have few of their keys.
        self._start_rows = np.zeros((len(self.starts), model_type.words), np.int64)
        self._start_rows[0], self._made = model_type.restore(self.starts[0]), {0}
        self._single = model_type.alone(self._start_rows[0])
        self._replica = Replica(model_type, self._single[0])
        self._served = self._replica.start() if shared else self._single

        self._tables: dict[str, KeyTable] = {}
        if settings.algorithm == "prcl":
            by_value = settings.track == "value"
            capacity = min(settings.max_keys, _VALUES_TRACKED) if by_value else settings.max_keys
            rewards = {"values": ((model_type.clusters,), float), "touched": ((), int)}
            self._tables["rewards"] = table = KeyTable(rewards, capacity, settings.key_ttl)
            self.table = self.table if by_value else table
        if self.is_keyed:
            columns = {"model": ((), model_type.dtype)}
            self.table = KeyTable(columns, settings.max_keys, settings.key_ttl)
            self._tables["keys"] = self.table

    def learn(self, batch: Batch, beliefs: bool) -> Learned:
        model_type, clock, count = self._type, self._clock, len(batch)
        models, routes = self._single, _NO_ROUTES
        if self.is_keyed:
            routes = self._routes(batch, *self.table.resolve(batch.all_keys, batch.timestamps))
            models = self._keyed_rows()
        rewards = self._rewards(batch, routes) if "rewards" in self._tables else None
        starts = self._served if self.shared else self._start_rows
        results = Assignments.blank(count, model_type.clusters, beliefs)
        reassignments: list[Reassignment] = []
        row = 0
        while row < count:
            row, needs = self._learn(
                batch.samples, row, clock, model_type.configs, model_type.schedule,
                models, starts, routes, rewards, results, self._scratch,
            )  # fmt: skip
            if needs:
                model = models[routes.slots[row - 1] if self.is_keyed else 0]
                if needs & SHRINK:
                    model_type.shrink(model, 3 * model_type.cells // 4)
                if needs & REVIEW:
                    key = batch.keys[row - 1] if self.is_keyed and batch.keys else None
                    reassignments += model_type.review(model, clock + row, key, row)
        self._clock += count
        return Learned(results, reassignments, self.table.dropped)

    def assign(self, batch: Batch, beliefs: bool) -> Assignments:
        models, routes = self._served, _NO_ROUTES
        if self.is_keyed:
            slots = self.table.lookup(batch.all_keys)
            models, routes = self._keyed_rows(), self._routes(batch, slots, slots < 0, slots)
        results = Assignments.blank(len(batch), self._type.clusters, beliefs)
        stored = self._type.configs, models, self._start_rows
        assignment.assign(batch.samples, stored, routes, self._scratch[0], results)
        return results

    def distances(self, samples: Floats) -> Floats:
        """From each sample to each prototype of the one model, infinite if it is not seeded."""
        out = np.full((len(samples), self._type.clusters), np.inf)
        assignment.measure(samples, self._type.configs, self._served[0], self._scratch[0], out)
        return out

    def describe(self, key: Key) -> SavedClusters:
        if (row := self._row_of(key)) is None:
            return replace(self.starts[int(self.origins([key])[0])], key=key_text(key))
        return self._type.describe(row, key)

    def set_generation(self, key: Key, cluster: int, generation: int) -> None:
        if (row := self._row_of(key)) is not None:
            self._type.view(row)["clusters"]["generation"][cluster] = generation

    def state(self) -> State:
        state: State = {name: table.state() for name, table in self._tables.items()}
        state |= {} if self.is_keyed else {"model": self._type.state(self._single[0])}
        return state | {"clock": self._clock, "replica": self._replica.state()}

    def load(self, state: State) -> None:
        self._clock = state["clock"]
        for name, table in self._tables.items():
            table.load(state[name])
        if not self.is_keyed:
            self._single[0] = self._type.assemble(state["model"])
        if self.shared:
            self._replica.load(state["replica"])

    @property
    def nbytes(self) -> int:
        return int(self._single.nbytes) + sum(table.nbytes for table in self._tables.values())

    def knows(self, keys: Sequence[Key]) -> Flags:
        return super().knows(keys) | (self.table.lookup(keys) >= 0)

    def summary(self, held: Batch | None) -> State:
        if not held or self.settings.freeze:
            return self._replica.summary(self._single[0])
        # What the held samples would do to this partition, were it to learn alone.
        alone = CompetitiveClusterer(self.settings, self.width, (), shared=False)
        alone._single[0] = self._single[0]
        alone.learn(held, beliefs=False)
        return self._replica.summary(alone._single[0])

    def merge(
        self, previous: State | None, summaries: Mapping[int, State]
    ) -> tuple[State, Sequence[Reassignment]]:
        return merging.merge(self._type, self._start_rows[0], previous, summaries)

    def adopt(self, model: State) -> None:
        self._replica.adopt(model, self._clock)

    @property
    def quota(self) -> Quota | None:
        return None if self.settings.freeze else self._replica.quota

    def _keyed_rows(self) -> Ints:
        return self.table.columns["model"].view(np.int64).reshape(-1, self._type.words)

    def _row_of(self, key: Key) -> Ints | None:
        slot = self.table.lookup([key])[0] if self.is_keyed else 0
        return None if slot < 0 else (self._keyed_rows() if self.is_keyed else self._served)[slot]

    def _routes(self, batch: Batch, slots: Ints, is_new: Flags, hashes: Ints) -> Routes:
        origins = self.origins_if_new(batch, is_new)
        for origin in set(origins[origins > 0].tolist()) - self._made:
            self._start_rows[origin] = self._type.restore(self.starts[origin])
            self._made.add(origin)
        return Routes(slots, origins, hashes)

    def _rewards(self, batch: Batch, routes: Routes) -> Rewards:
        table, values = self._tables["rewards"], batch.samples
        if self.settings.track == "key":
            return Rewards(*table.resolve(batch.all_keys, batch.timestamps)[:2], **table.columns)
        if self.is_keyed:  # a value's reward belongs to one key's model
            values = np.column_stack([values, routes.hashes >> 11])
        return Rewards(*table.resolve_values(values, batch.timestamps)[:2], **table.columns)
