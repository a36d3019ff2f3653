"""The kernels, step by step, against a plain reading of Barakbah and Arai's equations."""

import numpy as np
import pytest
from sklearn.datasets import load_iris

from pipeline.clustering.rates import parse_schedule
from pipeline.errors import UsageError
from tests.competitive.support import RULES, centroids, feed, make


def splitmix(seed, step):
    bits = (seed + step * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return ((bits ^ bits >> 31) >> 11) / 2**53


def paper_steps(samples, rule, clusters, rate, seed, tracked):
    """Yields each step's winner, the distances before it and the prototypes after it."""
    w, rewards = np.empty((0, samples.shape[1])), {}
    for t, x in enumerate(samples, 1):
        if len(w) < clusters and not (w == x).all(axis=1).any():
            w = np.vstack([w, x])
        d = np.linalg.norm(w - x, axis=1)
        winner, gain = d.argmin(), 1.0
        if rule == "prcl":
            r = rewards.setdefault(tracked[t - 1], np.zeros(clusters))
            r += 0.1 * ((np.arange(clusters) == winner) - r)
            winner = winner if r[winner] == r.max() else r.argmax()
        if rule in ("rgcl", "srgcl"):
            p = 2 * (1 - 1 / (1 + np.exp(-d[winner])))
            y = splitmix(seed, t) < p
            gain = (1 if y else -1) * (y - p)
        change = -0.0001 * w if rule == "srgcl" else np.zeros_like(w)
        change[winner] += rate(t) * gain * (x - w[winner])
        w = w + change
        yield winner, d, w


@pytest.mark.parametrize("text", ["auto", "0.5:500,0.1"])
@pytest.mark.parametrize(("rule", "track"), [*((rule, "value") for rule in RULES), ("prcl", "key")])
def test_each_step_is_the_papers(rule, track, text):
    rng = np.random.default_rng(0)
    rows = np.r_[0, 0, rng.integers(150, size=900)]
    samples = load_iris().data[rows] + (track == "key") * rng.normal(0, 0.3, (len(rows), 4))
    keys = [b"%d" % row for row in rows]
    engine = make(
        4, algorithm=rule, clusters=3, paper=True, learning_rate=text, seed=7, track=track
    )
    tracked = keys if track == "key" else [tuple(x) for x in samples]
    steps = paper_steps(
        samples, rule, 3, lambda t: 0.5 if text != "auto" and t <= 500 else 0.1, 7, tracked
    )
    overruled = 0
    for x, key, (winner, distances, prototypes) in zip(samples, keys, steps, strict=True):
        outcome = feed(engine, x[None], [key], beliefs=True)
        assert outcome.clusters[0] == winner
        assert outcome.distances[0] == pytest.approx(distances[winner], abs=1e-12)
        assert outcome.generations[0] == 0
        np.testing.assert_allclose(centroids(engine), prototypes, rtol=1e-10)
        closeness = distances**-2 if distances.all() else 1.0 * (distances == 0)
        belief = np.pad(closeness / closeness.sum(), (0, 3 - len(distances)))
        np.testing.assert_allclose(outcome.beliefs[0], belief, atol=1e-12)
        overruled += winner != distances.argmin()
    assert (overruled > 0) == (rule == "prcl")


def test_the_paper_has_no_guard():
    engine = make(1, clusters=1, paper=True)
    feed(engine, np.r_[np.linspace(-1, 1, 500), 1e9][:, None])
    assert centroids(engine)[0, 0] == pytest.approx(1e8)


@pytest.mark.parametrize("width", [1, 3, 4, 31, 32, 63, 64, 71, 384])
def test_the_search_for_the_nearest_is_exact_at_any_width(width):
    rng = np.random.default_rng(width)
    samples = rng.normal(size=(300, width))
    hasty, thorough = (make(width, clusters=9, paper=True) for _ in range(2))
    outcome = feed(hasty, samples)
    winners = [step[0] for step in paper_steps(samples, "vq", 9, lambda t: 0.1, 0, None)]
    assert outcome.clusters.tolist() == winners
    assert outcome.distances.tolist() == feed(thorough, samples, beliefs=True).distances.tolist()


@pytest.mark.parametrize("text", ["", "fast", "0", "1.5", "nan", "0.5:500", "0.5:9,0.2:9,0.1"])
def test_a_wrong_schedule_is_refused(text):
    with pytest.raises(UsageError, match="learning rate"):
        parse_schedule(text)
