"""Repeats a log on an engine, and checks the outcome against what was published.

Under the same rules the replay gives the same results. Under others, as after a crash and an
upgrade, an id may come out standing for other samples. It then gets a new generation, announced.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from pipeline.checkpoint.log import Adopt, Entry, IdChange, Learn, SetGenerations
from pipeline.engine.engine import Engine
from pipeline.records import Key, Reassignment
lazy from pipeline.checkpoint import format1


@dataclass
class _Trace:
    """What one id went through."""

    generations: list[int] = field(default_factory=list)  # that it was given
    rows: set[int] = field(default_factory=set)  # that it has won since the last of those


class Replay:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._published: list[Learn] = []
        self._replayed: list[Learn] = []

    def take(self, entry: Entry) -> None:
        engine = self._engine
        for step in entry.steps:
            match step:
                case Adopt():
                    engine.adopt(step.model)
                case SetGenerations():
                    self._set_generations(step)
                case Learn(clusters=None):
                    format1.replay(engine, step.batch(engine.width))
                case Learn():
                    batch = step.batch(engine.width)
                    self._published.append(step)
                    self._replayed.append(Learn.of(batch, engine.process(batch, beliefs=False)))

    def reconcile(self) -> tuple[SetGenerations | None, list[Reassignment]]:
        """Mend the generations. Returns that as a step to log, and the changes to announce."""
        # A replica's ids are those of the shared model, which is logged whole.
        if self._engine.clusterer.shared or self._published == self._replayed:
            return None, []
        published, replayed = self._traces(self._published), self._traces(self._replayed)
        step, announced = SetGenerations([]), []
        for key in [key for key in published if published[key] != replayed[key]]:
            model = self._engine.clusterer.describe(key)
            centroids, now = np.array(model.centroids), dict(enumerate(model.generations))
            touched = {*published[key], *replayed[key]} if now else ()  # else it has been dropped
            for cluster in sorted(touched):
                theirs, ours = published[key][cluster], replayed[key][cluster]
                current = now.get(cluster, 0)
                at_snapshot = ours.generations[0] - 1 if ours.generations else current
                generation = theirs.generations[-1] if theirs.generations else at_snapshot
                in_common = len(theirs.rows & ours.rows)
                if 2 * in_common <= max(len(theirs.rows), len(ours.rows)) or current > generation:
                    generation = max(generation + 1, current)
                    announced.append(Reassignment(key, cluster, generation, centroids))
                step.changes.append(IdChange(key, cluster, generation))
        self._set_generations(step)
        return step, announced

    def _traces(self, steps: list[Learn]) -> dict[Key, dict[int, _Trace]]:
        traces: dict[Key, dict[int, _Trace]] = defaultdict(lambda: defaultdict(_Trace))
        first_row = 0
        for step in steps:
            clusters = np.frombuffer(step.clusters or b"", "<i2").tolist()
            keys = step.keys if self._engine.clusterer.is_keyed else None
            changes = step.changes[::-1]
            for row, cluster in enumerate(clusters):
                traces[keys[row] if keys else None][cluster].rows.add(first_row + row)
                while changes and changes[-1].row <= row + 1:
                    change = changes.pop()
                    trace = traces[change.key][change.cluster]
                    trace.generations.append(change.generation)
                    trace.rows.clear()
            first_row += len(clusters)
        return traces

    def _set_generations(self, step: SetGenerations) -> None:
        for change in step.changes:
            self._engine.clusterer.set_generation(change.key, change.cluster, change.generation)
        self._published, self._replayed = [], []
