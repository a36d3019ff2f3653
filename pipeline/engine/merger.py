"""Makes one model of the summaries of a job's partitions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.engine.classifier import Classifier
from pipeline.engine.engine import kind_of, unpack_kind
from pipeline.engine.learner import Combiner, State
from pipeline.engine.network import Network
from pipeline.engine.recurrent_shared import RecurrentCombiner
from pipeline.engine.saved import Model, SavedModel, assemble
from pipeline.engine.settings import ModelSettings
from pipeline.engine.state import nest, pack, section, unpack
from pipeline.records import Reassignment
lazy from pipeline.engine.competitive_shared import CompetitiveCombiner


@dataclass(frozen=True, slots=True)
class Merged:
    version: int  # from 1
    payload: bytes  # for `Engine.adopt`, and for the next merge
    reassignments: Sequence[Reassignment]


class Merger:
    """It keeps nothing between merges, so any worker can take over from the last payload."""

    def __init__(
        self, settings: ModelSettings, width: int, *, start: SavedModel | None = None
    ) -> None:
        self._settings, self._width, self._start = settings, width, start
        self._combiner = _make_combiner(settings, width, start.models if start else ())

    def merge(self, previous: bytes | None, summaries: Mapping[int, bytes]) -> Merged:
        """The model after `previous`, from each partition's latest summary, new or not."""
        before = {} if previous is None else self._unpack(previous)
        parts = {partition: self._unpack(data) for partition, data in sorted(summaries.items())}
        model, reassignments = self._combiner.combine(
            section("learner", before) if before else None,
            {partition: section("learner", part) for partition, part in parts.items()},
        )
        classifier = Classifier(self._settings, self._start, shared=False).combine(
            section("classifier", before),
            {partition: section("classifier", part) for partition, part in parts.items()},
        )
        version = int(before.get("version", 0)) + 1
        state = {
            "kind": kind_of(self._settings, self._width),
            "version": np.array(version),
            **nest("learner", model),
            **nest("classifier", classifier),
        }
        return Merged(version, pack(state), reassignments)

    def export(self, payload: bytes, features: list[str]) -> SavedModel:
        state = self._unpack(payload)
        model = self._combiner.describe(section("learner", state))
        network = Network.from_state(section("classifier.network", state))
        return assemble(self._settings, features, [model], network.describe() if network else None)

    def _unpack(self, data: bytes) -> State:
        return unpack_kind(data, self._settings, self._width)


def version_of(payload: bytes) -> int:
    return int(unpack(payload)["version"])


def _make_combiner(settings: ModelSettings, width: int, start: Sequence[Model]) -> Combiner:
    if settings.algorithm == "recurrent":
        return RecurrentCombiner(settings, width, start)
    return CompetitiveCombiner(settings, width, start)
