import numpy as np

from pipeline.classifier.trainer import MAX_CLASSES
from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.records import Batch
from pipeline.state.arrays import pack, unpack

CENTRES = np.array([[0.0, 0], [10, 0], [0, 10]])


def blobs(groups, names):
    samples = CENTRES[groups] + np.random.default_rng(len(groups)).normal(size=(len(groups), 2))
    return Batch(samples, labels=[names[group] for group in groups])


def trained(names="abc", count=3000):
    engine = Engine(ModelSettings(clusters=3), 2)
    return engine, engine.process(blobs(np.arange(count) % 3, names))


def accuracy(engine, names):
    outcome = engine.process(blobs(np.arange(201) % 3, names))
    return outcome.correct / outcome.scored


def test_predictions_are_none_until_there_is_a_network_and_only_the_rest_are_scored():
    _, outcome = trained()
    assert outcome.predictions[:8] == [None] * 8
    assert None not in outcome.predictions[8:]
    assert outcome.scored == 2992
    assert outcome.correct > 2950


def test_a_label_is_predicted_before_it_is_learned():
    random = np.random.default_rng(0)
    batch = Batch(random.normal(size=(2000, 2)), labels=random.integers(0, 2, 2000).tolist())
    outcome = Engine(ModelSettings(clusters=8), 2).process(batch)
    assert 0.45 < outcome.correct / outcome.scored < 0.55


def test_unlabelled_samples_get_predictions_even_without_beliefs():
    engine, _ = trained([7, "7", "x"])
    outcome = engine.process(Batch(CENTRES, labels=[None] * 3), beliefs=False)
    assert (outcome.predictions, outcome.scored, outcome.beliefs) == ([7, "7", "x"], 0, None)


def test_a_rare_class_that_appears_late_is_learned_and_kept():
    engine, _ = trained(["a", "b", None], 9000)
    engine.process(blobs(np.where(np.arange(4000) % 400, np.arange(4000) % 2, 2), "abc"))
    engine.process(blobs(np.arange(20_000) % 2, "abc"))
    assert accuracy(engine, "abc") > 0.95


def test_labels_that_change_their_meaning_are_learned_again():
    engine, _ = trained("abc", 30_000)
    engine.process(blobs(np.arange(900) % 3, "bca"))
    assert accuracy(engine, "bca") > 0.95


def test_a_label_that_never_repeats_does_not_grow_the_state():
    engine = Engine(ModelSettings(clusters=3), 2)
    sizes = []
    for start in (0, 2048):
        samples = blobs(np.arange(2048) % 3, "abc").samples
        engine.process(Batch(samples, labels=list(range(start, start + 2048))))
        sizes.append(len(pack(unpack(engine.snapshot())["classifier"])))
    assert sizes[0] == sizes[1]
    assert len(engine.export(["x", "y"]).classifier["labels"]) <= MAX_CLASSES
