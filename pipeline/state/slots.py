"""Kernels of the key table: a chained hash table whose entries are also listed in order of use.

A key is a run of bytes. `entries` has a row for each slot, `buckets` holds the first slot of each
chain, `text` the keys' bytes, and `header` the few numbers that describe the whole table.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.native.jit import inline, loop
from pipeline.records import Bytes, Floats, Ints

Hashes = NDArray[np.uint64]

NONE = -1
# Columns of `entries`. A free slot links to the next free one through CHAIN.
HASH, CHAIN, OLDER, NEWER, START, LENGTH, SEEN = range(7)
ENTRY_SIZE = 7
# Fields of `header`. Slots from USED on, and text from TEXT_END on, have never been given out.
COUNT, USED, FREE, OLDEST, NEWEST, TEXT_END, TEXT_LIVE, CLOCK, DROPPED = range(9)
HEADER_SIZE = 9

_READ_AHEAD = 64
_NIL, _BIN8, _BIN32 = 0xC0, 0xC4, 0xC6  # MessagePack's tags
_ODD_A, _ODD_B = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


class PackedKeys(NamedTuple):
    text: Bytes  # end to end
    bounds: Ints
    hashes: Ints


@inline
def _mix(word: np.uint64) -> np.uint64:
    """SplitMix64's finaliser."""
    word = (word ^ (word >> np.uint64(30))) * _ODD_A
    word = (word ^ (word >> np.uint64(27))) * _ODD_B
    return word ^ (word >> np.uint64(31))


@loop
def split_packed(packed: Bytes, position: int, bounds: Ints) -> None:
    """Find where each item of a MessagePack array of bytes and nils begins and ends."""
    bounds[0] = position
    for row in range(1, len(bounds)):
        tag = np.int64(packed[position])
        position += 1
        if _BIN8 <= tag <= _BIN32:
            length = 0
            for _ in range(1 << (tag - _BIN8)):
                length = length * 256 + int(packed[position])
                position += 1
            position += length
        elif tag != _NIL:
            raise TypeError("A key must be bytes or None.")
        bounds[row] = position


@loop
def hash_keys(keys: Bytes, bounds: Ints, hashes: Hashes) -> None:
    for row in range(len(hashes)):
        start, end = bounds[row], bounds[row + 1]
        digest = np.uint64(end - start)
        while start < end:
            word = np.uint64(0)
            for index in range(start, min(start + 8, end)):
                word = (word << np.uint64(8)) | np.uint64(keys[np.uint64(index)])
            digest = _mix(digest ^ word)
            start += 8
        hashes[row] = digest


@loop
def digest_rows(samples: Floats, digests: Hashes) -> None:
    """128 bits that stand for each row, so that a wide sample makes a short key."""
    for row in range(samples.shape[0]):
        first, second = _ODD_A, _ODD_B
        for feature in range(samples.shape[1]):
            value = samples[row, feature]
            # Adding zero turns -0.0 into 0.0; NaN has many bit patterns.
            word = _mix(np.float64(value + 0.0 if value == value else np.inf).view(np.uint64))
            first = ((first ^ (first >> np.uint64(29))) ^ word) * _ODD_A
            second = ((second ^ (second >> np.uint64(35))) + word) * _ODD_B
        digests[row, 0], digests[row, 1] = first, second


@inline
def _find(entries: Ints, buckets: Ints, text: Bytes, batch: PackedKeys, row: int) -> int:
    keys, bounds, hashes = batch
    start, length, digest = bounds[row], bounds[row + 1] - bounds[row], hashes[row]
    slot: int = buckets[digest & (len(buckets) - 1)]
    while slot != NONE:
        if entries[slot, HASH] == digest and entries[slot, LENGTH] == length:
            stored, difference = entries[slot, START], 0
            for index in range(length):
                difference |= text[np.uint64(stored + index)] ^ keys[np.uint64(start + index)]
            if difference == 0:
                break
        slot = entries[slot, CHAIN]
    return slot


@inline
def _unlist(header: Ints, entries: Ints, slot: int) -> None:
    older, newer = entries[slot, OLDER], entries[slot, NEWER]
    if older == NONE:
        header[OLDEST] = newer
    else:
        entries[older, NEWER] = newer
    if newer == NONE:
        header[NEWEST] = older
    else:
        entries[newer, OLDER] = older


@inline
def _list_as_newest(header: Ints, entries: Ints, slot: int) -> None:
    older = header[NEWEST]
    entries[slot, OLDER], entries[slot, NEWER] = older, NONE
    if older == NONE:
        header[OLDEST] = slot
    else:
        entries[older, NEWER] = slot
    header[NEWEST] = slot


@inline
def _chain(entries: Ints, buckets: Ints, slot: int) -> None:
    bucket = entries[slot, HASH] & (len(buckets) - 1)
    entries[slot, CHAIN] = buckets[bucket]
    buckets[bucket] = slot


@inline
def _drop_oldest(header: Ints, entries: Ints, buckets: Ints) -> None:
    slot = header[OLDEST]
    _unlist(header, entries, slot)
    bucket = entries[slot, HASH] & (len(buckets) - 1)
    before = buckets[bucket]
    if before == slot:
        buckets[bucket] = entries[slot, CHAIN]
    else:
        while entries[before, CHAIN] != slot:
            before = entries[before, CHAIN]
        entries[before, CHAIN] = entries[slot, CHAIN]
    entries[slot, CHAIN] = header[FREE]
    header[FREE] = slot
    header[COUNT] -= 1
    header[TEXT_LIVE] -= entries[slot, LENGTH]
    header[DROPPED] += 1


@inline
def _expire(header: Ints, entries: Ints, buckets: Ints, now: int, ttl: int) -> None:
    while header[OLDEST] != NONE:
        seen = entries[header[OLDEST], SEEN]
        if seen < 0 or seen - now > ttl:
            # A key with no time, or one far ahead, would shield all the others for ever.
            entries[header[OLDEST], SEEN] = seen = now
        if now - seen <= ttl:
            break
        _drop_oldest(header, entries, buckets)


@loop
def resolve(
    table: Any, batch: PackedKeys, times: Ints, capacity: int, ttl: int, first_row: int, out: Any
) -> int:
    """Give each row a slot. Returns the row at which room ran out, or the number of rows."""
    (header, entries, buckets, text), (keys, bounds, hashes), (slots, fresh) = table, batch, out
    for row in range(first_row, len(slots)):
        if row % _READ_AHEAD == 0:
            # These reads do not wait on each other, so their cache misses overlap. What they find
            # is stored only so that the compiler keeps them.
            for ahead in range(row, min(row + _READ_AHEAD, len(slots))):
                likely = buckets[hashes[ahead] & (len(buckets) - 1)]
                if likely != NONE:
                    slots[ahead] = entries[likely, HASH] + text[entries[likely, START]]

        start, length = bounds[row], bounds[row + 1] - bounds[row]
        out_of_slots = header[COUNT] == len(entries) < capacity
        if out_of_slots or header[TEXT_END] + length > len(text):
            return row

        time = NONE
        if ttl >= 0:
            time = times[row] if times[row] >= 0 else header[CLOCK]
            # It takes two messages in a row to tell the time: one alone may be wrong.
            now = min(time, header[CLOCK])
            header[CLOCK] = time
            if now >= 0:
                _expire(header, entries, buckets, now, ttl)

        slot = _find(entries, buckets, text, batch, row)
        if slot != NONE:
            seen = entries[slot, SEEN]
            idle = seen >= 0 and time - seen > ttl
            fresh[row] = idle
            header[DROPPED] += idle
            entries[slot, SEEN] = max(seen, time)
            _unlist(header, entries, slot)
        else:
            if header[COUNT] >= capacity:
                _drop_oldest(header, entries, buckets)
            slot = header[FREE]
            if slot == NONE:
                slot = header[USED]
                header[USED] += 1
                entries[slot, LENGTH] = 0
            else:
                header[FREE] = entries[slot, CHAIN]
            if entries[slot, LENGTH] < length:  # else it fits where the slot's last key was
                entries[slot, START] = header[TEXT_END]
                header[TEXT_END] += length
            stored = entries[slot, START]
            for index in range(length):
                text[np.uint64(stored + index)] = keys[np.uint64(start + index)]
            entries[slot, HASH] = hashes[row]
            entries[slot, LENGTH] = length
            entries[slot, SEEN] = time
            _chain(entries, buckets, slot)
            header[COUNT] += 1
            header[TEXT_LIVE] += length
            fresh[row] = True
        _list_as_newest(header, entries, slot)
        slots[row] = slot
    return len(slots)


@loop
def look_up(entries: Ints, buckets: Ints, text: Bytes, batch: PackedKeys, slots: Ints) -> None:
    for row in range(len(slots)):
        slots[row] = _find(entries, buckets, text, batch, row)


@loop
def list_slots(header: Ints, entries: Ints, slots: Ints) -> None:
    """The slots in use, least recently used first."""
    slot = header[OLDEST]
    for index in range(len(slots)):
        slots[index] = slot
        slot = entries[slot, NEWER]


@loop
def copy_keys(entries: Ints, text: Bytes, slots: Ints, copy: Bytes) -> None:
    """Write the keys of `slots` end to end."""
    end = 0
    for slot in slots:
        for index in range(entries[slot, START], entries[slot, START] + entries[slot, LENGTH]):
            copy[end] = text[index]
            end += 1


@loop
def chain_slots(entries: Ints, buckets: Ints, slots: Ints) -> None:
    for slot in slots:
        _chain(entries, buckets, slot)
