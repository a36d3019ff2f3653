"""VQ, RGCL, SRGCL and PRCL: one model, or one for each key."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
from msgspec.structs import replace

from pipeline.clustering.clusterer import Mergeable, Quota
from pipeline.clustering.competitive import assignment, merging
from pipeline.clustering.competitive.model_type import ModelType
from pipeline.clustering.competitive.online import REVIEW, SHRINK, Rewards, Routes, learning_loop
from pipeline.clustering.competitive.replica import Replica
from pipeline.clustering.saved import SavedClusters, key_text
from pipeline.clustering.settings import ModelSettings
from pipeline.native.vectors import aligned
from pipeline.records import Assignments, Batch, Flags, Floats, Ints, Key, Learned, Reassignment
from pipeline.state.arrays import State
from pipeline.state.table import KeyTable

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
        if self.is_keyed:
            columns = {"model": ((), model_type.dtype)}
            self._tables["keys"] = KeyTable(columns, settings.max_keys, settings.key_ttl)
        if settings.algorithm == "prcl":
            by_value = settings.track == "value"
            capacity = min(settings.max_keys, _VALUES_TRACKED) if by_value else settings.max_keys
            rewards = {"values": ((model_type.clusters,), float), "touched": ((), int)}
            self._tables["rewards"] = KeyTable(rewards, capacity, settings.key_ttl)

    def learn(self, batch: Batch, beliefs: bool) -> Learned:
        model_type, clock, count = self._type, self._clock, len(batch)
        routes = self._route(batch) if self.is_keyed else _NO_ROUTES
        rewards = self._rewards(batch, routes) if "rewards" in self._tables else None
        models = self._keyed_rows() if self.is_keyed else self._single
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
        by_key = self._table_by_key()
        return Learned(results, reassignments, 0 if by_key is None else by_key.dropped)

    def assign(self, batch: Batch, beliefs: bool) -> Assignments:
        models, slots = self._served, np.zeros(len(batch), np.int64)
        origins = slots
        if self.is_keyed:
            models, slots = self._keyed_rows(), self._tables["keys"].lookup(batch.all_keys)
            origins = self._origins_of(batch, slots < 0)
        results = Assignments.blank(len(batch), self._type.clusters, beliefs)
        assignment.assign(
            batch.samples, self._type.configs, models, slots,
            self._start_rows, origins, self._scratch[0], results,
        )  # fmt: skip
        return results

    def distances(self, samples: Floats) -> Floats:
        """From each sample to each prototype of the one model, infinite if it is not seeded."""
        distances = np.full((len(samples), self._type.clusters), np.inf)
        assignment.measure(
            samples, self._type.configs, self._served[0], self._scratch[0], distances
        )
        return distances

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

    def keys(self) -> list[Key]:
        held = self._tables["keys"].keys() if self.is_keyed else []
        return list(dict.fromkeys([*super().keys(), *held]))

    @property
    def keys_held(self) -> int:
        return len(self._table_by_key() or ())

    def knows(self, keys: Sequence[Key]) -> Flags:
        return super().knows(keys) | (self._tables["keys"].lookup(keys) >= 0)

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

    def _table_by_key(self) -> KeyTable | None:
        return self._tables.get("rewards" if self.settings.track == "key" else "keys")

    def _keyed_rows(self) -> Ints:
        return self._tables["keys"].columns["model"].view(np.int64).reshape(-1, self._type.words)

    def _row_of(self, key: Key) -> Ints | None:
        slot = self._tables["keys"].lookup([key])[0] if self.is_keyed else 0
        return None if slot < 0 else (self._keyed_rows() if self.is_keyed else self._served)[slot]

    def _origins_of(self, batch: Batch, is_new: Flags) -> Ints:
        """The start of each row that is new, ready in `_start_rows`; -1 for the others."""
        origins = is_new.astype(np.int64) - 1
        if len(self.starts) > 1:
            origins[is_new] = self.origins(list(compress(batch.all_keys, is_new.tobytes())))
            for origin in set(origins[is_new].tolist()) - self._made:
                self._start_rows[origin] = self._type.restore(self.starts[origin])
                self._made.add(origin)
        return origins

    def _route(self, batch: Batch) -> Routes:
        table = self._tables["keys"]
        slots, fresh = table.resolve(batch.all_keys, batch.timestamps)
        return Routes(slots, self._origins_of(batch, fresh), table.row_hashes.view(np.int64))

    def _rewards(self, batch: Batch, routes: Routes) -> Rewards:
        table, values = self._tables["rewards"], batch.samples
        if self.settings.track == "key":
            return Rewards(*table.resolve(batch.all_keys, batch.timestamps), **table.columns)
        if self.is_keyed:  # a value's reward belongs to one key's model
            values = np.column_stack([values, routes.hashes >> 11])
        return Rewards(*table.resolve_values(values, batch.timestamps), **table.columns)
