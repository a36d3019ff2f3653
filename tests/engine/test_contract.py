"""What every clusterer in the registry promises. Recovery rests on it."""

import itertools
from pkgutil import resolve_name

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.clustering import saved
from pipeline.clustering.clusterer import Mergeable
from pipeline.clustering.registry import ALGORITHMS
from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.errors import UsageError
from pipeline.records import Batch
from tests.engine import example

ROWS = 700
TESTED = ALGORITHMS | example.registry_entry()
KINDS = [
    {"algorithm": algorithm, "scope": scope, "scale": scale}
    for algorithm, entry in TESTED.items()
    for scope, scale in itertools.product(["shared", "key"], ["none", "standard", "unit"])
    if {f"--scope {scope}", f"--scale {scale}"}
    <= {"--scope shared", "--scale none", *entry.options}
]
OPTIONS = {
    "--paper": {"paper": st.booleans()},
    "--track key": {"track": st.sampled_from(["value", "key"])},
    "--learn-steps": {"learn_steps": st.integers(1, ROWS // 2)},
    "--leak": {"leak": st.floats(0, 0.9)},
    "--max-keys": {"max_keys": st.sampled_from([1000, 3])},
}
pytestmark = pytest.mark.usefixtures("with_example")


def each(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: "-".join(kind.values()))


@st.composite
def extras(draw, kind):
    options = {"seed": draw(st.integers(-1, 3))}
    for flag in filter(OPTIONS.get, TESTED[kind["algorithm"]].options):
        options |= draw(st.fixed_dictionaries(OPTIONS[flag]))
    if kind["scope"] == "key" or kind["algorithm"] in ("prcl", "recurrent"):
        options["key_ttl"] = draw(st.sampled_from([None, 0.05]))
    return options


def stream(seed, labelled):
    """Groups that move, with repeats, gaps, an outlier, odd keys and disordered timestamps."""
    random = np.random.default_rng(seed)
    groups = random.integers(0, 3, ROWS) + 2 * (np.arange(ROWS) > ROWS // 2)
    samples = random.normal(size=(5, 2))[groups] * 8 + random.normal(size=(ROWS, 2)).round()
    samples[random.random(samples.shape) < 0.01] = np.nan
    samples[random.integers(ROWS)] = 1e9
    names = np.array([b"a", None, b"", b"\xff", b"e", b"f"], object)
    keys = random.choice(names, ROWS, p=[0.6, 0.2, 0.1, 0.04, 0.04, 0.02]).tolist()
    timestamps = np.arange(ROWS) * 2 + random.integers(-9, 9, ROWS)
    labels = np.array(["0", 0, "é", 2**70, 4], object)[groups]
    labels[random.random(ROWS) < 0.95] = None
    return Batch(samples, keys, timestamps, labels.tolist() if labelled else None)


def digest(outcomes):
    arrays = ("clusters", "generations", "distances", "anomalies", "beliefs")
    counts = ("scored", "correct", "dropped_keys")
    return {
        **{name: b"".join(getattr(o, name).tobytes() for o in outcomes) for name in arrays},
        **{name: sum(getattr(o, name) for o in outcomes) for name in counts},
        "predictions": [label for o in outcomes for label in o.predictions or ()],
        "events": [(e.key, e.cluster, e.generation) for o in outcomes for e in o.reassignments],
    }


@each(KINDS)
@settings(derandomize=True, deadline=None, max_examples=8)
@given(data=st.data())
def test_batch_cuts_restores_and_readings_change_nothing(rows_of, kind, data):
    model = ModelSettings(clusters=3, **kind, **data.draw(extras(kind)))
    batch = stream(data.draw(st.integers(0, 99)), labelled=data.draw(st.booleans()))
    cuts = sorted(data.draw(st.lists(st.integers(0, ROWS), min_size=2, max_size=8)))
    whole = Engine(model, 2)
    expected = whole.process(batch)
    assert np.allclose(expected.beliefs.sum(axis=1), 1)

    engine, outcomes = Engine(model, 2), []
    for start, end in itertools.pairwise([0, *cuts, ROWS]):
        outcomes.append(engine.process(rows_of(batch, slice(start, end))))
        engine.reading()
        engine.assign(rows_of(batch, slice(20)))
        if data.draw(st.booleans()):
            snapshot, engine = engine.snapshot(), Engine(model, 2)
            engine.load(snapshot)
    assert digest(outcomes) == digest([expected])
    assert engine.snapshot() == whole.snapshot()


def trained(kind):
    tracks = {"track": "key"} if "--track key" in TESTED[kind["algorithm"]].options else {}
    engine = Engine(ModelSettings(clusters=3, **kind, **tracks), 2)
    engine.process(stream(0, labelled=False))
    return engine


@each(KINDS)
def test_assign_changes_nothing(kind, rows_of):
    engine, batch = trained(kind), stream(1, labelled=False)
    before, first = engine.snapshot(), engine.assign(batch, beliefs=True)

    assert engine.snapshot() == before
    np.testing.assert_equal(engine.assign(batch, beliefs=True), first)
    if not engine.settings.is_sequential:
        backwards = engine.assign(rows_of(batch, slice(None, None, -1)), beliefs=True)
        np.testing.assert_equal([column[::-1] for column in backwards], list(first))


@each(KINDS)
def test_a_saved_model_under_freeze_assigns_as_it_did_and_learns_nothing(kind):
    engine, batch = trained(kind), stream(1, labelled=False)
    start = saved.parse(saved.dump(engine.export(["x", "y"])))
    frozen = Engine(ModelSettings(**start.settings, freeze=True), 2, start=start)
    before, foreseen = frozen.export([]), frozen.assign(batch)

    outcome = frozen.process(batch)

    assert outcome.clusters.tolist() == foreseen.clusters.tolist()
    assert frozen.export([]) == before
    if not engine.settings.is_sequential:  # a saved model does not hold the latest beliefs
        assert outcome.clusters.tolist() == engine.assign(batch).clusters.tolist()


@each(KINDS)
def test_a_generation_that_recovery_sets_is_published_and_stored(kind):
    engine = trained(kind)
    for cluster in range(3):
        engine.clusterer.set_generation(b"a", cluster, 1000)
    restored = Engine(engine.settings, 2)
    restored.load(engine.snapshot())
    assert restored.assign(Batch(np.zeros((1, 2)), [b"a"])).generations.tolist() == [1000]


@each([kind for kind in KINDS if kind["scope"] == "shared"])
def test_replicas_agree_and_any_of_them_can_merge(kind, rows_of):
    model, batch = ModelSettings(clusters=3, **kind), stream(0, labelled=False)
    if not issubclass(resolve_name(TESTED[kind["algorithm"]].clusterer), Mergeable):
        with pytest.raises(UsageError, match="cannot share"):
            Engine(model, 2, shared=True)
        return
    replicas, shared = [Engine(model, 2, shared=True) for _ in range(2)], None
    for start in range(0, ROWS, 100):
        parts = [rows_of(batch, slice(start + p, start + 100, 2)) for p in range(2)]
        before = [replica.snapshot() for replica in replicas]
        summaries = {p: replicas[p].summary(None if shared else parts[p]) for p in range(2)}
        first, second = (replica.merge(shared, summaries).model for replica in replicas)
        assert first == second
        assert [replica.snapshot() for replica in replicas] == before
        shared = first
        for replica, part in zip(replicas, parts, strict=True):
            replica.adopt(shared)
            assert replica.allowance > 0
            replica.process(part)

    probes = Batch(batch.samples, [b"new"] * ROWS)
    np.testing.assert_equal(*(replica.assign(probes, beliefs=True) for replica in replicas))
    assert len(set(replicas[0].assign(probes).clusters)) > 1
