import numpy as np
import pytest

from tests.competitive.support import (
    centres_apart,
    centroids,
    cost,
    draw,
    feed,
    ids,
    learned,
    offline_cost,
)


@pytest.mark.parametrize("half_life", [None, 1000])
@pytest.mark.parametrize("moved", [1, 10])
@pytest.mark.parametrize(("seed", "width"), list(enumerate([2, 2, 4, 8, 32])))
def test_a_change_is_followed_within_5000_samples(seed, width, moved, half_life):
    rng = np.random.default_rng(seed)
    places = centres_apart(rng, 20, width)
    before, after = places[:10], places[moved : 10 + moved]
    engine, _ = learned(draw(rng, before, 30_000)[0], clusters=10, half_life=half_life)
    first_ids = ids(engine, before)
    outcome = feed(engine, draw(rng, after, 5000)[0])

    test, _ = draw(rng, after, 5000)
    assert cost(test, centroids(engine)) < 1.15 * cost(test, after)
    assert ids(engine, before)[moved:].tolist() == first_ids[moved:].tolist()
    assert {event.cluster for event in outcome.reassignments} == set(first_ids[:moved])


@pytest.mark.parametrize("half_life", [None, 1000])
@pytest.mark.parametrize(("clusters", "width"), [(3, 4), (10, 2), (10, 16)])
def test_ids_never_change_on_a_steady_stream(clusters, width, half_life):
    rng = np.random.default_rng(0)
    centres = centres_apart(rng, clusters, width)
    engine, _ = learned(draw(rng, centres, 500)[0], clusters=clusters, half_life=half_life)
    first_ids = ids(engine, centres)
    assert not feed(engine, draw(rng, centres, 100_000)[0]).reassignments
    assert ids(engine, centres).tolist() == first_ids.tolist()


def test_a_group_that_creeps_keeps_its_id_and_generation():
    rng = np.random.default_rng(0)
    centres = centres_apart(rng, 3, 2, gap=30)
    engine, _ = learned(draw(rng, centres, 1000)[0], clusters=3, half_life=300)
    first_ids = ids(engine, centres)
    samples = draw(rng, centres, 50_000)[0] + np.linspace(0, 40, 50_000)[:, None]
    assert not feed(engine, samples).reassignments
    assert np.abs(centroids(engine)[first_ids] - (centres + 40)).max() < 1


def test_a_group_that_pauses_keeps_its_id():
    rng = np.random.default_rng(0)
    centres = centres_apart(rng, 5, 2, gap=12)
    engine, _ = learned(draw(rng, centres, 5000)[0], clusters=5)
    assert not feed(engine, draw(rng, centres[1:], 20_000)[0]).reassignments


def test_a_burst_of_one_new_group_does_not_wipe_the_model():
    rng = np.random.default_rng(0)
    centres = centres_apart(rng, 11, 4)
    engine, _ = learned(draw(rng, centres[:10], 10_000)[0], clusters=10)
    outcome = feed(engine, draw(rng, centres[10:], 3000)[0])
    assert len(set(ids(engine, centres))) == 10
    assert len(outcome.reassignments) == 1


def test_a_long_half_life_turns_early_forgetting_off():
    rng = np.random.default_rng(0)
    places = centres_apart(rng, 12, 4)
    before, after = draw(rng, places[:6], 10_000)[0], draw(rng, places[6:], 10_000)[0]
    both = np.vstack([before, after])
    engine, _ = learned(both, clusters=6, half_life=10**9)
    assert cost(both, centroids(engine)) < 1.05 * offline_cost(both, 6)
