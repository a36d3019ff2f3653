"""Replays a log of format 1. It has no record of ids, but its rules are our version 1."""

from itertools import compress

from pipeline.clustering.clusterer import Clusterer
from pipeline.engine.engine import Engine
from pipeline.records import Batch


def replay(engine: Engine, batch: Batch) -> None:
    settings = engine.settings
    if settings.freeze and settings.scope == "key" and not settings.is_sequential:
        # A key with no saved model learned one even under --freeze. It keeps what it published.
        unsaved = ~Clusterer.knows(engine.clusterer, batch.all_keys)
        timestamps = None if batch.timestamps is None else batch.timestamps[unsaved]
        keys = list(compress(batch.all_keys, unsaved))
        engine.clusterer.learn(Batch(batch.samples[unsaved], keys, timestamps), beliefs=False)
    engine.process(batch, beliefs=False)
