import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from pipeline.formats.codec import read_results
from pipeline.limits import MAX_CLUSTERS
from tests.formats.helpers import codec_for, encode, outcome_of


def test_a_result_has_its_own_offset_and_the_fields_in_order():
    values = [b'{"features":[1,6],"id":"007","y":"a\\n"}', None, b"{", b'{"features":[7,7]}']
    codec = codec_for(values[0], keep=("id",), label="y")
    decoded = codec.decode(values)
    outcome = replace(outcome_of(decoded, 2), version=9)
    encoded = encode(codec, decoded, outcome, 11, [5, 6, 8, 2**62])
    results = list(encoded.values)
    assert encoded.origins.tolist() == [0, 3]
    assert encoded.size == pytest.approx(sum(map(len, results)), rel=0.1)
    assert results[0] == (
        b'{"partition":11,"offset":5,"cluster":2,"generation":0,"distance":7.0,"anomaly":1.0,'
        b'"belief":[0.5,0.5],"prediction":"a\\n","model_version":9,"input":{"id":"007"}}'
    )
    (last,) = read_results(results[1])
    assert (last["offset"], last["prediction"], last["input"]) == (2**62, None, {"id": None})


def test_optional_fields_are_left_out():
    codec = codec_for(b"1")
    decoded = codec.decode([b"1"])
    (result,) = encode(codec, decoded, replace(outcome_of(decoded), beliefs=None), 0, [0]).values
    assert " ".join(json.loads(result)) == "partition offset cluster generation distance anomaly"


@pytest.mark.parametrize("values", [[], [None], [b"x"]])
def test_no_samples_give_no_results(values):
    codec = codec_for(b"1", keep=("id",), label="y")
    decoded = codec.decode(values)
    assert decoded.samples.shape == (0, 1)
    assert list(encode(codec, decoded, outcome_of(decoded), 0, [0] * len(values)).values) == []


def test_floats_are_written_as_msgspec_writes_them():
    rng = np.random.default_rng(0)
    exact = np.concatenate([2.0 ** np.arange(-1074, 1024), 10.0 ** np.arange(-323, 309)])
    floats = np.concatenate(
        [
            rng.integers(1, 2**64, 100_000, np.uint64).view(np.float64),
            rng.integers(1, 10**6, 50_000) * 10.0 ** rng.integers(-12, 18, 50_000),
            rng.integers(1, 10**6, 50_000) / 10.0 ** rng.integers(0, 12, 50_000),
            *(exact, np.nextafter(exact, np.inf), np.nextafter(exact[1:], 0)),
            [0.0, np.inf, np.nan, np.finfo(float).max],
        ]
    )
    codec = codec_for(b"1")
    decoded = codec.decode([b"1"])
    (result,) = encode(
        codec, decoded, replace(outcome_of(decoded), beliefs=floats[None]), 0, [0]
    ).values
    written = result.partition(b'"belief":[')[2][:-2].split(b",")
    assert written == list(map(msgspec.json.encode, floats.tolist()))


def test_the_largest_result_fits_a_kafka_record():
    def message(size):
        return json.dumps({"features": 1, "blob": "x" * size, "y": "\x01" * 1000}).encode()

    codec = codec_for(message(1), keep=("blob",), label="y")
    decoded = codec.decode([message(799_989), message(799_990)])
    assert [(each.message, each.reason) for each in decoded.rejections] == [(1, "too_large")]
    beliefs = np.full((1, MAX_CLUSTERS), -1.2345678901234567e-100)
    (result,) = encode(
        codec, decoded, replace(outcome_of(decoded), beliefs=beliefs), 0, [0, 1]
    ).values
    assert 800_000 < len(result) < 950_000


def test_an_outcome_of_another_length_is_refused():
    codec = codec_for(b"1")
    with pytest.raises(ValueError, match="one row for each sample"):
        encode(codec, codec.decode([b"1", b"2"]), outcome_of(codec.decode([b"1"])), 0, [0, 1])


def test_watch_reads_any_message():
    assert read_results(b"[1]") == [{"features": [1]}]
    assert read_results(b"\xff\xff\xff\xffjunk") == read_results(b"") == []
