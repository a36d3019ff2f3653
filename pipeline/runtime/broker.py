"""What the runtime needs of a broker. `kafka/` provides it, and tests provide it in memory."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from pipeline.records import Ints, Key, Rejection

Headers = list[tuple[str, bytes | None]]
# Called at every turn of a long wait. It may raise to end the wait.
KeepAlive = Callable[[], None]


@dataclass(frozen=True, slots=True)
class Write:
    """Records for one partition. Headers cost more than the rest, so most have none."""

    topic: str
    partition: int
    records: Iterable[tuple[Key, bytes | None]]
    headers: Headers | None = None
    size: int = 0  # about how many bytes, where that may be more than one batch


# Commits writes together with each input partition's next offset, or raises.
Commit = Callable[[list[Write], dict[int, int]], None]


@dataclass(frozen=True)
class TopicInfo:
    id: str
    partitions: int
    replicas: int
    allowed: frozenset[str] = frozenset()  # operations, where the cluster tells


@dataclass(frozen=True)
class JobTopics:
    """A job's topics, as they were found or made."""

    input: TopicInfo
    message_bytes: Mapping[str, int]  # each written topic's limit


class Polled(NamedTuple):
    """Input messages, as columns."""

    values: list[bytes | None]
    keys: list[Key]
    offsets: Ints
    timestamps: Ints  # they are slow to read, so only the first is there unless all are asked for


class PartitionQueue(Protocol):
    """An assigned partition's messages that wait to be processed."""

    partition: int
    received: int | None  # all before this offset has arrived; None until it is opened

    @property
    def waiting(self) -> int: ...
    def peek(self, count: int, all_timestamps: bool) -> Polled: ...
    def drop(self, count: int) -> None: ...
    def dead_letter(self, rejection: Rejection, topic: str, limit: int) -> Write: ...


class Subscription[Queue: PartitionQueue](Protocol):
    """The worker's membership of its group. Partitions come and go inside `receive` alone."""

    @property
    def unopened(self) -> Sequence[Queue]: ...
    def owns(self, queue: Queue, /) -> bool: ...
    def open(self, queue: Queue, offset: int, /) -> None: ...
    def receive(self, count: int, timeout: float) -> None: ...
    def committed(self, partitions: list[int]) -> dict[int, int] | None: ...
    def end(self, partition: int) -> int: ...


class StoredRecord(Protocol):
    def partition(self) -> int | None: ...
    def offset(self) -> int | None: ...
    def key(self) -> bytes | None: ...
    def value(self) -> bytes | None: ...


class TopicReader(Protocol):
    def follow_from_beginning(self, *partitions: int) -> None: ...
    def drop(self, partition: int) -> None: ...
    def poll(self, timeout: float = 0) -> Sequence[StoredRecord]: ...
    def until(self, ends: Mapping[int, int], keep_alive: KeepAlive) -> Iterable[StoredRecord]: ...
    def close(self) -> None: ...


class TopicAccess(Protocol):
    def starts(self, topic: str, partitions: Iterable[int]) -> dict[int, int]: ...
    def ends(self, topic: str, partitions: Iterable[int], *, committed: bool) -> dict[int, int]: ...
    def backlog_ends(self, topic: str) -> dict[int, int]: ...
    def reader(self, topic: str, group: str) -> TopicReader: ...
