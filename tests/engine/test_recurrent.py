import dataclasses

import numpy as np
import pytest

from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.records import Batch


def recurrent(width=1, **options):
    return Engine(ModelSettings(algorithm="recurrent", **options), width)


def late_accuracy(batch, engine=None):
    """Over the last third of the stream."""
    pairs = zip(batch.labels, (engine or recurrent()).process(batch).predictions, strict=True)
    hits = [label == guess for label, guess in pairs if label is not None]
    return np.mean(hits[-len(hits) // 3 :])


def by_the_equations(samples, clusters, learn_steps, leak):
    means = np.random.default_rng(0).random((clusters, samples.shape[1] + clusters))
    variances, starvation = np.full(means.shape, 1e-3), np.ones(clusters)
    belief = np.full(clusters, 1 / clusters)
    for step, sample in enumerate(samples):
        observation = np.append(sample, belief)
        distances = np.linalg.norm(observation - means, axis=1)
        winner = distances.argmin()
        if step < learn_steps:
            winner = (starvation * distances).argmin()  # (3)
            error = observation - means[winner]
            means[winner] = 0.99 * means[winner] + 0.01 * observation  # (1)
            variances[winner] = (0.99 * variances[winner] + 0.01 * error**2).clip(1e-6)  # (2)
            starvation = 0.99 * starvation + 0.01 * (np.arange(clusters) == winner)  # (4)
        closeness = 1 / ((observation - means) ** 2 / variances).sum(axis=1)  # (5)
        belief = leak * belief + (1 - leak) * closeness / closeness.sum()  # (6)
        yield winner, distances[winner], belief


@pytest.mark.parametrize(("width", "clusters", "leak"), [(1, 32, 0.0), (3, 5, 0.0), (2, 9, 0.8)])
def test_each_step_follows_the_papers_equations(width, clusters, leak):
    samples = np.random.default_rng(1).random((1500, width))
    engine = recurrent(width, clusters=clusters, paper=True, learn_steps=1000, leak=leak)
    outcome = engine.process(Batch(samples))
    steps = by_the_equations(samples, clusters, 1000, leak)
    winners, distances, beliefs = zip(*steps, strict=True)
    assert outcome.clusters.tolist() == list(winners)
    np.testing.assert_allclose(outcome.distances, distances, rtol=1e-9)
    np.testing.assert_allclose(outcome.beliefs, beliefs, rtol=1e-9)


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1000, 5000), (1e-6, -23_000)])
@pytest.mark.parametrize(("kinds", "length", "least"), [(2, 32, 0.99), (16, 8, 0.95)])
def test_detects_interleaved_sequences_in_any_units(symbols, kinds, length, least, gain, offset):
    batch = symbols(30_000, kinds, length)
    batch.samples[:] = batch.samples * gain + offset
    assert late_accuracy(batch) >= least


def test_without_feedback_detection_is_at_chance(symbols):
    batch = symbols(30_000, 2, 8)
    forgetful = dataclasses.replace(batch, keys=[b"%d" % row for row in range(len(batch))])
    assert 0.44 < late_accuracy(forgetful) < 0.56


@pytest.mark.parametrize("row", [0, 5, 6000, 12_790])
def test_an_outlier_leaves_the_scaling_unharmed(symbols, row):
    batch = symbols(30_000, 2, 16)
    batch.samples[row] = 1e9
    assert late_accuracy(batch) >= 0.99


def test_learning_waits_for_a_stuck_sensor(symbols):
    engine = recurrent()
    engine.process(Batch(np.full((50_000, 1), 3.0)))
    assert late_accuracy(symbols(30_000, 2, 16), engine) >= 0.99


def test_a_strange_sample_is_an_anomaly(symbols):
    engine = recurrent()
    batch = dataclasses.replace(symbols(15_000, 2, 8), labels=None)
    batch.samples[-1] = 50
    anomalies = engine.process(batch).anomalies
    assert anomalies[0] == 0
    assert np.median(anomalies[13_000:]) < 1.5
    assert anomalies[-1] > 10


def test_a_missing_value_stands_for_the_running_mean():
    start = np.array([[2.0], [4.0], [2.0], [4.0]])
    imputed = recurrent(learn_steps=4).process(Batch(np.vstack([start, [[np.nan]]])))
    given = recurrent(learn_steps=4).process(Batch(np.vstack([start, [[3.0]]])))
    assert imputed.beliefs[-1].tolist() == given.beliefs[-1].tolist()


def test_under_key_scope_each_key_learns_as_if_alone(symbols, rows_of):
    batch = dataclasses.replace(symbols(3000, 2, 8, streams=3), labels=None)
    together = recurrent(clusters=4, scope="key").process(batch)
    alone = recurrent(clusters=4).process(rows_of(batch, slice(1, None, 3)))
    assert np.array_equal(together.beliefs[1::3], alone.beliefs)


@pytest.mark.parametrize("scope", ["shared", "key"])
def test_j_and_distances_agree_with_the_results_once_learning_has_stopped(symbols, scope):
    engine, batch = recurrent(clusters=4, learn_steps=100, scope=scope), symbols(1000, 2, 8)
    engine.process(batch)
    engine.reading()
    foreseen = np.sqrt(engine.assign(batch).squared_distances)
    outcome, reading = engine.process(batch), engine.reading()
    assert np.array_equal(foreseen, outcome.distances)
    assert reading.objective == pytest.approx(outcome.distances.sum())
    assert (reading.samples, reading.keys, reading.movement) == (1000, 8, 0)
    assert engine.reading(batch.samples[:50]).samples == 50


def test_nothing_is_predicted_or_scored_until_the_beliefs_have_settled(symbols):
    outcome = recurrent().process(symbols(16_000, 2, 8))
    assert set(outcome.predictions[:12_800]) == {None}
    assert None not in outcome.predictions[13_000:]
    assert outcome.correct > 0.98 * outcome.scored > 380
