"""Per-key state: arrays with a row for each key, and the rules by which keys come and go."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from pipeline.records import Bytes, Flags, Floats, Ints, Key
from pipeline.state import slots as kernels
from pipeline.state.arrays import State, fill
from pipeline.state.slots import PackedKeys

_FEWEST_SLOTS = 4
_LONGEST_TTL_MS = 2**62


class Resolved(NamedTuple):
    slots: Ints
    fresh: Flags  # whether the slot starts afresh at that row
    hashes: Ints  # of each row's key: the same on every machine and run


class Routes(NamedTuple):
    """Where each sample's key has its state. The arrays are empty if keys have none."""

    slots: Ints
    origins: Ints  # the start that a new key's model begins as, or -1
    hashes: Ints  # of the key


class KeyTable:
    """Gives each key a slot: its row in every array of `columns`.

    Past `capacity` the least recently used key is dropped, and so is any key that has been idle for
    longer than `ttl_seconds` by the messages' timestamps. Both are decided row by row, so batch
    cuts do not matter. A slot can therefore pass to another key within one batch, and the caller
    must set every column of a slot at the very row that is marked fresh.

    Slot numbers, and the arrays in `columns`, are good until the next `resolve` or `load`.
    """

    def __init__(
        self,
        columns: Mapping[str, tuple[tuple[int, ...], DTypeLike]],
        capacity: int,
        ttl_seconds: float | None = None,
    ) -> None:
        self._capacity = capacity
        self._ttl = -1 if ttl_seconds is None else round(min(ttl_seconds * 1000, _LONGEST_TTL_MS))
        self.columns: dict[str, NDArray[Any]] = {
            name: np.zeros((0, *shape), dtype) for name, (shape, dtype) in columns.items()
        }
        self._row_bytes = sum(np.empty(*column).nbytes for column in columns.values())
        #: How many keys the latest `resolve` dropped.
        self.dropped = 0
        self._header = np.zeros(kernels.HEADER_SIZE, np.int64)
        self._header[[kernels.FREE, kernels.OLDEST, kernels.NEWEST, kernels.CLOCK]] = kernels.NONE
        self._entries = np.zeros((0, kernels.ENTRY_SIZE), np.int64)
        self._buckets = np.full(1, kernels.NONE, np.int64)
        self._text: Bytes = np.empty(0, np.uint8)

    def __len__(self) -> int:
        return int(self._header[kernels.COUNT])

    @property
    def nbytes(self) -> int:
        """About the size of `state()`."""
        return len(self) * (self._row_bytes + 12) + int(self._header[kernels.TEXT_LIVE])

    def resolve(self, keys: Sequence[Key], timestamps: Ints | None = None) -> Resolved:
        return self._resolve(pack_keys(keys), timestamps)

    def resolve_values(self, samples: Floats, timestamps: Ints | None = None) -> Resolved:
        """As `resolve`, with a 128-bit digest of each sample as its key."""
        digests = np.empty((len(samples), 2), np.uint64)
        kernels.digest_rows(samples, digests)
        bounds = np.arange(0, digests.nbytes + 1, 16)
        return self._resolve(_hashed(digests.view(np.uint8).ravel(), bounds), timestamps)

    def lookup(self, keys: Sequence[Key]) -> Ints:
        """Each key's slot, or -1. Changes nothing."""
        slots = np.empty(len(keys), np.int64)
        kernels.look_up(self._entries, self._buckets, self._text, pack_keys(keys), slots)
        return slots

    def slots(self) -> Ints:
        """The slots in use, least recently used first."""
        slots = np.empty(len(self), np.int64)
        kernels.list_slots(self._header, self._entries, slots)
        return slots

    def keys(self) -> list[Key]:
        """The keys that `resolve` was given and that are still held, in the order of `slots()`."""
        array_tag = b"\xdd" + len(self).to_bytes(4, "big")
        packed = array_tag + self._copy_keys(self.slots()).tobytes()
        return msgspec.msgpack.decode(packed, type=list[Key])

    def state(self) -> State:
        """The keys held and their rows, in order of use, so that slot numbers leave no trace."""
        slots = self.slots()
        return {
            "keys": self._copy_keys(slots),
            "key_lengths": self._entries[slots, kernels.LENGTH].astype(np.int32),
            "seen": self._entries[slots, kernels.SEEN],
            "clock": self._header[kernels.CLOCK],
            "columns": {name: rows[slots] for name, rows in self.columns.items()},
        }

    def load(self, state: State) -> None:
        lengths = state["key_lengths"]
        bounds = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        count = len(lengths)
        size = self._size_for(count)
        for name, rows in self.columns.items():
            self.columns[name] = np.zeros((size, *rows.shape[1:]), rows.dtype)
            fill(self.columns[name][:count], state["columns"][name])

        self._text = np.array(state["keys"], np.uint8)
        self._entries = np.zeros((size, kernels.ENTRY_SIZE), np.int64)
        entries = self._entries[:count]
        entries[:, kernels.HASH] = _hashed(self._text, bounds).hashes
        entries[:, kernels.START] = bounds[:-1]
        entries[:, kernels.LENGTH] = lengths
        entries[:, kernels.SEEN] = state["seen"]
        entries[:, kernels.OLDER] = np.arange(count) - 1
        entries[:, kernels.NEWER] = np.arange(count) + 1
        entries[-1:, kernels.NEWER] = kernels.NONE

        header = self._header
        header[kernels.COUNT] = header[kernels.USED] = count
        header[kernels.FREE] = kernels.NONE
        header[kernels.OLDEST] = 0 if count else kernels.NONE
        header[kernels.NEWEST] = count - 1
        header[kernels.TEXT_END] = header[kernels.TEXT_LIVE] = len(self._text)
        header[kernels.CLOCK] = state["clock"]
        self._rechain()

    def _resolve(self, keys: PackedKeys, timestamps: Ints | None) -> Resolved:
        if len(self._entries) > 8 * max(len(self), 128):
            self.load(self.state())  # gives back the memory of keys that have expired
        rows = len(keys.hashes)
        if timestamps is None:
            timestamps = np.full(rows if self._ttl >= 0 else 0, -1, np.int64)
        out = np.empty(rows, np.int64), np.empty(rows, np.bool_)
        self._header[kernels.DROPPED] = row = 0
        while True:
            table = self._header, self._entries, self._buckets, self._text
            row = kernels.resolve(table, keys, timestamps, self._capacity, self._ttl, row, out)
            if row == rows:
                break
            self._make_room(int(keys.bounds[row + 1] - keys.bounds[row]))
        self.dropped = int(self._header[kernels.DROPPED])
        return Resolved(*out, keys.hashes)

    def _size_for(self, count: int) -> int:
        return min(max(_FEWEST_SLOTS, count + count // 2), self._capacity)

    def _make_room(self, key_length: int) -> None:
        """Grow, leaving every slot where it is: earlier rows of the batch refer to them."""
        size = self._size_for(len(self))
        if len(self) == len(self._entries) < size:
            self._entries = _extended(self._entries, size)
            for name, rows in self.columns.items():
                self.columns[name] = _extended(rows, size)
            self._rechain()
        if self._header[kernels.TEXT_END] + key_length > len(self._text):
            slots = self.slots()
            lengths = self._entries[slots, kernels.LENGTH]
            live = self._copy_keys(slots)
            self._text = _extended(live, 2 * (len(live) + key_length) + len(self._entries) + 1024)
            self._entries[:, kernels.LENGTH] = 0  # free slots lose the space that they had
            self._entries[slots, kernels.LENGTH] = lengths
            self._entries[slots, kernels.START] = np.cumsum(lengths) - lengths
            self._header[kernels.TEXT_END] = len(live)

    def _rechain(self) -> None:
        self._buckets = np.full(2 << len(self._entries).bit_length(), kernels.NONE, np.int64)
        kernels.chain_slots(self._entries, self._buckets, self.slots())

    def _copy_keys(self, slots: Ints) -> Bytes:
        copy = np.empty(self._header[kernels.TEXT_LIVE], np.uint8)
        kernels.copy_keys(self._entries, self._text, slots, copy)
        return copy


def pack_keys(keys: Sequence[Key]) -> PackedKeys:
    """MessagePack is the quickest way out of a Python list, and it tells None from an empty key."""
    packed = bytearray()
    msgspec.msgpack.Encoder().encode_into(keys, packed)
    array_tag_length = 1 if len(keys) < 16 else 3 if len(keys) < 2**16 else 5
    text, bounds = np.frombuffer(packed, np.uint8), np.empty(len(keys) + 1, np.int64)
    kernels.split_packed(text, array_tag_length, bounds)
    return _hashed(text, bounds)


def _hashed(keys: Bytes, bounds: Ints) -> PackedKeys:
    hashes = np.empty(len(bounds) - 1, np.uint64)
    kernels.hash_keys(keys, bounds, hashes)
    return PackedKeys(keys, bounds, hashes.view(np.int64))


def _extended(rows: NDArray[Any], size: int) -> NDArray[Any]:
    extended = np.zeros((size, *rows.shape[1:]), rows.dtype)
    extended[: len(rows)] = rows
    return extended
