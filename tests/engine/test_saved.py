import dataclasses
import json

import numpy as np
import pytest

from pipeline.clustering import saved
from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.errors import PipelineError
from pipeline.records import Batch

MINIMAL = {"format": 1, "features": ["x"], "models": [{"key": None, "centroids": [[0], [10]]}]}


def reopened(engine, features, **options):
    start = saved.parse(saved.dump(engine.export(features)))
    settings = ModelSettings(**start.settings, **options)
    saved.check(start, settings, features)
    return Engine(settings, len(features), start=start)


def test_the_minimal_form_assigns_even_with_a_byte_order_mark():
    start = saved.parse(json.dumps(MINIMAL).encode("utf-8-sig"))
    engine = Engine(ModelSettings(**start.settings, freeze=True), 1, start=start)
    assert engine.process(Batch(np.array([[9.0], [1.0]]))).clusters.tolist() == [1, 0]


def test_a_frozen_recurrent_model_gives_the_same_beliefs_and_predictions(symbols):
    engine, batch = Engine(ModelSettings(algorithm="recurrent"), 1), symbols(20_000, 4, 8)
    batch.samples[:] = batch.samples * 1000 + 5000
    engine.process(batch)
    frozen = reopened(engine, ["bit"], freeze=True)
    before = frozen.export(["bit"])
    assert np.array(before.models[0].centroids).round(-3).min() == 5000

    others = Batch(batch.samples, [b"new-" + key for key in batch.keys])
    expected, outcome = engine.process(others), frozen.process(others)
    assert np.array_equal(outcome.beliefs, expected.beliefs)
    assert outcome.predictions == expected.predictions
    frozen.process(dataclasses.replace(batch, labels=["other"] * len(batch)))
    assert frozen.export(["bit"]) == before


@pytest.mark.parametrize("algorithm", ["vq", "recurrent"])
def test_each_key_gets_its_own_model_back(algorithm):
    keys = [b"\xff", "née".encode(), b"", None] * 50
    batch = Batch(
        np.random.default_rng(0).normal(size=(200, 1)) + [[0], [9], [99], [999]] * 50, keys
    )
    engine = Engine(ModelSettings(algorithm=algorithm, clusters=2, scope="key"), 1)
    engine.process(batch)
    json.loads(saved.dump(engine.export(["x"])).decode())  # strict UTF-8
    frozen = reopened(engine, ["x"], freeze=True)
    frozen.process(batch)
    centroids = [{m.key: m.centroids for m in e.export(["x"]).models} for e in (engine, frozen)]
    assert len(centroids[0]) == 4
    assert centroids[0] == centroids[1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 2, "models": "in another form"}, "format 2"),
        ({"models": []}, "no centroids"),
        ({"models": [{"centroids": [[1], [1, 2]]}]}, "centroid with 2"),
        ({"models": [{"centroids": [["1"]]}]}, r"models\[0\].centroids"),
        ({"models": [{"centroids": [[1e200]]}]}, "beyond"),
        ({"models": [{"centroids": [[1]], "radii": [1, 2]}]}, "as many radii"),
        ({"models": [{"centroids": [[1]], "weights": [-1]}]}, "weights out of range"),
        ({"models": MINIMAL["models"] * 2}, "same key"),
        ({"settings": {"algorithm": "dbscan"}}, "dbscan"),
        ({"settings": {"clusters": 0}}, "--clusters"),
        ({"settings": {"algorithm": "recurrent"}}, "`means` is missing"),
        ({"classifier": {"labels": ["a"], "hidden_weights": [[1]]}}, "hidden_weights"),
    ],
)
def test_an_inconsistent_file_is_refused_with_its_cause(change, cause):
    with pytest.raises(PipelineError, match=cause):
        start = saved.parse(json.dumps(MINIMAL | change).encode())
        Engine(ModelSettings(**start.settings), 1, start=start)


@pytest.mark.parametrize("data", [b"", b"[]", b'{"format": 1, "feat', b"\x80\x04K\x01."])
def test_a_damaged_file_is_refused(data):
    with pytest.raises(PipelineError, match="cannot be used"):
        saved.parse(data)


@pytest.mark.parametrize(
    ("options", "features", "cause"),
    [
        ({}, ["y"], "features x"),
        ({"clusters": 1}, ["x"], "--clusters 2"),
        ({"algorithm": "recurrent"}, ["x"], "--algorithm vq"),
        ({"scale": "unit"}, ["x"], "--scale none"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(options, features, cause):
    start = saved.parse(json.dumps(MINIMAL | {"settings": {"scale": "none"}}).encode())
    with pytest.raises(PipelineError, match=cause):
        saved.check(start, ModelSettings(**start.settings | options), features)
