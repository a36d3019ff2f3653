from collections import OrderedDict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.state.arrays import pack, unpack
from pipeline.state.table import KeyTable


def counter(capacity, ttl=None):
    return KeyTable({"count": ((), np.int64)}, capacity, ttl)


def count(table, keys, timestamps=None):
    """How often each row's key has been seen since it last started afresh."""
    slots, fresh, _ = table.resolve(keys, None if timestamps is None else np.array(timestamps, int))
    counts, seen = table.columns["count"], []
    for slot, is_fresh in zip(slots, fresh, strict=True):
        counts[slot] = 1 if is_fresh else counts[slot] + 1
        seen.append(int(counts[slot]))
    return seen


keys = st.sampled_from(
    [None, b"", b"\xc0", b"\xff\x00", b"x" * 700, *(b"%d" % n for n in range(12))]
)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(keys, max_size=40), max_size=6), st.integers(1, 20))
def test_behaves_as_an_ordered_dict_of_the_most_recently_used(batches, capacity):
    table, expected = counter(capacity), OrderedDict()
    for batch in batches:
        counts, dropped = [], 0
        for key in batch:
            expected[key] = expected.pop(key, 0) + 1
            counts.append(expected[key])
            if len(expected) > capacity:
                expected.popitem(last=False)
                dropped += 1
        assert count(table, batch) == counts
        assert table.dropped == dropped
        assert table.keys() == list(expected)
        assert table.lookup([*expected, b"absent"]).tolist() == [*table.slots(), -1]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(keys, st.integers(-1, 40)), max_size=80), st.integers(0, 80))
def test_a_cut_and_a_restore_change_nothing(rows, cut):
    names, times = [key for key, _ in rows], [time for _, time in rows]
    whole, first, second = (counter(9, 0.01) for _ in range(3))
    counts = count(first, names[:cut], times[:cut])
    second.load(unpack(pack(first.state())))
    assert counts + count(second, names[cut:], times[cut:]) == count(whole, names, times)
    assert pack(second.state()) == pack(whole.state())
    assert first.dropped + second.dropped == whole.dropped


def test_an_idle_key_starts_afresh():
    assert count(counter(9, 1), [b"a"] * 3, [0, 1000, 2001]) == [1, 2, 1]


def test_one_wild_timestamp_neither_wipes_the_table_nor_stops_expiry():
    table = counter(9, 1)
    assert count(table, [b"a", b"wild", b"a", b"b"], [0, 10**15, 10, 20]) == [1, 1, 2, 1]
    count(table, [b"c"] * 8, range(500, 4500, 500))
    assert table.keys() == [b"c"]


def test_memory_is_given_back_after_mass_expiry():
    table = counter(10**6, 1)
    count(table, [b"%d" % n for n in range(70_000)], [0] * 70_000)
    count(table, [b"a", b"a"], [5000, 5000])
    assert table.dropped == 70_000
    assert count(table, [b"a"], [5000]) == [3]
    assert len(table.columns["count"]) < 100


def test_equal_samples_share_a_slot():
    samples = np.array([[0.0, 1], [1, 0], [-0.0, 1], [np.nan, 1], [-np.nan, 1], [0, -1]])
    slots, fresh, _ = counter(9).resolve_values(samples)
    assert fresh.tolist() == [True, True, False, True, False, True]
    assert slots[0] == slots[2]


def test_a_hash_depends_on_the_key_alone():
    one, other = counter(9), counter(1)
    a, b = one.resolve([b"a", b"b"]).hashes
    assert a != b == other.resolve([b"c"] * 20 + [b"b"]).hashes[-1]


def test_a_key_of_another_type_is_refused():
    with pytest.raises(TypeError):
        counter(9).resolve(["text"])
