import numpy as np
import pytest

from pipeline.clustering.registry import ALGORITHMS
from pipeline.records import Batch
from pipeline.sources import sequences
from pipeline.sources.settings import SequenceSettings
from tests.engine import example


@pytest.fixture(scope="module")
def with_example():
    """The registry also has the manual's example."""
    with pytest.MonkeyPatch.context() as patch:
        for name, entry in example.registry_entry().items():
            patch.setitem(ALGORITHMS, name, entry)
        yield


@pytest.fixture(scope="session")
def symbols():
    """Makes a batch of labelled binary sequences, from streams that take turns."""

    def make(count, kinds, length, *, streams=8, seed=0, noise=0.0):
        random = np.random.default_rng(seed)
        table = sequences.patterns(SequenceSettings(sequences=kinds, length=length), random)
        rounds = -(-count // (streams * length))
        bits, numbers = sequences.draw(table, rounds * streams, noise, random)
        labels = np.full(bits.shape, None)
        labels[:, -1] = numbers
        order = np.arange(bits.size).reshape(rounds, streams, length).swapaxes(1, 2).ravel()[:count]
        keys = [b"stream-%d" % (row % streams) for row in range(count)]
        return Batch(bits.ravel()[order, None], keys, None, labels.ravel()[order].tolist())

    return make


@pytest.fixture(scope="session")
def rows_of():
    """Takes a slice, or an array of row numbers, of a batch."""

    def take(batch, rows):
        def pick(column):
            return None if column is None else np.array(column, object)[rows].tolist()

        timestamps = None if batch.timestamps is None else batch.timestamps[rows]
        return Batch(batch.samples[rows], pick(batch.keys), timestamps, pick(batch.labels))

    return take
