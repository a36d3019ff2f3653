"""The scanner must never change what becomes of a message, only how soon."""

import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.formats.json.decoding import JsonReader
from tests.formats.helpers import codec_for, decode_slowly, fates

FIELDS = '{"a":1.5,"b":{"c":[2,3],"d":"x"},"é":7,"y":"one"}'
JOBS = {
    "plain": (FIELDS, {"features": ("a", "b.c")}),
    "impute": (FIELDS, {"features": ("é", "b.c", "a"), "on_missing": "impute"}),
    "extras": (FIELDS, {"features": ("b.c",), "keep": ("a", "b", "b.d", 'q"'), "label": "y"}),
    "all": (FIELDS, {"features": ("a",), "keep": ("*",), "label": "b.d"}),
    "root": (f'{{"p":{{"q":{FIELDS}}}}}', {"features": ("a",), "root": "p.q", "keep": ("*",)}),
    "default": ('{"features":[1,2]}', {"keep": ("features",)}),
    "bare": ("[1.5]", {"label": "y"}),
}
NAMES = ["a", "b", "c", "d", "y", "é", "b.c", "p", "q", "p.q", "p.q.a", "features", "", "\\u0061"]
VALUES = r"""0 -0 -0.0 1 2.5 -3e2 1E+2 1e-400 1e999 1e100 1.1e100 01 1. .5 +1 - 1e true false null
    NaN Infinity -Infinity tru "" "1" "-2.5" "true" "null" "NaN" "TRUE" "1x" "x" "\n" "\u00e9" "é"
    "\ud83d\ude00" "\ud83d" "\x" "[1,2]" [] {} [1] [1,2] ["1",null] [1,2,3] [[1,2]] [1,]
    123456789012345678901234567890 9007199254740993 18446744073709551615 1e0000000001
    0.000000000000000000000123
    """.split()  # noqa: SIM905
SPLINTERS = [*(bytes([b]) for b in b'{}[]",:\\ \n\0\xff\x80\xc3.e-0'), b"\xed\xa0\x80", b"\xf4\x90"]


def invent(rng, depth=0):
    if rng.random() < 0.25 * depth:
        return rng.choice(VALUES)
    if rng.random() < 0.15:
        return f"[ {' , '.join(invent(rng, depth + 2) for _ in range(rng.randrange(3)))} ]"
    pairs = (f'"{rng.choice(NAMES)}": {invent(rng, depth + 2)}' for _ in range(rng.randrange(4)))
    return f"{{{', '.join(pairs)}}}"


def relative(rng, good):
    """A good message with values swapped, fields added or bytes damaged."""
    text = good
    for _ in range(rng.randrange(3)):
        if rng.random() < 0.5:
            old = rng.choice(["1.5", "[2,3]", '"x"', '"one"', "7", "2", "[1,2]", FIELDS])
            text = text.replace(old, invent(rng, 3), 1)
        else:
            pair = f'"{rng.choice(NAMES)}":{invent(rng, 2)}'
            text = text.replace(
                *rng.choice([("{", f"{{{pair},"), ("}", f",{pair}}}")]), rng.randrange(3)
            )
    value = text.encode()
    if rng.random() < 0.3:
        at = rng.randrange(len(value) + 1)
        value = value[:at] + rng.choice([b"", *SPLINTERS]) + value[at + rng.choice([0, 1, 99]) :]
    return b"\0\0\0\0\7" + value if rng.random() < 0.1 else value


@pytest.mark.parametrize("job", JOBS)
def test_each_message_fares_as_it_would_alone_and_without_the_scanner(job):
    good, options = JOBS[job]
    codec, rng = codec_for(good.encode(), **options), random.Random(job)
    values = [relative(rng, good) if rng.random() < 0.99 else None for _ in range(10_000)]
    assert 0.2 < JsonReader(codec.sampler).draft(values).sure.mean() < 0.9
    together = fates(codec.decode(values), len(values))
    slowly = fates(decode_slowly(codec, values), len(values))
    for value, quick, slow in zip(values, together, slowly, strict=True):
        assert quick == slow, value
    assert together[:300] == [fates(codec.decode([value]), 1)[0] for value in values[:300]]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.none() | st.binary(max_size=12) | st.sampled_from([b"[1", b"2]", b"[1,2]"])))
def test_any_bytes(values):
    codec = codec_for(b"[1,2]")
    assert fates(codec.decode(values), len(values)) == fates(
        decode_slowly(codec, values), len(values)
    )


def test_numbers_are_read_exactly():
    rng = np.random.default_rng(0)
    floats = rng.normal(size=40_000) * 10.0 ** rng.integers(-280, 99, 40_000)
    narrow = (rng.normal(size=20_000) * 10.0 ** rng.integers(-3, 9, 20_000)).astype(np.float32)
    texts = [repr(x) for x in floats.tolist() + narrow.tolist()]
    texts += [f"{x:.18e}" for x in floats[:10_000]] + [f"{x:.9f}" for x in narrow.tolist()]
    texts += [f"{2**53 + n}{tail}" for n in range(50) for tail in ("", ".0", ".5", ".01", "e1")]
    codec, values = codec_for(b"1"), [text.encode() for text in texts]
    assert JsonReader(codec.sampler).draft(values).sure.mean() > 0.99
    assert codec.decode(values).samples.ravel().tolist() == list(map(float, texts))


@pytest.mark.parametrize(
    "value",
    [
        b'{"temp":20.1,"load":4}',
        b'\0\0\0\0\7{"temp":"20.1","load":true}',
        json.dumps({"née": [{"x": float("nan")}], "load": 4, "temp": 1e-7}, indent=2).encode(),
    ],
)
def test_usual_messages_take_the_quick_path(value):
    codec = codec_for(value, features=("temp", "load"))
    assert JsonReader(codec.sampler).draft([b"{", value, None]).sure.tolist() == [
        False,
        True,
        False,
    ]
