"""Tasks, rebalances and model sharing, with no broker."""

import subprocess
import sys

import numpy as np
import pytest

from pipeline.clustering.saved import SavedClusters, SavedModel
from pipeline.runtime.throttle import Throttle
from tests.support.memory import JOB, Broker, Worker
from tests.worker.helpers import blobs

CENTRES = [[0, 0], [10, 0], [0, 10]]


@pytest.fixture(autouse=True)
def unthrottled(monkeypatch):
    """As if every pause were over, so that nothing here depends on the clock."""
    monkeypatch.setattr(Throttle, "rest", lambda *_: None)


def keys(count, among):
    return [b"%d" % (row % among) for row in range(count)]


def test_the_runtime_loads_no_kafka_client():
    code = "import sys, pipeline.runtime.session; print('confluent_kafka' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("scope", ["shared", "key"])
def test_crashes_and_rebalances_change_no_result(scope):
    steady, troubled = (Broker().create_job(clusters=3, scope=scope) for _ in range(2))
    workers = [Worker(troubled), Worker(troubled, [])]
    for seed, count in enumerate([900, 5, 20, 700, 3, 40]):
        for broker in (steady, troubled):
            broker.send(blobs(CENTRES, count, seed), keys=keys(count, 30))
        workers[0].gather()  # and never commits it
        workers[0].assign()
        workers[0].session.commit()
        workers = [workers[1] if seed % 2 else Worker(troubled, []), workers[0]]
        workers[0].assign(0)
        workers[0].catch_up()

    Worker(steady).catch_up()
    assert len(steady.read(JOB.assignments)) == 1668
    assert troubled.logs[JOB.assignments, 0] == steady.logs[JOB.assignments, 0]
    assert troubled.events() == steady.events()


def test_partitions_agree_on_ids_also_after_the_merger_has_moved():
    broker = Broker(partitions=3).create_job(clusters=3)
    first, second = Worker(broker, [0]), Worker(broker, [1, 2])
    for partition, centre in enumerate(CENTRES):
        broker.send(blobs([centre], 300), partition)
    second.turn()
    first.catch_up()
    second.catch_up()
    before = [broker.read(JOB.assignments, partition)[-1] for partition in range(3)]

    second.assign(0, 1, 2)
    for partition in range(3):
        broker.send(blobs(CENTRES, 900), partition)
        broker.send(np.array(CENTRES), partition)
    second.catch_up()

    assert len({result["cluster"] for result in before}) == 3
    for partition in range(3):
        after = broker.read(JOB.assignments, partition)[-3:]
        assert [result["cluster"] for result in after] == [result["cluster"] for result in before]
        assert after[-1]["model_version"] > before[0]["model_version"]


@pytest.mark.parametrize(("partitions", "scope"), [(1, "shared"), (2, "shared"), (2, "key")])
def test_a_clean_stop_leaves_a_snapshot_and_no_log(partitions, scope, monkeypatch):
    monkeypatch.setattr("pipeline.checkpoint.framing.PIECE_BYTES", 500)  # so it takes many commits
    broker = Broker(partitions).create_job(clusters=3, scope=scope)
    worker = Worker(broker)
    while not broker.has_log():
        for partition in range(partitions):
            broker.send(blobs(CENTRES, 20), partition, keys(20, 20))
        worker.catch_up()

    worker.session.finish()

    assert not any(map(broker.has_log, range(partitions)))
    successor = Worker(broker)
    successor.session.open_tasks()
    for stopped, restored in zip(worker.session.tasks, successor.session.tasks, strict=True):
        assert restored.engine.snapshot() == stopped.engine.snapshot()


@pytest.mark.parametrize(("partitions", "scope"), [(1, "shared"), (3, "shared"), (1, "key")])
def test_what_commits_write_follows_their_samples_and_not_the_model(partitions, scope):
    def bytes_a_sample(clusters):
        broker = Broker(partitions).create_job(width=8, clusters=clusters, scope=scope)
        centres = np.random.default_rng(0).normal(0, 50, (clusters, 8))
        for partition in range(partitions):
            broker.send(blobs(centres, 4000, partition), partition, keys(4000, 10))
        worker = Worker(broker).catch_up()
        before = broker.state_bytes()
        for row, sample in enumerate(blobs(centres, 600, seed=9)):
            broker.send(sample[None], row % partitions, [b"0"])
            worker.catch_up()
        return (broker.state_bytes() - before) / 600

    assert bytes_a_sample(clusters=60) < 2 * bytes_a_sample(clusters=3) < 8000


@pytest.mark.parametrize("algorithm", ["vq", "prcl", "recurrent"])
def test_under_freeze_a_key_with_no_model_gets_a_dead_letter(algorithm):
    settings = {"algorithm": algorithm, "clusters": 3, "scope": "key"}
    training = Broker().create_job(**settings)
    training.send(blobs(CENTRES, 200), keys=keys(200, 2))
    start = Worker(training).catch_up().session.tasks[0].engine.export([])
    mixed, clean = (Broker().create_job(start=start, freeze=True, **settings) for _ in range(2))
    samples = blobs(CENTRES, 90, seed=1)
    mixed.send(samples, keys=keys(90, 3))
    clean.send(samples[np.arange(90) % 3 < 2], keys=keys(60, 2))

    engine = Worker(mixed).catch_up().session.tasks[0].engine
    Worker(clean).catch_up()

    assert mixed.read(JOB.dead_letters) == [{"reason": "no_model"}] * 30
    assert {letter.key for letter in mixed.logs[JOB.dead_letters, 0]} == {b"2"}
    found, expected = ([r | {"offset": 0} for r in b.read(JOB.assignments)] for b in (mixed, clean))
    assert found == expected
    assert engine.export([]).models == start.models


def test_under_freeze_the_model_with_no_key_serves_every_other():
    start = SavedModel(features=[], models=[SavedClusters(centroids=CENTRES)])
    broker = Broker().create_job(start=start, clusters=3, scope="key", freeze=True)
    broker.send(np.array(CENTRES), keys=keys(3, 3))
    Worker(broker).catch_up()
    assert [result["cluster"] for result in broker.read(JOB.assignments)] == [0, 1, 2]
