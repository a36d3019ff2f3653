"""Quality, scores, missing values, keys and saved models."""

import numpy as np
import pytest
from sklearn import datasets

from pipeline.clustering.saved import SavedClusters
from tests.competitive.support import (
    RULES,
    centres_apart,
    centroids,
    cost,
    draw,
    feed,
    ids,
    learned,
    make,
    models,
    offline_cost,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def labelled(name):
    if name == "blobs":
        return datasets.make_blobs(6000, 3, centers=30, cluster_std=0.7, random_state=0)
    if name == "tails":
        rng = np.random.default_rng(0)
        groups = rng.integers(8, size=8000)
        return rng.normal(0, 6, (8, 6))[groups] + rng.standard_t(3, (8000, 6)), groups
    return getattr(datasets, f"load_{name}")(return_X_y=True)


@pytest.mark.parametrize("name", ["iris", "wine", "digits", "blobs", "tails"])
def test_one_pass_is_as_good_as_offline_k_means(name, rng):
    samples, classes = labelled(name)
    clusters = len(set(classes))
    best = offline_cost(samples, clusters)
    for algorithm in RULES:
        for order in (rng.permutation(len(samples)), classes.argsort(kind="stable")):
            engine, _ = learned(samples[order], algorithm=algorithm, clusters=clusters)
            assert cost(samples, centroids(engine)) < 1.05 * best


def test_a_given_rate_still_escapes_a_bad_start(rng):
    centres = centres_apart(rng, 6, 2)
    samples, groups = draw(rng, centres, 3000)
    engine, _ = learned(samples[groups.argsort()], clusters=6, learning_rate="0.02")
    assert len(set(ids(engine, centres))) == 6


def test_anomaly_is_the_distance_in_radii(rng):
    samples = np.vstack([rng.normal(0, 1, (2000, 2)), rng.normal(500, 10, (2000, 2))])
    engine, outcome = learned(rng.permutation(samples), clusters=2)
    assert not outcome.anomalies[:5].any()
    probes = feed(engine, np.array([[3.0, 3.0], [530.0, 530.0]]))
    np.testing.assert_allclose(probes.anomalies, 3, rtol=0.06)


@pytest.mark.parametrize("settings", [{}, {"paper": True}, {"scale": "standard"}])
def test_a_missing_value_is_the_mean_of_those_seen(rng, settings):
    samples = rng.normal([5, -700], 1, (500, 2))
    samples[1::3, 1] = np.nan
    engine, _ = learned(samples, clusters=2, **settings)
    probes = np.array([[4.0, np.nan], [4.0, np.nanmean(samples[:, 1])]])
    missing, filled = engine.clusterer.distances(probes)
    np.testing.assert_allclose(missing, filled, rtol=1e-6)


def test_tracking_by_key_steadies_an_entitys_label(rng):
    entities = rng.integers(150, size=20_000)
    samples = datasets.load_iris().data[entities] + rng.normal(0, 0.25, (20_000, 4))
    keys, order = [b"%d" % entity for entity in entities], entities[5000:].argsort(kind="stable")

    def flips(**settings):
        labels = feed(make(4, clusters=3, **settings), samples, keys).clusters[5000:][order]
        return (np.diff(labels) != 0)[np.diff(entities[5000:][order]) == 0].mean()

    assert flips(algorithm="prcl", track="key") < flips() / 3


def test_a_reward_does_not_follow_an_id_to_another_group(rng):
    engine = make(1, algorithm="prcl", track="key", clusters=2)
    samples, groups = draw(rng, np.array([[0.0], [20.0]]), 200)
    feed(engine, samples, [b"%d" % group for group in groups])
    assert feed(engine, rng.normal(400, 1, (50, 1)), [b"far"] * 50).reassignments
    outcome = feed(engine, np.array([[0.0], [20.0]]), [b"0", b"1"])
    assert outcome.clusters.tolist() == ids(engine, [[0.0], [20.0]]).tolist()


@pytest.mark.parametrize("algorithm", RULES)
def test_each_key_learns_as_if_alone(rng, algorithm):
    centres = centres_apart(rng, 3, 4)
    owners = rng.integers(20, size=6000)
    samples = (draw(rng, centres, 6000)[0] + 100 * owners[:, None]).round()
    keys = [b"%d" % owner for owner in owners]
    together, alone = (make(4, algorithm=algorithm, clusters=3, scope="key") for _ in range(2))
    outcome = feed(together, samples, keys)
    own = feed(alone, samples[owners == 7], [b"7"] * (owners == 7).sum())
    assert outcome.distances[owners == 7].tolist() == own.distances.tolist()
    assert {event.key for event in outcome.reassignments} <= set(keys)
    for model in models(together):
        assert cost(centres + 100 * int(model.key), np.array(model.centroids)) < 1
    assert together.clusterer.nbytes < 20 * 2500 + 100 * 6000 * (algorithm == "prcl") + 2500
    assert together.reading(None).objective == pytest.approx(2000, rel=0.1)


def test_a_dropped_key_starts_afresh():
    engine = make(1, clusters=2, scope="key", max_keys=1)
    outcome = feed(engine, np.array([[0.0], [9.0], [5.0], [9.0]]), [b"a", b"a", b"b", b"a"])
    assert (outcome.clusters.tolist(), outcome.dropped_keys) == ([0, 1, 0, 0], 2)


def test_a_key_starts_from_its_own_saved_model_or_the_common_one():
    start = [
        SavedClusters(centroids=[[0.0], [10.0]]),
        SavedClusters(key="a", centroids=[[10.0], [0.0]], generations=[0, 4]),
        SavedClusters(key="unseen", centroids=[[3.0]]),
    ]
    engine = make(1, start, clusters=2, scope="key", freeze=True)
    outcome = feed(engine, np.ones((2, 1)), [b"a", b"b"])
    assert (outcome.clusters.tolist(), outcome.generations.tolist()) == ([1, 0], [4, 0])
    assert {model.key for model in models(engine)} == {None, "a", "unseen"}


@pytest.mark.parametrize("scale", ["none", "standard", "unit"])
def test_a_saved_model_assigns_as_it_did_and_learns_on(rng, scale):
    centres = centres_apart(rng, 4, 3, gap=20)
    samples, _ = draw(rng, centres, 4000)
    first, _ = learned(samples, clusters=4, scale=scale)
    frozen, warm = (
        make(3, models(first), clusters=4, scale=scale, freeze=f) for f in (True, False)
    )
    distances = first.clusterer.distances(samples)
    np.testing.assert_allclose(feed(frozen, samples).distances, distances.min(axis=1))
    np.testing.assert_allclose(centroids(frozen), centroids(first))
    assert not feed(warm, draw(rng, centres[:1] + 0.5, 1000)[0]).reassignments
    assert ids(warm, centres).tolist() == ids(first, centres).tolist()
    assert not np.allclose(centroids(warm), centroids(first))


@pytest.mark.parametrize("scale", ["none", "standard", "unit"])
@pytest.mark.parametrize("half_life", [None, 1])
@pytest.mark.parametrize("algorithm", RULES)
def test_results_stay_finite_on_extreme_values(rng, algorithm, half_life, scale):
    samples = rng.choice([0, 1, -1, 1e100, -1e100, 1e-300, 1e-90, np.nan], (3000, 2))
    samples[:1000] = rng.normal(0, 1e-90, (1000, 2))
    engine = make(2, algorithm=algorithm, clusters=4, half_life=half_life, scale=scale)
    outcome = feed(engine, samples, beliefs=True)
    for values in (
        outcome.distances,
        outcome.anomalies,
        centroids(engine),
        models(engine)[0].radii,
    ):
        assert np.isfinite(values).all()
    np.testing.assert_allclose(outcome.beliefs.sum(axis=1), 1)
