import json

import numpy as np
import pytest

from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.errors import PipelineError
from pipeline.records import Batch

SETTINGS = ModelSettings(algorithm="recurrent", clusters=4)


@pytest.mark.parametrize("length", [0, 100, -1])
def test_a_snapshot_that_is_cut_short_is_refused(length):
    with pytest.raises(PipelineError, match="damaged"):
        Engine(SETTINGS, 1).load(Engine(SETTINGS, 1).snapshot()[:length])


def test_a_snapshot_names_each_array_with_its_type_and_shape():
    engine = Engine(ModelSettings(clusters=3, scope="key"), 2)
    engine.process(Batch(np.ones((5, 2)), [b"a", b"b", b"c", b"d", b"e"]))

    index = json.loads(engine.snapshot().partition(b"\n")[0])

    model = index["clusterer"]["keys"]["columns"]["model"]
    assert model["prototypes"] == ["<f8", [5, 3, 2]]
    assert model["clusters"]["generation"] == ["<i8", [5, 3]]


def test_state_and_samples_of_another_width_are_refused():
    with pytest.raises(PipelineError, match="of 1 features"):
        Engine(SETTINGS, 2).load(Engine(SETTINGS, 1).snapshot())
    with pytest.raises(PipelineError, match="has 2 features"):
        Engine(SETTINGS, 2).process(Batch(np.zeros((5, 1))))


@pytest.mark.parametrize("algorithm", ["vq", "recurrent"])
def test_nbytes_is_near_the_size_of_a_snapshot(symbols, algorithm):
    engine = Engine(ModelSettings(algorithm=algorithm, clusters=4, scope="key"), 1)
    engine.process(symbols(8000, 2, 8, streams=500))
    assert 0.5 < engine.nbytes / len(engine.snapshot()) < 2
