"""A belief for each key, over one model or a model for each key.

Averaging replicas would blur the small differences in belief that carry the memory. So a replica
learns nothing itself: it sends its samples, and the merge runs the sequential algorithm on them.
That lasts only until learning stops; from then on every replica holds the very same model.
"""

import copy
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.clustering.clusterer import STARVED, Mergeable, Quota
from pipeline.clustering.recurrent import equations, models
from pipeline.clustering.recurrent.equations import STARVATION, STEPS, RecurrentModels
from pipeline.clustering.saved import SavedClusters
from pipeline.clustering.settings import ModelSettings
from pipeline.limits import RECENT_SAMPLES
from pipeline.records import Assignments, Batch, Floats, Ints, Key, Learned, Reassignment
from pipeline.state.arrays import State
from pipeline.state.outbox import Outbox, collect
from pipeline.state.table import KeyTable, Routes, pack_keys

_OUTBOX_ROWS, _OUTBOX_VALUES = 4096, 2**17
_BELIEF_VALUES = 2**16  # the keys' beliefs travel with a shared model while it learns


class RecurrentClusterer(Mergeable):
    def __init__(
        self, settings: ModelSettings, width: int, start: Sequence[SavedClusters], shared: bool
    ) -> None:
        super().__init__(settings, width, start, shared)
        self._clusters, self._constants = settings.n_clusters, models.constants_of(settings)
        untrained = models.untrained(settings, width)
        starts = [models.restore(s, untrained) if s.centroids else untrained for s in self.starts]
        self._templates = RecurrentModels._make(map(np.concatenate, zip(*starts, strict=True)))
        self._model = models.take(self._templates, [0])  # unused if keyed

        columns = {"belief": ((self._clusters,), np.dtype(np.float64))}
        if self.is_keyed:
            columns |= {name: (a.shape[1:], a.dtype) for name, a in untrained._asdict().items()}
        self.table = KeyTable(columns, settings.max_keys, settings.key_ttl)
        self._outbox = Outbox(
            min(_OUTBOX_ROWS, _OUTBOX_VALUES // width),
            samples=np.empty((0, width)),
            keys=np.empty(0, np.uint64),
        )
        self._wanted = 0  # how many more samples the merge has use for; 0 before the first

    def learn(self, batch: Batch, beliefs: bool) -> Learned:
        slots, fresh, hashes = self.table.resolve(batch.all_keys, batch.timestamps)
        routes = Routes(slots, self.origins_if_new(batch, fresh), hashes)
        kept = self.table.columns["belief"]
        learned = self._run(batch, routes, kept, self._held(), not self.shared, beliefs)
        if self.shared and not self._is_settled:
            self._outbox.add(samples=batch.samples, keys=hashes.view(np.uint64))
        return learned._replace(dropped_keys=self.table.dropped)

    def assign(self, batch: Batch, beliefs: bool) -> Assignments:
        """As if these samples came next. It steps through them on copies of their keys' state."""
        numbers: dict[Key, int] = {}
        slots = np.array([numbers.setdefault(k, len(numbers)) for k in batch.all_keys], np.int64)
        kept = self.table.lookup(list(numbers))
        known = kept >= 0
        previous = np.full((len(numbers), self._clusters), 1 / self._clusters)
        previous[known] = self.table.columns["belief"][kept[known]]
        copies = self._model
        if self.is_keyed:
            copies = models.take(self._templates, self.origins(list(numbers)))
            for copied, array in zip(copies, self._held(), strict=True):
                copied[known] = array[kept[known]]
        routes = Routes(slots, np.full(len(batch), -1), slots)
        return self._run(batch, routes, previous, copies, learns=False, beliefs=beliefs).assignments

    def measure(self, observations: Batch) -> Assignments:
        slots = self._slots(observations.all_keys)
        points, slots = observations.samples[slots >= 0], slots[slots >= 0]
        results = Assignments.blank(len(slots), self._clusters, beliefs=True)
        equations.measure(points, slots, self._held(), np.empty((2, self._clusters)), results)
        return results

    def describe(self, key: Key) -> SavedClusters:
        (slot,) = self._slots([key])
        place = (self._held(), slot) if slot >= 0 else (self._templates, self.origins([key])[0])
        return models.describe(*place, key, self._constants.scaled)

    def count_starved(self, model: SavedClusters) -> int:
        return sum(share * self._clusters < STARVED for share in model.extra["traits"][STARVATION])

    def set_generation(self, key: Key, cluster: int, generation: int) -> None:
        if (slot := self._slots([key])[0]) >= 0:
            self._held().generations[slot, cluster] = generation

    def state(self) -> State:
        parts = {"keys": self.table.state(), "outbox": self._outbox.state()}
        return {"model": self._model._asdict(), "wanted": self._wanted, **parts}

    def load(self, state: State) -> None:
        self._model, self._wanted = RecurrentModels(**state["model"]), state["wanted"]
        self.table.load(state["keys"])
        self._outbox.load(state["outbox"])

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + self._outbox.nbytes + sum(a.nbytes for a in self._model)

    def summary(self, held: Batch | None) -> State:
        outbox = copy.copy(self._outbox)
        if held and not self._is_settled:
            room = outbox.capacity  # the first rows, for `learn` will number them from there
            hashes = pack_keys(held.all_keys[:room]).hashes
            outbox.add(samples=held.samples[:room], keys=hashes.view(np.uint64))
        learned_alone = {} if self._wanted else {"model": self._model._asdict()}
        return {"outbox": outbox.state(), **learned_alone}

    def merge(
        self, previous: State | None, summaries: Mapping[int, State]
    ) -> tuple[State, Sequence[Reassignment]]:
        if previous and "receipts" not in previous:  # learning has stopped
            return previous, ()
        settings = replace(self.settings, max_keys=_BELIEF_VALUES // self._clusters, key_ttl=None)
        sequential = RecurrentClusterer(settings, self.width, self.starts, shared=False)
        if previous:
            sequential.load(previous)
        elif begun := [summary for summary in summaries.values() if "model" in summary]:
            # The replica that has learned most alone gives the clusters their ids.
            sequential.adopt(max(begun, key=lambda summary: summary["model"]["progress"][0, STEPS]))

        outboxes = {partition: summary["outbox"] for partition, summary in summaries.items()}
        new, receipts = collect(outboxes, previous["receipts"] if previous else None)
        if len(new["partition"]) and not sequential._is_settled:
            streams = zip(new["partition"].tolist(), new["keys"].tolist(), strict=True)
            keys = [b"%d:%x" % stream for stream in streams]
            sequential.learn(Batch(np.ascontiguousarray(new["samples"]), keys), beliefs=False)
        if sequential._is_settled:
            return {"model": sequential._model._asdict()}, ()
        # Samples past the end of learning would get predictions from a network that is outdated.
        remaining = self._constants.learn_steps - sequential._model.progress[0, STEPS]
        busiest_share = (receipts[:, 1].max(initial=0) + 1) / (receipts[:, 1].sum() + 1)
        wanted = int(min(remaining, 2**32) * busiest_share) + 1
        return sequential.state() | {"receipts": receipts, "wanted": wanted}, ()

    def adopt(self, model: State) -> None:
        self._model = RecurrentModels(**model["model"])
        self._wanted = model.get("wanted", sys.maxsize)
        if self._is_settled:
            self._outbox.clear()

    @property
    def quota(self) -> Quota | None:
        return None if self._is_settled else Quota(first=256, growth=2, most=self._wanted)

    @property
    def _is_settled(self) -> bool:
        """Whether the one model has stopped learning, so that beliefs keep their meaning."""
        return bool(self._model.progress[0, STEPS] >= self._constants.learn_steps)

    def _slots(self, keys: Sequence[Key]) -> Ints:
        """Where each key's model is in `_held()`, or -1."""
        return self.table.lookup(keys) if self.is_keyed else np.zeros(len(keys), np.int64)

    def _held(self) -> RecurrentModels:
        if self.is_keyed:
            return RecurrentModels._make(map(self.table.columns.get, RecurrentModels._fields))
        return self._model

    def _run(
        self, batch: Batch, routes: Routes, last: Floats, held: Any, learns: bool, beliefs: bool
    ) -> Learned:
        rows, axes = len(batch), self.width + self._clusters
        results, settled = Assignments.blank(rows, self._clusters, beliefs), np.empty(rows, bool)
        observations = np.empty((min(rows, RECENT_SAMPLES), axes))
        equations.run(
            batch.samples, routes, last, held, self._templates,
            self._constants._replace(learns=learns), np.empty((3, axes)), results,
            settled, observations,
        )  # fmt: skip
        return Learned(results, settled=settled, observations=observations)
