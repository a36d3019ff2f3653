import datetime
import json
import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from pipeline.errors import PipelineError
from pipeline.formats.codec import read_results
from tests.formats.helpers import codec_for, encode, outcome_of


def message(columns, new=pa.ipc.new_stream, chunk=None, **options):
    table, sink = pa.table(columns), pa.BufferOutputStream()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, chunk)
    return sink.getvalue().to_pybytes()


def results(codec, values, offsets=None, clusters=3):
    decoded = codec.decode(values)
    encoded = encode(codec, decoded, outcome_of(decoded, clusters), 4, offsets or [0] * len(values))
    return list(encoded.values), encoded.origins


GOOD = message({"features": [[1.0, 2.0]]})


@pytest.mark.parametrize("on_missing", ["reject", "impute"])
@pytest.mark.parametrize(
    "column",
    [
        [1.5, None, float("nan"), 1e200, -0.0],
        [1, None, 2**53 + 1],
        [True, None, False],
        ["1.5", " 2 ", "", "x", "1e999", "TRUE", None],
        [[1.0, 2.0], [3.0], None, [4.0, None], [], [5.0, 6.0]],
        [["1", "2"], ["3", "x"]],
        pa.array([0.1, 2], pa.float32()),
        pa.array([[1, 2], None, [3, 4]], pa.list_(pa.float32(), 2)),
        pa.array(["1", "x", "1"]).dictionary_encode(),
        pa.array(["1", "2.50000000000000000"], pa.string_view()),
    ],
)
def test_rows_fare_as_json_messages_do(column, on_missing):
    count = len(column)
    fields = {"x": column, "n": [7] * count, "y": ["a", None] * (count // 2) + ["b"] * (count % 2)}
    rows = pa.table(fields).to_struct_array()
    value = message({"after": pa.chunked_array([pa.nulls(1, rows.type), *rows.chunks])}, chunk=2)
    texts = [json.dumps({"after": row}).encode() for row in [None, *rows.to_pylist()]]
    options = {"features": ("x", "n"), "root": "after", "label": "y", "on_missing": on_missing}
    arrow = codec_for(value, format="arrow", **options).decode([value])
    text = codec_for(texts[1], **options).decode(texts)
    np.testing.assert_array_equal(arrow.samples, text.samples)
    assert (arrow.rows.tolist(), arrow.labels) == (text.origins.tolist(), text.labels)
    assert arrow.skipped == text.skipped == {"deletion": 1}
    assert {row: each.reason for each in arrow.rejections for row in each.rows} == {
        each.message: each.reason for each in text.rejections
    }


def test_bad_rows_are_rejected_singly_and_can_be_sent_again():
    mixed = message({"id": ["a", "b", "c", "d"], "features": [None, [3.0, 4.0], [1.0], None]})
    codec = codec_for(GOOD, format="arrow", keep=("id",))
    values = [GOOD, None, mixed, b"{}", message({"features": []})]
    decoded = codec.decode(values)
    missing, short, whole = decoded.rejections
    assert (missing.message, missing.rows, short.rows) == (2, (0, 3), (2,))
    assert [row["id"] for row in read_results(missing.remainder)] == ["a", "d"]
    assert (whole.message, whole.reason, whole.remainder) == (3, "malformed", None)
    assert decoded.skipped == {"tombstone": 1, "empty": 1}
    written, origins = results(codec, values, [10, 11, 12, 13, 14], clusters=2)
    assert origins.tolist() == [0, 2]
    assert read_results(written[1]) == [
        {"partition": 4, "offset": 12, "row": 1, "cluster": 2, "generation": 0, "distance": 7.0}
        | {"anomaly": 1.0, "belief": [0.5, 0.5], "input": {"id": "b"}}
    ]


def test_results_are_split_to_fit_whatever_their_neighbours():
    notes = ["x" * 500_000] * 3 + ["y" * 900_000] + ["z"] * 4_996
    big = message({"features": [[float(n), 0.0] for n in range(5_000)], "note": notes})
    codec = codec_for(GOOD, format="arrow", keep=("note",))
    alone, _ = results(codec, [big], clusters=64)
    assert max(map(len, alone)) < 1_000_000 and 4 < len(alone) < 20
    rows = [row for value in alone for row in read_results(value)]
    assert [row["row"] for row in rows] == [n for n in range(5_000) if n != 3]
    assert all(r["distance"] == r["row"] and r["input"]["note"] == notes[r["row"]] for r in rows)
    assert results(codec, [GOOD, big, GOOD], clusters=64)[0][1:-1] == alone
    assert [(each.reason, each.rows) for each in codec.decode([big]).rejections] == [
        ("too_large", (3,))
    ]


@pytest.mark.parametrize(
    "options", [{"compression": "zstd"}, {"compression": "lz4"}, {"new": pa.ipc.new_file}]
)
def test_compression_files_decimals_and_times(options):
    when = pa.array([datetime.datetime(2020, 1, 2)], pa.timestamp("ns"))
    value = message({"price": [Decimal("1.10")], "when": when}, **options)
    codec = codec_for(value, format="arrow", features=("price",), keep=("*",))
    ((row,),) = map(read_results, results(codec, [value])[0])
    assert row["distance"] == 1.1 and row["input"]["when"].startswith("2020-01-02")


def test_messages_decoded_together_fare_as_they_do_alone():
    words = pa.array(["a", "b", "a"]).dictionary_encode()
    tags = pa.MapArray.from_arrays([0, 1, 2, 3], ["k", "l", "m"], words)
    values = [
        message({"features": [[n, 1.0], None, [n, 2.0]], "y": words, "tags": tags})
        for n in range(5)
    ]
    codec = codec_for(GOOD, format="arrow", keep=("tags",), label="y")
    together, origins = results(codec, values)
    assert together == [results(codec, [value])[0][0] for value in values]
    assert origins.tolist() == [0, 1, 2, 3, 4]
    assert [row["input"]["tags"] for row in read_results(together[4])] == [{"k": "a"}, {"m": "a"}]
    rejected = [(each.message, each.rows) for each in codec.decode(values).rejections]
    assert rejected == [(n, (1,)) for n in range(5)]


def test_a_wrong_set_up_is_explained():
    with pytest.raises(PipelineError, match="--features temp"):
        codec_for(message({"temp": [1.0]}), format="arrow")


@pytest.mark.parametrize(
    "make",
    [
        lambda: message({"features": pa.NullArray.from_buffers(pa.null(), 2**30, [None])}),
        lambda: message(
            {
                "features": pa.ListArray.from_arrays(
                    [0, 2**30], pa.NullArray.from_buffers(pa.null(), 2**30, [None])
                )
            }
        ),
        lambda: message({"features": pa.DictionaryArray.from_arrays([0] * 1_000, ["1" * 10**6])}),
        lambda: message({"features": np.zeros(12_345)}, compression="zstd").replace(
            (8 * 12_345).to_bytes(8, "little"), (2**40).to_bytes(8, "little")
        ),
    ],
    ids=["rows", "elements", "dictionary", "compressed"],
)
def test_a_small_message_that_claims_much_is_refused(make):
    (rejection,) = codec_for(GOOD, format="arrow").decode([make()]).rejections
    assert rejection.reason == "too_large"


@pytest.mark.parametrize("compression", [None, "lz4"])
def test_damaged_messages_never_crash_or_touch_their_neighbours(compression):
    columns = {
        "features": [[1.0, 2.0], None, [3.0, 4.0]],
        "y": pa.array(["a", "b", None]).dictionary_encode(),
        "s": [{"t": datetime.date(2020, 1, 2), "d": Decimal("1.5"), "n": "é"}] * 3,
    }
    value, rng = message(columns, compression=compression), random.Random(0)
    codec = codec_for(GOOD, format="arrow", keep=("*",), label="y")
    (expected,), _ = results(codec, [GOOD])
    for _ in range(1_000):
        damaged = bytearray(value[: rng.choice([None] * 9 + [rng.randrange(1, len(value))])])
        for _ in range(rng.choice([1, 1, 3])):
            damaged[rng.randrange(len(damaged))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
        assert results(codec, [bytes(damaged), GOOD])[0][-1] == expected
        read_results(bytes(damaged))
    assert codec.decode([value + value]).rejections[0].reason == "malformed"
