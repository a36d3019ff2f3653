"""A chunk of a file's records, whatever kind of file it is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

lazy import pyarrow as pa

from pipeline.errors import PipelineError
from pipeline.formats.paths import spelling
from pipeline.records import Decoded, Key
lazy from pipeline.formats.codec import Codec

_MOST_LISTED = 20


class Records(ABC):
    """Each record stands for one JSON message, a malformed one too, so numbering never shifts."""

    unit: ClassVar[str] = "line"
    lines: Sequence[int]  # where each record begins in the file, from 1

    def __len__(self) -> int:
        return len(self.lines)

    @abstractmethod
    def values(self) -> list[bytes | None]:
        """The messages."""

    @abstractmethod
    def keys(self, field: str) -> list[Key]:
        """The text of a field, as UTF-8. Raises PipelineError if the file has no such field."""

    @abstractmethod
    def table(self) -> pa.Table:
        """A row for each record; that of a malformed one is all null."""

    def malformed(self) -> dict[int, str]:
        """The positions of the records that cannot be parsed, and why."""
        return {}

    def decode(self, codec: Codec) -> Decoded:
        """The same as decoding `values()`, perhaps by a quicker way."""
        return codec.decode(self.values())


def key_path(field: str, paths: Iterable[str]) -> str:
    """How a file spells the field that --key names."""
    paths = list(paths)
    path = field if field in paths else spelling(field, paths)
    if path not in paths:
        raise PipelineError(
            f"The file has no field {field!r} for --key.",
            f"Name one of its fields: {', '.join(paths[:40])}.",
        )
    return path


@dataclass
class Faults:
    """Counts a file's bad records, and remembers where the first few are."""

    count: int = 0
    listed: list[str] = field(default_factory=list)

    def add(self, records: Records, position: int, detail: str) -> None:
        self.count += 1
        if len(self.listed) < _MOST_LISTED:
            self.listed.append(f"{records.unit} {records.lines[position]}: {detail}")

    def report(self) -> list[str]:
        unlisted = self.count - len(self.listed)
        return [*self.listed, f"and {unlisted:,} more"] if unlisted else self.listed
