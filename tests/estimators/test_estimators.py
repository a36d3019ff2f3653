import doctest
import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from pipeline import PRCL, RGCL, SRGCL, VQ, RecurrentClustering, estimators
from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.records import Batch

ALL = [VQ, RGCL, SRGCL, PRCL, RecurrentClustering]
SAMPLES = np.random.default_rng(0).normal(size=(300, 3)) + np.arange(300)[:, None] % 3 * 10


def not_applicable(estimator):
    if not isinstance(estimator, RecurrentClustering):
        return {}
    return {"check_methods_sample_order_invariance": "rows are steps in time"}


@parametrize_with_checks([kind() for kind in ALL], expected_failed_checks=not_applicable)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_examples_in_the_docstrings_run():
    failed, attempted = doctest.testmod(estimators)
    assert attempted and not failed


@pytest.mark.parametrize(
    ("kind", "algorithm"), list(zip(ALL, ["vq", "rgcl", "srgcl", "prcl", "recurrent"], strict=True))
)
def test_one_row_at_a_time_and_through_pickle_it_is_the_workers_engine(kind, algorithm):
    engine = Engine(ModelSettings(algorithm=algorithm, clusters=3), 3)
    expected = engine.process(Batch(SAMPLES)).clusters
    model, labels = kind(n_clusters=3), []
    for step, sample in enumerate(SAMPLES):
        labels += model.partial_fit(sample[None]).labels_.tolist()
        if step == 100:
            model = pickle.loads(pickle.dumps(model))
    assert labels == expected.tolist()
    assert model.cluster_centers_.tolist() == engine.export([]).models[0].centroids


@pytest.mark.parametrize("row", [[np.nan, 0, 0], [np.inf, 0, 0], [-1e200, 0, 0], [0, 0]])
def test_a_bad_row_is_refused_and_leaves_the_model_alone(row):
    model = VQ(3).fit(SAMPLES)
    centres = model.cluster_centers_
    with pytest.raises(ValueError, match="X "):
        model.partial_fit(np.array([row], float))
    assert np.array_equal(model.cluster_centers_, centres)


def test_beliefs_follow_their_keys():
    keys = np.arange(300) % 2
    model = RecurrentClustering(4).fit(SAMPLES, keys=keys)
    alone = model.transform(SAMPLES[1::2], keys=keys[1::2])
    assert np.array_equal(model.transform(SAMPLES, keys=keys)[1::2], alone)


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, pipeline.cli.worker; print({'numpy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
