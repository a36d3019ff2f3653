"""Awkward streams of three well-separated groups, under each rule's default settings."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tests.competitive.support import (
    RULES,
    centres_apart,
    centroids,
    draw,
    feed,
    ids,
    learned,
    models,
    same_groups,
)

pytestmark = pytest.mark.parametrize("algorithm", RULES)


@pytest.fixture(params=range(3))
def stream(request):
    rng = np.random.default_rng(request.param)
    centres = centres_apart(rng, 3, 2 + request.param, gap=12)
    return centres, *draw(rng, centres, 3000)


def centres_found(engine, centres):
    return cdist(centres, centroids(engine)).min(axis=1).max() < 0.4


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_a_stuck_start(stream, algorithm, scale):
    _, samples, groups = stream
    stuck = np.vstack([np.tile(samples[0], (200, 1)), samples])
    engine, outcome = learned(stuck, algorithm=algorithm, clusters=3, scale=scale)
    assert not outcome.clusters[:200].any()
    assert not outcome.anomalies[:200].any()
    assert same_groups(ids(engine, samples), groups)


@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize("columns", [slice(1), slice(None)])
@pytest.mark.parametrize("value", [1e9, -9999, 1e100])
@pytest.mark.parametrize("row", [0, 1500])
def test_one_wild_sample(stream, algorithm, scale, columns, value, row):
    centres, samples, _ = stream
    spoiled = samples.copy()
    spoiled[row, columns] = value
    engine, outcome = learned(spoiled, algorithm=algorithm, clusters=3, scale=scale)
    assert centres_found(engine, centres)
    extra = models(engine)[0].extra
    np.testing.assert_allclose(extra["mean"], samples.mean(axis=0), atol=0.5)
    if scale == "standard":
        np.testing.assert_allclose(extra["gain"], 1 / samples.std(axis=0), rtol=0.03)
    if row:
        assert outcome.anomalies[row] > 100
        assert outcome.anomalies[row + 1 :].max() < 6


@pytest.mark.parametrize("share", [0.01, 0.05])
def test_scattered_wild_samples(stream, algorithm, share):
    centres, samples, _ = stream
    rng = np.random.default_rng(0)
    wild = rng.random(len(samples)) < share
    samples[wild] = rng.uniform(-1e9, 1e9, samples[wild].shape)
    assert centres_found(learned(samples, algorithm=algorithm, clusters=3)[0], centres)


@pytest.mark.parametrize("by_group", [False, True])
def test_a_far_group_is_not_an_outlier(stream, algorithm, by_group):
    _, samples, groups = stream
    samples[groups == 2] += 1e6
    order = np.argsort(groups * by_group, kind="stable")
    engine, _ = learned(samples[order], algorithm=algorithm, clusters=3)
    assert same_groups(ids(engine, samples), groups)


@pytest.mark.parametrize(("shift", "factor"), [(-23_000, 1), (0, 1e-6), (1e12, 1e3)])
def test_other_units(stream, algorithm, shift, factor):
    _, samples, groups = stream
    _, outcome = learned(samples * factor + shift, algorithm=algorithm, clusters=3)
    assert same_groups(outcome.clusters[200:], groups[200:])


@pytest.mark.parametrize("kind", ["zero", "constant", "rounding", "rare", "wild"])
def test_an_idle_column_under_standard_scaling(stream, algorithm, kind):
    _, samples, groups = stream
    rng, count = np.random.default_rng(0), len(samples)
    column = {
        "zero": np.zeros(count),
        "constant": np.full(count, 0.1),
        "rounding": 5 + 1e-9 * rng.normal(size=count),
        "rare": 5 + 0.01 * (rng.random(count) < 0.003),
        "wild": np.where(np.arange(count) == 900, 1e9, 5),
    }[kind]
    wider = np.column_stack([samples * 10.0 ** np.arange(samples.shape[1]), column])
    engine, outcome = learned(wider, algorithm=algorithm, clusters=3, scale="standard")
    assert same_groups(outcome.clusters[200:], groups[200:])
    np.testing.assert_allclose(centroids(engine)[:, -1], column[0], atol=0.01)


@pytest.mark.parametrize("scale", ["none", "unit"])
def test_embeddings(algorithm, scale):
    rng = np.random.default_rng(0)
    samples, groups = draw(rng, 0.5 * rng.normal(size=(3, 1536)), 600)
    samples /= np.linalg.norm(samples, axis=1, keepdims=True)
    if scale == "unit":
        samples *= rng.lognormal(0, 2, (600, 1))
    engine, _ = learned(samples, algorithm=algorithm, clusters=3, scale=scale)
    assert same_groups(ids(engine, samples), groups)


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_sorted_by_group(stream, algorithm, scale):
    centres, samples, groups = stream
    engine, _ = learned(samples[groups.argsort()], algorithm=algorithm, clusters=3, scale=scale)
    assert centres_found(engine, centres)


@pytest.mark.parametrize("history", [600, 3000])
@pytest.mark.parametrize("away", [1.0, 10.0])
@pytest.mark.parametrize("gone", range(3))
def test_one_group_vanishes_and_another_appears(stream, algorithm, gone, away, history):
    centres, samples, _ = stream
    engine, before = learned(samples[:history], algorithm=algorithm, clusters=3)
    first_ids, generations = ids(engine, centres), models(engine)[0].generations
    moved = centres.copy()
    moved[gone] = centres.max(axis=0) + 12 * away
    later, groups = draw(np.random.default_rng(1), moved, 2000)
    outcome = feed(engine, later)

    assert ids(engine, moved).tolist() == first_ids.tolist()
    kept = groups != gone
    assert (outcome.clusters[kept] == first_ids[groups[kept]]).mean() > 0.999
    [event] = outcome.reassignments
    assert (event.cluster, event.generation) == (first_ids[gone], generations[event.cluster] + 1)
    assert np.linalg.norm(event.centroids[event.cluster] - moved[gone]) < 6
    assert outcome.generations[~kept][-1] == event.generation
    assert before.generations[-1] == generations[before.clusters[-1]]
