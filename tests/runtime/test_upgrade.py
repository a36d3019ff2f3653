"""A crash leaves a log, and the release that replays it has other rules."""

import msgspec
import numpy as np
import pytest

from pipeline.clustering.competitive import review
from pipeline.clustering.competitive.clusterer import CompetitiveClusterer
from pipeline.clustering.competitive.model_type import ModelType
from pipeline.records import Batch
from tests.support.memory import JOB, Broker, Worker
from tests.worker.helpers import blobs

BEFORE, AFTER = [[0, 0], [20, 0], [0, 20]], [[0, 0], [20, 0], [90, 90]]
PLACES = np.array([*BEFORE, AFTER[2]], float)


def never_repairs(patch):
    patch.setattr(review, "review", lambda *_: 0)


def learns_a_little_differently(patch):
    learn = CompetitiveClusterer.learn

    def nudged(self, batch, beliefs):
        return learn(self, Batch(batch.samples * 1.01, batch.keys), beliefs)

    patch.setattr(CompetitiveClusterer, "learn", nudged)


def swaps_two_ids(patch):
    def swapping(self, row, *_):
        prototypes = self.view(row)["prototypes"]
        if not swapped.get(row.ctypes.data):
            prototypes[[0, 1]] = prototypes[[1, 0]]
            swapped[row.ctypes.data] = True
        return []

    swapped = {}
    patch.setattr(ModelType, "review", swapping)


def crashed_job(scope, monkeypatch):
    """Its snapshot has three groups. In its log, one of them gives way to another."""
    broker = Broker().create_job(clusters=3, scope=scope)
    broker.send(blobs(BEFORE, 2000), keys=[b"a"] * 2000)
    Worker(broker).catch_up().session.finish()
    monkeypatch.setattr(CompetitiveClusterer, "nbytes", 10**9)  # so that no snapshot is due
    broker.send(blobs(AFTER, 2000), keys=[b"a"] * 2000)
    worker = Worker(broker).catch_up()
    assert broker.has_log()
    return broker, meanings(worker)


def meanings(worker):
    """For each id: its generation, and the place that its prototype is nearest to."""
    (model,) = worker.session.tasks[0].engine.export([]).models
    places = np.linalg.norm(np.array(model.centroids)[:, None] - PLACES, axis=2).argmin(axis=1)
    return list(zip(model.generations, places.tolist(), strict=True))


def test_the_log_names_its_rules_and_holds_each_change_of_generation(monkeypatch):
    broker, _ = crashed_job("shared", monkeypatch)
    stored = broker.checkpoint()
    names = [key.decode().removesuffix("/0") for key in stored.records if key.startswith(b"log/")]
    entries = [msgspec.msgpack.decode(stored.get(name)) for name in names]

    assert {entry["rules"] for entry in entries} == {CompetitiveClusterer.rules_version}
    (change,) = [c for entry in entries for step in entry["steps"] for c in step["changes"]]
    assert change[1:3] == [broker.events()[-1]["cluster"], broker.events()[-1]["generation"]]


@pytest.mark.parametrize("scope", ["shared", "key"])
@pytest.mark.parametrize("change", [never_repairs, swaps_two_ids, learns_a_little_differently])
def test_no_id_changes_its_meaning_unannounced_and_no_generation_falls(scope, change, monkeypatch):
    broker, published = crashed_job(scope, monkeypatch)
    earlier = len(broker.events())
    change(monkeypatch)
    monkeypatch.setattr(CompetitiveClusterer, "rules_version", 2)

    restored = meanings(Worker(broker).catch_up())

    events = {(event["cluster"], event["generation"]) for event in broker.events()[earlier:]}
    for cluster, (was, now) in enumerate(zip(published, restored, strict=True)):
        assert now == was or (now[0] > was[0] and (cluster, now[0]) in events)
    assert bool(events) == (change is not learns_a_little_differently)
    if change is never_repairs:
        assert len(events) == 1  # the other two groups keep their ids and generations
    assert not broker.has_log()


def test_a_second_crash_amid_the_new_snapshot_announces_nothing_twice(monkeypatch):
    broker, _ = crashed_job("shared", monkeypatch)
    never_repairs(monkeypatch)
    monkeypatch.setattr("pipeline.checkpoint.framing.PIECE_BYTES", 100)
    first = Worker(broker)
    first.turn()
    events = broker.events()
    assert broker.has_log()

    assert meanings(Worker(broker).catch_up()) == meanings(first)
    assert broker.events() == events
    assert len(broker.read(JOB.assignments)) == 4000
