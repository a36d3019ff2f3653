"""What people read on the models topic: the prototypes, and each id that changes its meaning."""

import time
from typing import Any

import msgspec

from pipeline.checkpoint.manifest import Manifest
from pipeline.runtime.broker import Write
from pipeline.runtime.partition_task import PartitionTask
from pipeline.runtime.sync import Sync
from pipeline.runtime.throttle import Throttle
from pipeline.text import readable

_BYTES_PER_SECOND = 5_000  # large models are announced less often
_TIME_SHARE = 0.01


class Announcer:
    def __init__(self, manifest: Manifest, topic: str, message_bytes: int) -> None:
        self._manifest = manifest
        self._topic = topic
        self._message_bytes = message_bytes
        self._throttle = Throttle()
        self._announced = (0, 0)

    def announce_model(self, task: PartitionTask, sync: Sync, *, now: bool) -> None:
        """Add the job's model to what partition 0 commits next, if it has changed."""
        progress = (sync.version, 0 if task.engine.clusterer.shared else task.samples)
        is_due = progress != self._announced and (now or self._throttle.is_due)
        if not is_due or self._manifest.settings.scope == "key":
            return
        self._announced, features = progress, self._manifest.shape.names
        began = time.thread_time()
        shared = sync.model and self._manifest.export_shared(sync.model)
        (model,) = (shared or task.engine.export(features)).models
        value = self._encode(
            {"event": "model", "version": sync.version or None, "samples": model.samples}
            | {"generations": model.generations, "weights": model.weights}
            | {"radii": model.radii, "features": features, "centroids": model.centroids}
        )
        effort = min(time.thread_time() - began, 0.1)  # a first time may compile kernels
        self._throttle.rest(max(1, len(value) / _BYTES_PER_SECOND, effort / _TIME_SHARE))
        task.uncommitted.writes.append(Write(self._topic, 0, [(b"model", value)]))

    def announce_events(self, task: PartitionTask) -> None:
        records = []
        for event in task.uncommitted.reassignments:
            value = self._encode(
                {"event": "reassignment", "key": readable(event.key), "cluster": event.cluster}
                | {"generation": event.generation, "centroids": event.centroids.tolist()}
            )
            records.append((b"reassignment", value))
        if records:
            task.uncommitted.writes.append(Write(self._topic, 0, records))

    def _encode(self, event: dict[str, Any]) -> bytes:
        value = msgspec.json.encode(event)
        if len(value) + 1024 <= self._message_bytes:
            return value
        # Too large for one message; 'pipeline model export' has it all.
        key = {"key": event["key"][:1024]} if event.get("key") else {}
        return msgspec.json.encode(event | {"features": None, "centroids": None} | key)
