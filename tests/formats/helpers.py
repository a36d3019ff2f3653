"""Shared by the tests of every format."""

import numpy as np

from pipeline.formats.codec import Codec
from pipeline.formats.decoder import Draft
from pipeline.formats.settings import FormatSettings
from pipeline.formats.setup import find_shape
from pipeline.records import Outcome, result_columns


def codec_for(first, **options):
    settings = FormatSettings(**options)
    return Codec(settings, find_shape(settings, [first], final=True))


def outcome_of(decoded, clusters=3):
    """An outcome in which each row follows from its own sample, so a mix-up shows."""
    sums = np.nansum(decoded.samples, axis=1)
    zeros = np.zeros(len(sums), np.int64)
    beliefs = np.full((len(sums), clusters), 1 / clusters)
    return Outcome(zeros + 2, zeros, sums, sums / 7, beliefs, decoded.labels)


def fates(decoded, count):
    """What became of each message, in a form that can be compared."""
    found = ["skipped"] * count
    for row, origin in enumerate(decoded.origins):
        numbers = np.nan_to_num(decoded.samples[row], nan=np.inf).tobytes()
        label = decoded.labels and repr(decoded.labels[row])
        found[origin] = (numbers, label, decoded.kept and decoded.kept[row])
    for rejection in decoded.rejections:
        assert found[rejection.message] == "skipped"
        found[rejection.message] = (rejection.reason, rejection.detail)
    assert found.count("skipped") == decoded.skipped.total()
    return found


def decode_slowly(codec, values):
    """By the sampler alone, without the scanner."""
    return codec.finish(Draft.blank(len(values), codec.sampler), values.__getitem__)


def encode(codec, decoded, outcome, partition, offsets):
    return codec.encode(result_columns(decoded, outcome, partition, offsets), decoded.origins)
