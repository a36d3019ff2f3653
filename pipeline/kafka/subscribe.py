"""Follows a topic's committed messages, as any subscriber should."""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from threading import Event
from typing import Any

import msgspec
from confluent_kafka import KafkaException, Message

from pipeline.formats.codec import read_results
from pipeline.kafka.dead_letters import notes_of
from pipeline.kafka.failures import is_lasting
from pipeline.kafka.topics import Topics
from pipeline.runtime.throttle import Throttle
from pipeline.text import readable

# Controls, line separators and changes of direction that JSON allows unescaped in a string.
_ACTIVE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_PORTION_BYTES = 2**19


class _Result(msgspec.Struct):
    partition: int
    cluster: int


_decode_result = msgspec.json.Decoder(_Result).decode


def subscribe(
    topics: Topics,
    topic: str,
    *,
    from_end: bool = False,
    until_caught_up: bool = False,
    stop: Event,
) -> Iterator[list[Message]]:
    """Yields what has arrived at least five times a second, even if that is nothing."""
    partitions = range(topics.require(topic, "Read").partitions)
    ends = topics.ends(topic, partitions, committed=True)
    growth = Throttle()
    with closing(topics.reader(topic, "pipeline.watch")) as reader:
        reader.follow(ends if from_end else topics.starts(topic, partitions))
        while not (stop.is_set() or (until_caught_up and reader.has_reached(ends))):
            yield from _portions(reader.poll(0.2))
            if growth.is_due:
                growth.rest(10)
                try:
                    count = topics.require(topic).partitions
                except KafkaException as exception:
                    if is_lasting(exception):
                        raise
                else:
                    reader.follow_from_beginning(*range(len(reader.positions), count))


def _portions(messages: list[Message]) -> Iterator[list[Message]]:
    """Arrow messages take many times their size once they are records, so take few at a time."""
    step = 1 + _PORTION_BYTES // max([1, *map(len, messages)])
    for start in range(0, len(messages) or 1, step):
        yield messages[start : start + step]


def as_records(messages: list[Message], *, with_keys: bool) -> list[dict[str, Any]]:
    """Results and events as they are, and dead letters as their reason and original value."""
    records: list[dict[str, Any]] = []
    for message in messages:
        value = message.value()
        if notes := notes_of(message):
            place = {
                name: int(notes[name])
                for name in ("partition", "offset")
                if notes.get(name, "").isdecimal()
            }
            records.append(
                {**notes, **place, "key": readable(message.key()), "value": readable(value)}
            )
            continue
        found = (value and read_results(value)) or [{"value": readable(value)}]
        if with_keys:
            found = [{"key": readable(message.key()), **record} for record in found]
        records += found
    return records


def as_lines(messages: list[Message], *, with_keys: bool) -> bytes:
    """One JSON object a line, with nothing in it that a terminal would obey."""
    lines = None if with_keys else _results_as_they_are(messages)
    if lines is None:
        records = as_records(messages, with_keys=with_keys)
        try:
            lines = msgspec.json.Encoder().encode_lines(records)
        except UnicodeEncodeError:  # JSON can hold half of a surrogate pair, and UTF-8 cannot
            lines = "".join(f"{json.dumps(record, default=str)}\n" for record in records).encode()
    if lines.isascii() and b"\x7f" not in lines:
        return lines
    return _ACTIVE.sub(lambda found: f"\\u{ord(found[0]):04x}", lines.decode()).encode()


def _results_as_they_are(messages: list[Message]) -> bytes | None:
    """A worker's JSON results are lines already. None if there is anything else."""
    if not messages or notes_of(messages[0]):
        return None
    values = [message.value() or b"" for message in messages]
    lines = b"\n".join(values) + b"\n"
    if lines.count(b"\n") != len(values) or b"\r" in lines or b"\t" in lines:
        return None
    try:
        lines.decode()
        for value in values:
            _decode_result(value)
    except ValueError, RecursionError:
        return None
    return lines
