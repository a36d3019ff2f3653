"""The sync topic, on which a job's workers agree.

Partition 0 holds the job's manifest and its shared model. Each partition holds the latest summary
of the input partition with the same number. So a dead worker's open transaction holds up no one
else's summary.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.json import encode

from pipeline.checkpoint.framing import Blobs, split
from pipeline.checkpoint.manifest import Manifest
from pipeline.engine.engine import version_of
from pipeline.runtime.broker import KeepAlive, StoredRecord, TopicAccess, Write
from pipeline.runtime.settings import Job


@dataclass(frozen=True, slots=True)
class Summary:
    payload: bytes
    is_urgent: bool  # its partition waits for the next model


class Sync:
    """What has been committed to the topic so far."""

    def __init__(self, job: Job, topics: TopicAccess) -> None:
        self.manifest: Manifest | None = None
        self.model: bytes | None = None
        self.version = 0
        self._arrived: dict[int, Summary] = {}
        self._job, self._topics = job, topics
        self._blobs = {0: Blobs()}
        self._reader = topics.reader(job.sync, job.group)
        self._reader.follow_from_beginning(0)

    def close(self) -> None:
        self._reader.close()

    def follow(self, partitions: int) -> None:
        """Read this many partitions: all of them to merge, or else one."""
        for partition in [p for p in self._blobs if p >= partitions]:
            self._reader.drop(partition)
            del self._blobs[partition]
        added = [p for p in range(partitions) if p not in self._blobs]
        self._blobs |= {partition: Blobs() for partition in added}
        self._reader.follow_from_beginning(*added)

    def poll(self, timeout: float = 0) -> None:
        self._take(self._reader.poll(timeout))

    def catch_up(self, keep_alive: KeepAlive = lambda: None, *, settled: bool = False) -> None:
        """With `settled`, also wait for the outcome of the last merger's open transaction."""
        topics, topic = self._topics, self._job.sync
        ends = topics.ends(topic, self._blobs, committed=True)
        if settled:
            ends |= topics.ends(topic, [0], committed=False)
        self._take(self._reader.until(ends, keep_alive))

    def take_summaries(self) -> dict[int, Summary]:
        """Those that have arrived since the last call."""
        arrived, self._arrived = self._arrived, {}
        return arrived

    def claim(self, manifest: Manifest) -> Write:
        # Claims never share a key, so compaction keeps them all and the first stays the first.
        return Write(self._job.sync, 0, split(f"job/{manifest.id}", encode(manifest)))

    def offer(self, partition: int, summary: Summary) -> Write:
        value = bytes([summary.is_urgent]) + summary.payload
        return Write(self._job.sync, partition, split("summary", value))

    def publish(self, model: bytes) -> Write:
        self._note(model)
        return Write(self._job.sync, 0, split("model", model))

    def _note(self, model: bytes) -> None:
        if (version := version_of(model)) > self.version:
            self.model, self.version = model, version

    def _take(self, records: Iterable[StoredRecord]) -> None:
        for record in records:
            partition = record.partition() or 0
            blobs = self._blobs[partition]
            name = blobs.add(record.key(), record.value())
            if name is None or not blobs.is_whole(name):
                continue
            if name == "model":
                self._note(blobs.get(name))
            elif name == "summary":
                value = blobs.get(name)
                self._arrived[partition] = Summary(value[1:], bool(value[0]))
            elif self.manifest is None:
                self.manifest = blobs.parse(name, Manifest)
