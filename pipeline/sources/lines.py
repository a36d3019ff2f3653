"""JSON Lines files. Each line that is not blank is a message, as it stands."""

import codecs
import json
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import BufferedIOBase
from itertools import compress
from typing import Any

import msgspec
lazy import pyarrow as pa

from pipeline.errors import PipelineError
from pipeline.formats.documents import Unusable, parse_json
from pipeline.formats.paths import ABSENT, leaves, lookup
from pipeline.limits import MAX_MESSAGE_BYTES
from pipeline.records import Key
from pipeline.sources.records import Records, key_path
lazy from pipeline.sources.packing import table_of

BLOCK_BYTES = 2**20
MAX_LINE_BYTES = 4 * MAX_MESSAGE_BYTES

_check = msgspec.json.Decoder(msgspec.Raw).decode
_with_numbers_as_written = msgspec.json.Decoder(float_hook=str).decode


def line_too_long(number: int) -> PipelineError:
    return PipelineError(
        f"Line {number} is longer than {MAX_LINE_BYTES:,} bytes.", "Put one record on each line."
    )


def read_lines(stream: BufferedIOBase, live: bool) -> Iterator[Records]:
    """From a `live` pipe, lines are passed on as they come."""
    number, paths = 1, dict[str, str]()
    while block := (stream.read1 if live else stream.read)(BLOCK_BYTES):
        if not block.endswith(b"\n"):
            block += stream.readline(MAX_LINE_BYTES)
        lines = (block.removeprefix(codecs.BOM_UTF8) if number == 1 else block).splitlines()
        if lines and len(lines[-1]) >= MAX_LINE_BYTES:
            raise line_too_long(number + len(lines) - 1)
        numbers: Sequence[int] = range(number, number + len(lines))
        number += len(lines)
        if not all(map(bytes.strip, lines)):
            filled = list(map(bytes.strip, lines))
            numbers, lines = list(compress(numbers, filled)), list(compress(lines, filled))
        if lines:
            yield Lines(numbers, lines, paths)


@dataclass
class Lines(Records):
    lines: Sequence[int]
    texts: list[bytes]
    key_paths: dict[str, str]  # shared by the chunks of a file: the first one settles the spelling

    def values(self) -> list[bytes | None]:
        return [*self.texts]

    def keys(self, field: str) -> list[Key]:
        documents = list(map(_key_holder, self.texts))
        if field not in self.key_paths:
            objects = (document for document in documents if isinstance(document, dict))
            paths = dict.fromkeys(path for each in objects for path, _ in leaves(each))
            if not any(documents):
                return [None] * len(self)
            self.key_paths[field] = key_path(field, paths)
        path = self.key_paths[field]
        return [key_of(lookup(document, path)) for document in documents]

    def table(self) -> pa.Table:
        return table_of(self.texts)

    def malformed(self) -> dict[int, str]:
        try:
            deque(map(_check, self.texts), maxlen=0)
            b"\n".join(self.texts).decode()
        except ValueError, RecursionError:
            return dict(self._faults())
        return {}

    def _faults(self) -> Iterator[tuple[int, str]]:
        for position, text in enumerate(self.texts):
            try:
                parse_json(text)
            except Unusable as problem:
                yield position, problem.detail


def _key_holder(text: bytes) -> Any:
    try:
        return _with_numbers_as_written(text)
    except ValueError, RecursionError:
        try:
            return parse_json(text)
        except Unusable:
            return None


def key_of(value: Any) -> Key:
    """A field's text as UTF-8. A field that is empty gives no key, as in a CSV file."""
    if value is None or value is ABSENT or value == "":
        return None
    if isinstance(value, str):
        return value.encode(errors="backslashreplace")
    if isinstance(value, bytes):
        return value
    return b"%d" % value if type(value) is int else json.dumps(value, default=str).encode()
