"""Binary sequences that can be told apart only by remembering how they began."""

from collections.abc import Iterator

import msgspec
import numpy as np

from pipeline.records import Floats, Ints
from pipeline.sources import Messages, first
from pipeline.sources.settings import SequenceSettings

_CHUNK = 4096


class _Symbol(msgspec.Struct, omit_defaults=True, gc=False):
    features: list[float]
    label: int | None = None


def patterns(settings: SequenceSettings, random: np.random.Generator) -> Floats:
    """(sequences, length) bits: each sequence's number in binary, then a tail that all share."""
    bits = settings.leading_bits
    table = np.tile(random.integers(0, 2, settings.length), (settings.sequences, 1))
    table[:, :bits] = np.arange(settings.sequences)[:, None] >> np.arange(bits)[::-1] & 1
    return table.astype(np.float64)


def draw(
    table: Floats, count: int, noise: float, random: np.random.Generator
) -> tuple[Floats, Ints]:
    """`count` random rows of `patterns`, with noise, and the number of each."""
    labels = random.integers(0, len(table), count)
    symbols = table[labels]
    return (symbols + random.normal(0, noise, symbols.shape) if noise else symbols), labels


def messages(settings: SequenceSettings, count: int | None, seed: int) -> Iterator[Messages]:
    """One symbol a message, from each stream in turn; without end if `count` is None.

    The key names the stream. The last symbol of a sequence carries its number as `label`.
    """
    return first(count, _rounds(settings, seed))


def _rounds(settings: SequenceSettings, seed: int) -> Iterator[Messages]:
    random = np.random.default_rng(seed % 2**64)
    table = patterns(settings, random)
    streams, length = settings.streams, settings.length
    names = [b"stream-%d" % stream for stream in range(streams)]
    rounds = max(1, _CHUNK // (streams * length))  # in a round, each stream sends one sequence
    encode_lines = msgspec.json.Encoder().encode_lines
    while True:
        symbols, labels = draw(table, rounds * streams, settings.noise, random)
        marks = np.full(symbols.shape, None)
        marks[:, -1] = labels
        order = np.arange(symbols.size).reshape(rounds, streams, length).swapaxes(1, 2).ravel()
        sent = symbols if settings.noise else symbols.astype(np.int64)
        for start in range(0, len(order), _CHUNK):
            part = order[start : start + _CHUNK]
            records = map(
                _Symbol, sent.ravel()[part, None].tolist(), marks.ravel()[part], strict=True
            )
            keys = [names[stream] for stream in (part // length % streams).tolist()]
            yield Messages([*keys], [*encode_lines(records).splitlines()])
