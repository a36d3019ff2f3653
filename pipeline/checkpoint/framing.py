"""Values of any size, cut into checksummed records that Kafka will take."""

import struct
import zlib

import msgspec

from pipeline.errors import PipelineError, damaged

Piece = tuple[bytes, bytes | None]  # a None value is a tombstone

FORMAT = 2
PIECE_BYTES = 512 * 1024
_HEADER = struct.Struct(">2sHII")  # magic, format, number of pieces, CRC-32 of the whole value
_MAGIC = b"CP"


def split(name: str, value: bytes) -> list[Piece]:
    starts = range(0, len(value) or 1, PIECE_BYTES)
    header = _HEADER.pack(_MAGIC, FORMAT, len(starts), zlib.crc32(value))
    view = memoryview(value)
    return [
        (f"{name}/{number}".encode(), header + view[start : start + PIECE_BYTES])
        for number, start in enumerate(starts)
    ]


class Blobs:
    """The latest record under each key, as compaction would leave them, read back as values."""

    def __init__(self) -> None:
        self.records: dict[bytes, bytes] = {}

    def add(self, key: bytes | None, value: bytes | None) -> str | None:
        """Take the next record. Returns a value's name if this is its last piece."""
        name, _, number = (key or b"").rpartition(b"/")
        if not (key and name and number.isdigit()):
            raise damaged(f"a record has the key {key!r}, which no worker writes")
        if value is None:
            self.records.pop(key, None)
            return None
        self.records[key] = value
        pieces, _ = _header(key, value)
        return name.decode(errors="replace") if int(number) == pieces - 1 else None

    def is_whole(self, name: str) -> bool:
        """False for what compaction has left of a value that a shorter one replaced."""
        first = self.records.get(f"{name}/0".encode(), b"")[: _HEADER.size]
        pieces = range(_HEADER.unpack(first)[2] if first else 1)
        found = (self.records.get(f"{name}/{number}".encode(), b"") for number in pieces)
        return all(piece and piece.startswith(first) for piece in found)

    def keys(self, name: str) -> list[bytes]:
        """The keys of a value's pieces, in order."""
        first = f"{name}/0".encode()
        pieces, _ = _header(first, self._record(first))
        if pieces > len(self.records):
            raise damaged(f"pieces of {name} are missing")
        return [f"{name}/{number}".encode() for number in range(pieces)]

    def get(self, name: str) -> bytes:
        keys = self.keys(name)
        value = b"".join(memoryview(self._record(key))[_HEADER.size :] for key in keys)
        if zlib.crc32(value) != _header(keys[0], self.records[keys[0]])[1]:
            raise damaged(f"{name} fails its checksum")
        return value

    def parse[Value](self, name: str, kind: type[Value]) -> Value:
        try:
            return msgspec.json.decode(self.get(name), type=kind)
        except msgspec.DecodeError as error:
            raise damaged(f"{name} cannot be read ({error})") from None

    def is_outdated(self) -> bool:
        """Whether any record has an earlier format."""
        return any(_HEADER.unpack_from(record)[1] < FORMAT for record in self.records.values())

    def _record(self, key: bytes) -> bytes:
        if key not in self.records:
            raise damaged(f"the record {key.decode()} is missing")
        return self.records[key]


def _header(key: bytes, record: bytes) -> tuple[int, int]:
    if len(record) < _HEADER.size or not record.startswith(_MAGIC):
        raise damaged(f"the record {key!r} was not written by a worker")
    _, version, pieces, checksum = _HEADER.unpack_from(record)
    if version > FORMAT:
        raise PipelineError(
            f"The job's stored state has format {version}, and this release reads up to {FORMAT}.",
            "Upgrade clustering-pipeline to the release that wrote it, or a later one.",
        )
    if not pieces:
        raise damaged(f"the record {key!r} has an empty header")
    return pieces, checksum
