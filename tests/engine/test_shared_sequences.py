"""Replicas and a merger in memory, driven as the worker drives them."""

import dataclasses

import numpy as np
import pytest

from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine, version_of
from pipeline.records import Batch

RECURRENT = ModelSettings(algorithm="recurrent")


def part(batch, start, end):
    labels = None if batch.labels is None else batch.labels[start:end]
    return Batch(batch.samples[start:end], batch.keys[start:end], None, labels)


def split(batch, partitions, rows_of):
    homes = np.array([int(key.split(b"-")[1]) % partitions for key in batch.keys])
    return [rows_of(batch, np.flatnonzero(homes == home)) for home in range(partitions)]


def run(settings, inputs, arriving=10**9, restoring=False):
    """Each partition's predictions, its engine, and the rounds that it all took."""
    width = inputs[0].samples.shape[1]
    engines = [Engine(settings, width, shared=True) for _ in inputs]
    predictions, done = [[] for _ in inputs], [0] * len(inputs)
    payload, summaries, rounds = None, {}, 0
    while done != [len(batch) for batch in inputs]:
        rounds += 1
        for number, batch in enumerate(inputs):
            if restoring:
                snapshot = engines[number].snapshot()
                engines[number] = Engine(settings, width, shared=True)
                engines[number].load(snapshot)
            engine, arrived = engines[number], min(rounds * arriving, len(batch))
            if payload is None:
                summaries[number] = engine.summary(part(batch, 0, min(arrived, 500)))
                continue
            engine.adopt(payload)
            end = min(arrived, done[number] + engine.allowance)
            outcome = engine.process(part(batch, done[number], end))
            assert outcome.version == version_of(payload) == rounds - 1
            predictions[number] += outcome.predictions or []
            done[number], summaries[number] = end, engine.summary()
        payload = Engine(settings, width).merge(payload, summaries).model
    return predictions, engines, rounds


def accuracy(inputs, predictions, skipping=0.0):
    pairs = [
        pair
        for batch, guesses in zip(inputs, predictions, strict=True)
        for pair in list(zip(batch.labels, guesses, strict=True))[int(skipping * len(batch)) :]
    ]
    return np.mean([label == guess for label, guess in pairs if label is not None])


@pytest.mark.parametrize("arriving", [500, 10**9], ids=["live", "backlog"])
@pytest.mark.parametrize(("kinds", "length"), [(2, 32), (16, 8)])
def test_four_partitions_detect_as_well_as_one(symbols, rows_of, kinds, length, arriving):
    stream = symbols(120_000, kinds, length)
    alone = [Engine(RECURRENT, 1).process(stream).predictions]
    inputs = split(stream, 4, rows_of)
    shared, _, _ = run(RECURRENT, inputs, arriving)
    for skipping in (0.0, 0.5):
        assert accuracy(inputs, shared, skipping) > accuracy([stream], alone, skipping) - 0.02


def test_every_partition_ends_with_the_same_model_even_an_empty_one(symbols, rows_of):
    inputs = split(symbols(40_000, 2, 8, streams=3), 4, rows_of)
    assert len(inputs[3]) == 0
    _, engines, _ = run(RECURRENT, inputs)
    first, *others = (engine.export(["bit"]) for engine in engines)
    assert first.models[0].samples == 12_800
    assert first.classifier is not None
    assert others == [first] * 3


def test_restores_change_nothing(symbols, rows_of):
    inputs = split(symbols(30_000, 4, 8), 2, rows_of)
    assert run(RECURRENT, inputs, restoring=True)[0] == run(RECURRENT, inputs)[0]


@pytest.mark.parametrize("stuck", [False, True])
def test_a_backlog_is_let_go_even_if_the_model_never_matures(symbols, stuck):
    stream = dataclasses.replace(symbols(400_000, 2, 8), labels=[None] * 400_000)
    if stuck:
        stream.samples[:] = 7.0
    _, (engine,), rounds = run(RECURRENT, [stream])
    assert rounds <= 20
    assert engine.allowance > 10**9


def test_a_summary_that_is_seen_twice_is_learned_once(symbols):
    merger = Engine(RECURRENT, 1)
    summaries = {0: Engine(RECURRENT, 1, shared=True).summary(symbols(300, 2, 8))}
    first = merger.merge(None, summaries)
    second = merger.merge(first.model, summaries)
    assert (first.version, second.version) == (1, 2)
    merger.adopt(second.model)
    assert merger.export(["bit"]).models[0].samples == 300


def test_what_one_partition_learned_alone_survives_the_arrival_of_more(symbols):
    stream, alone = symbols(20_000, 4, 8), Engine(RECURRENT, 1)
    alone.process(stream)
    veteran, newcomer = (Engine(RECURRENT, 1, shared=True) for _ in range(2))
    veteran.load(alone.snapshot())
    summaries = {0: veteran.summary(), 1: newcomer.summary(part(stream, 0, 100))}
    newcomer.adopt(Engine(RECURRENT, 1).merge(None, summaries).model)
    assert newcomer.export(["bit"]) == alone.export(["bit"])


def test_a_competitive_model_shares_its_classifier_among_partitions_that_differ():
    random, inputs = np.random.default_rng(0), []
    for groups in ([0, 1], [1, 2], [2, 0]):
        labels = random.choice(groups, 5000)
        samples = 10 * np.eye(3)[labels] + random.normal(size=(5000, 3))
        inputs.append(Batch(samples, [None] * 5000, None, labels.tolist()))
    predictions, engines, _ = run(ModelSettings(clusters=3), inputs)
    assert accuracy(inputs, predictions) > 0.97
    for engine in engines:
        assert engine.process(Batch(10 * np.eye(3), labels=[None] * 3)).predictions == [0, 1, 2]
