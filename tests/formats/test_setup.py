import json
import shlex

import msgspec
import pytest

from pipeline.errors import PipelineError
from pipeline.formats.settings import FormatSettings
from pipeline.formats.setup import ShapeCheck, explain, find_shape
from pipeline.formats.shape import Shape
from pipeline.limits import MAX_FEATURES

DEFAULT = FormatSettings()


def dumps(*documents):
    return [json.dumps(document).encode() for document in documents]


def pasted(error):
    """The settings that result from pasting the last line of an error."""
    words = shlex.split(str(error).splitlines()[-1])
    options = {flag[2:]: value for flag, value in zip(words[::2], words[1::2], strict=True)}
    return FormatSettings(**options | {"features": tuple(options["features"].split(","))})


def test_paths_globs_and_arrays_resolve_in_order():
    settings = FormatSettings(features=("z", "s_*", "b.c", "s_1"), label="s_y")
    values = dumps({"z": 1}, {"s_2": [1, 2], "s_1": 3, "s_y": "a", "b": {"c": 4}, "z": 5})
    shape = find_shape(settings, [None, *values], final=False)
    assert shape.names == ["z", "s_1", "s_2[0]", "s_2[1]", "b.c"]
    assert msgspec.json.decode(msgspec.json.encode(shape), type=Shape) == shape


def test_case_and_spaces_are_forgiven_only_where_one_field_fits():
    settings = FormatSettings(features=("air_temp",), keep=("id",))
    shape = find_shape(settings, dumps({"Air Temp": 1, "ID": 2}), final=True)
    assert (shape.names, shape.path_of("id")) == (["air_temp"], "ID")
    assert find_shape(settings, dumps({"Air Temp": 1, "AIR_TEMP": 2}), final=False) is None


def test_it_waits_for_100_unusable_messages_or_the_end():
    bad = dumps({"temp": 1})
    assert find_shape(DEFAULT, [None, b"null"] * 200, final=True) is None
    assert explain(DEFAULT, [None]) == ""
    assert find_shape(DEFAULT, [*bad, None] * 99, final=False) is None
    assert "--features temp" in explain(DEFAULT, bad)
    assert find_shape(DEFAULT, [*bad * 99, b"1"], final=True).width == 1
    for values, final in [([*bad * 100, b"1"], False), (bad, True)]:
        with pytest.raises(PipelineError, match="features is missing"):
            find_shape(DEFAULT, values, final=final)


@pytest.mark.parametrize(
    ("document", "names"),
    [
        ({"deviceId": 7, "ts": 1, "it's": "2.5", "v": [1, 2], "n": "x"}, ["it's", "v[0]", "v[1]"]),
        ({"payload": {"ts_ms": 1, "source": {"lsn": 2}, "after": {"id": 3, "t": 4}}}, ["t"]),
        ({f"e{n}": n for n in range(10, 99)}, [f"e{n}" for n in range(10, 99)]),
    ],
)
def test_the_advice_works_when_pasted(document, names):
    with pytest.raises(PipelineError, match="Numeric fields seen") as caught:
        find_shape(DEFAULT, dumps(document), final=True)
    assert find_shape(pasted(caught.value), dumps(document), final=True).names == names


def test_too_many_features():
    with pytest.raises(PipelineError, match="the limit is 16,384"):
        find_shape(DEFAULT, dumps([1] * (MAX_FEATURES + 1)), final=True)


@pytest.mark.parametrize(
    ("features", "odd", "usual", "width"),
    [
        ((), [1, 2], [1, 2, 3], 3),
        (("a", "b"), {"a": [1, 2], "b": 1}, {"a": 1, "b": 1}, 2),
        (("s*",), {"s1": 1, "s2": 1}, {"s1": 1}, 1),
        (("s*",), {"s1": 1}, {"s1": 1, "s2": 1}, 2),
    ],
)
def test_an_odd_first_sample_stops_the_job_with_a_remedy(features, odd, usual, width):
    settings, values = FormatSettings(features=features), dumps(odd, *[usual] * 100)
    shape = find_shape(settings, values[:50], final=False)
    for seen, final in [(values, False), (values[:50], True)]:
        with pytest.raises(PipelineError, match="first sample fixed") as caught:
            find_shape(settings, seen, final=final)
    assert find_shape(pasted(caught.value), values, final=True).width == width

    check = ShapeCheck()
    with pytest.raises(PipelineError, match="first sample fixed"):
        for value in values:
            check = msgspec.json.decode(msgspec.json.encode(check), type=ShapeCheck)
            check.observe(settings, shape, [value, None])


@pytest.mark.parametrize(
    "others", [[b"{"] * 200, [b"{}"] * 200, [b"[1]", b"[1,2]"] * 50 + [b"[1]"] * 500]
)
def test_other_bad_messages_do_not_stop_it(others):
    assert find_shape(DEFAULT, [b"[1,2]", *others], final=True).width == 2


def test_a_misspelt_feature_is_not_imputed_for_ever():
    def shape(*features, last):
        settings = FormatSettings(features=features, on_missing="impute")
        return find_shape(settings, dumps(*[{"a": 1}] * 100, last), final=True)

    with pytest.raises(PipelineError, match="None of the first 101 samples has b"):
        shape("a", "b", last={"a": 1})
    assert shape("a", "b:1", last={"a": 1}) == shape("a", "b", last={"a": 1, "b": None})
