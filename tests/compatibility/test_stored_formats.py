"""Every release opens what earlier ones stored. Mend the code or add a migration, not the files.

`record.py` made the JOBS. The five FIRST_JOBS of format 1 have their topics and model apart.
"""

import gzip
import json
import pickle
from pathlib import Path

import msgspec
import numpy as np
import pytest

from pipeline.checkpoint.framing import FORMAT
from pipeline.clustering import saved
from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.records import Batch
from pipeline.runtime.sync import Sync
from tests.compatibility.record import CENTRES
from tests.support.memory import JOB, Broker, Message, Worker
from tests.worker.helpers import blobs

HERE = Path(__file__).parent
JOBS = sorted(HERE.glob("format-*/*.job.msgpack.gz"))
FIRST_JOBS = sorted(HERE.glob("format-1/*.topics.msgpack.gz"))
PROBES = Batch(np.array(CENTRES, float), [b"key-0"] * 3)


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.name}")


def read(path):
    stored = msgspec.msgpack.decode(gzip.decompress(path.read_bytes()))
    if path in FIRST_JOBS:
        model = path.with_name(path.name.replace("topics.msgpack.gz", "model.json"))
        stored |= {"model": model.read_text(), "done": 605, "input": []}
    return stored


def broker_with(stored):
    broker = Broker(partitions=1 + max(partition for partition, *_ in stored["checkpoints"]))
    for partition in range(broker.partitions):
        broker.logs[JOB.input, partition] = [None] * stored["done"]  # never to be read again
    for suffix in ("checkpoints", "sync", "input"):
        for partition, *message in stored[suffix]:
            broker.logs[getattr(JOB, suffix), partition].append(Message(*message))
    return broker


def exported(broker):
    worker, sync = Worker(broker), Sync(JOB, broker)
    sync.catch_up()
    worker.session.open_tasks()
    if sync.model:
        return worker.manifest.export_shared(sync.model)
    return worker.session.tasks[0].engine.export(worker.manifest.shape.names)


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_each_format_has_jobs_of_each_kind_with_and_without_a_log(number):
    brokers = [broker_with(read(path)) for path in JOBS if path.parent.name == f"format-{number}"]
    kinds = set()
    for broker in brokers:
        settings = Worker(broker).manifest.settings
        kinds.add((settings.is_sequential, settings.scope, broker.partitions, broker.has_log()))
    assert len(kinds) == 12


@each(JOBS + FIRST_JOBS)
def test_a_jobs_model_opens_whole(path):
    stored = read(path)
    expected = saved.parse(stored["model"].encode())

    found = exported(broker_with(stored))

    assert found.classifier == expected.classifier or "crashed" in path.name
    assert [model.key for model in found.models] == [model.key for model in expected.models]
    for ours, theirs in zip(found.models, expected.models, strict=True):
        np.testing.assert_allclose(ours.centroids, theirs.centroids, rtol=1e-9)
        assert (ours.generations, ours.samples) == (theirs.generations, theirs.samples)


@each(JOBS)
def test_a_job_goes_on_as_its_own_release_did(path):
    stored = read(path)
    broker = broker_with(stored)

    Worker(broker).catch_up().session.finish()

    for partition in range(broker.partitions):
        expected = [json.loads(value) for at, _, value, _ in stored["results"] if at == partition]
        found = broker.read(JOB.assignments, partition)
        assert len(found) == len(expected) > 0
        # When partitions merge depends on the clock, and the last digits on the machine.
        exact = ["offset"] if "learning" in path.name else ["offset", "cluster", "generation"]
        for ours, theirs in zip(found, expected, strict=True):
            if "frozen" in path.name and broker.logs[JOB.input, 0][ours["offset"]].key == b"key-3":
                continue  # format 1 let it go on learning
            assert [ours[name] for name in exact] == [theirs[name] for name in exact]
            if broker.partitions == 1 and "frozen" not in path.name:
                assert ours["distance"] == pytest.approx(theirs["distance"], rel=1e-9)
                assert ours.get("prediction") == theirs.get("prediction")
        assert not broker.has_log(partition)
        assert not broker.checkpoint(partition).is_outdated()
    assert exported(broker).models


@each([path for path in JOBS + FIRST_JOBS if "learning" not in path.name])
def test_saved_models_start_a_job(path):
    model = saved.parse(read(path)["model"].encode())
    settings = ModelSettings(**model.settings, freeze=True)
    saved.check(model, settings, model.features)

    outcome = Engine(settings, 2, start=model).process(PROBES)

    if model.classifier:
        assert outcome.predictions == ["west", "east", "west"]
    if not settings.is_sequential:
        (own,) = [each for each in model.models if each.key in (None, "key-0")]
        np.testing.assert_allclose(np.array(own.centroids)[outcome.clusters], CENTRES, atol=1)


@each(sorted(HERE.glob("format-*/estimators.msgpack.gz")))
def test_pickled_estimators_go_on_learning(path):
    for pickled, labels in read(path):
        model = pickle.loads(pickled).partial_fit(blobs(CENTRES, 400)[300:])
        assert model.labels_.tolist() == labels
