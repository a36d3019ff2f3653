"""Dead letters: how they are written, read and sent back."""

from collections import Counter
from contextlib import closing

from confluent_kafka import Message, TopicPartition

from pipeline.errors import PipelineError
from pipeline.kafka.reader import offset_of, partition_of
from pipeline.kafka.topics import JobContext
from pipeline.kafka.transaction import Offsets, Transactions
from pipeline.records import Rejection
from pipeline.runtime.broker import Headers, Write
from pipeline.text import readable

PREFIX = "pipeline."
_OURS = ("reason", "detail", "topic", "partition", "offset", "rows", "omitted")
_FRAMING_BYTES = 256  # what Kafka adds around one record, with room to spare


def dead_letter(topic: str, message: Message, rejection: Rejection, limit: int) -> Write:
    """The message as it came, with headers that say why. Past `limit` bytes, the headers alone."""
    notes = {
        "reason": rejection.reason,
        "detail": rejection.detail[:1000],
        "topic": str(message.topic()),
        "partition": str(message.partition()),
        "offset": str(message.offset()),
        "rows": ",".join(map(str, rejection.rows))[:1000],
    }
    ours: Headers = [
        (PREFIX + name, text.encode(errors="replace")) for name, text in notes.items() if text
    ]
    key, value, theirs = message.key(), rejection.remainder or message.value(), _headers(message)
    fuller_first: list[tuple[bytes | None, bytes | None, Headers]] = [
        (key, value, theirs + ours),
        (key, None, [*theirs, *ours, (PREFIX + "omitted", b"value")]),
        (None, None, [*ours, (PREFIX + "omitted", b"key,value,headers")]),
    ]
    key, value, headers = next((f for f in fuller_first if _size(*f) <= limit), fuller_first[-1])
    return Write(topic, partition_of(message), [(key, value)], headers)


def notes_of(message: Message) -> dict[str, str]:
    """Why a dead letter is one, and where it came from. Empty for any other message."""
    return {
        name.removeprefix(PREFIX): readable(value) or ""
        for name, value in _headers(message)
        if _is_ours(name)
    }


def send_back(context: JobContext, topic: str | None) -> Counter[str]:
    """Return each dead letter to its source, or to `topic`, once. Counts "sent" and "omitted"."""
    source, group = context.job.dead_letters, f"{context.job.group}.replay"
    partitions = range(context.topics.require(source, "Read").partitions)
    # One id for all runs: a second one fences the first, and settles what a dead one left open.
    transactions = Transactions(context.connection, group, batch_bytes=16_384)
    transactions.prepare(source)
    starts = context.topics.starts(source, partitions)
    done = context.topics.group_offsets(group, source)
    # Fixed now, so that a message that is rejected again does not go round for ever.
    ends = context.topics.ends(source, partitions, committed=True)
    counts: Counter[str] = Counter()
    sizes: dict[str, int] = {}
    with closing(context.topics.reader(source, group)) as reader:
        reader.follow({p: max(starts[p], done.get(p, 0)) for p in partitions})
        while not reader.has_reached(ends):
            letters = [m for m in reader.poll(0.1) if offset_of(m) < ends[partition_of(m)]]
            writes = []
            for letter in letters:
                notes = notes_of(letter)
                counts["omitted" if "omitted" in notes else "sent"] += 1
                if "omitted" not in notes:
                    writes.append(_original(context, letter, topic or notes.get("topic"), sizes))
            if letters:
                positions = {partition_of(letter): offset_of(letter) + 1 for letter in letters}
                offsets = [TopicPartition(source, *position) for position in positions.items()]
                transactions.commit(writes, Offsets(offsets, reader.membership()))
    return counts


def _original(
    context: JobContext, letter: Message, topic: str | None, sizes: dict[str, int]
) -> Write:
    if topic is None:
        raise PipelineError(
            f"Offset {letter.offset()} of {letter.topic()} does not say where it came from.",
            "Name the destination with --to.",
        )
    if topic not in sizes:
        sizes[topic] = context.topics.require(topic, "Write").partitions
    headers: Headers = [header for header in _headers(letter) if not _is_ours(header[0])]
    partition = partition_of(letter) % sizes[topic]
    return Write(topic, partition, [(letter.key(), letter.value())], headers)


def _is_ours(header: str) -> bool:
    return header.startswith(PREFIX) and header.removeprefix(PREFIX) in _OURS


def _headers(message: Message) -> Headers:
    try:
        return list(message.headers() or [])  # type: ignore[arg-type]
    except UnicodeDecodeError, SystemError:
        return []  # the client cannot show a header whose name is not UTF-8


def _size(key: bytes | None, value: bytes | None, headers: Headers) -> int:
    in_headers = sum(len(name.encode()) + len(text or b"") + 10 for name, text in headers)
    return _FRAMING_BYTES + len(key or b"") + len(value or b"") + in_headers
