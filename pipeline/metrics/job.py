"""Records what one worker does for one job.

Recording only adds to plain numbers. Series are made when Prometheus asks, under the same lock, so
a scrape sees each commit whole.
"""

import threading
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

import numpy as np
from prometheus_client import Metric as Family
from prometheus_client.utils import floatToGoString

from pipeline.metrics import catalogue as metric
from pipeline.records import Reading, Tally

# Longer than any one step of a sound worker, such as a commit that waits out a broker's restart.
_SILENCE_SECONDS = 120


class JobMetrics:
    def __init__(self, name: str) -> None:
        self.name = name
        self.ready = False
        self._lock = threading.RLock()
        self._beat = time.monotonic()
        # Each metric's values by its label's value, which is None if it has no label.
        self._values: dict[metric.Metric, dict[str | int | None, float]] = {
            each: defaultdict(float) for each in metric.CATALOGUE
        }
        self.totals = Tally()
        self._latency_counts = [0] * (len(metric.LATENCY_BUCKETS) + 1)
        self._latency_sum = 0.0
        for counter, labels in metric.ZERO_AT_START.items():
            self._values[counter] |= dict.fromkeys(labels, 0)

    def committed(self, tally: Tally, *, latency: float | None, checkpoint_bytes: int) -> None:
        """Count a transaction. `latency` runs from its oldest input's timestamp to the commit."""
        with self._lock:
            self.add(metric.COMMITS)
            self.add(metric.CHECKPOINT_WRITTEN, checkpoint_bytes)
            self.totals.add(tally)
            if latency is not None:
                latency = max(latency, 0)  # a producer's clock may be ahead of ours
                self._latency_counts[bisect_left(metric.LATENCY_BUCKETS, latency)] += 1
                self._latency_sum += latency

    def add(self, counter: metric.Metric, amount: float = 1) -> None:
        with self._lock:
            self._values[counter][None] += amount

    def set(self, partition: int, gauges: dict[metric.Metric, float]) -> None:
        with self._lock:
            for gauge, value in gauges.items():
                self._values[gauge][partition] = value

    def measured(self, partition: int, reading: Reading, *, objective: bool = True) -> None:
        """Without `objective`, J is left to another partition."""
        gauges: dict[metric.Metric, float] = {
            metric.MOVEMENT: reading.movement,
            metric.STARVED: reading.starved,
            metric.KEYS: reading.keys,
        }
        # Over no samples, as just after a restore, a J of 0 would pass for a perfect model.
        if reading.samples:
            gauges[metric.ENTROPY] = reading.entropy
            if objective:
                gauges[metric.OBJECTIVE] = reading.objective
                gauges[metric.OBJECTIVE_SAMPLES] = reading.samples
        self.set(partition, gauges)

    def forget(self, partition: int) -> None:
        """Drop the gauges of a partition that this worker no longer holds."""
        with self._lock:
            for each, values in self._values.items():
                if each.label == "partition":
                    values.pop(partition, None)

    def beat(self) -> None:
        """Say that the worker's loop is alive."""
        self._beat = time.monotonic()

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._beat < _SILENCE_SECONDS

    def collect(self) -> list[Family]:
        """What a `CollectorRegistry` calls for each scrape."""
        with self._lock:
            self._derive()
            return [self._family(each) for each in metric.CATALOGUE]

    def _derive(self) -> None:
        values, totals = self._values, self.totals
        plain: dict[metric.Metric, float] = {
            metric.READY: self.ready and self.alive,
            metric.HEARTBEAT_AGE: time.monotonic() - self._beat,
            metric.SAMPLES: totals.samples,
            metric.DISTANCE: totals.cluster_distances.sum(),
            metric.ANOMALIES: totals.anomalies,
            metric.REPAIRS: totals.repairs,
            metric.PREDICTIONS: totals.scored,
            metric.CORRECT: totals.correct,
            metric.DROPPED_KEYS: totals.dropped_keys,
        }
        for each, value in plain.items():
            values[each][None] = value
        values[metric.REJECTED].update(totals.rejected.items())
        values[metric.SKIPPED].update(totals.skipped.items())
        if clusters := len(totals.cluster_samples):
            values[metric.CLUSTERS][None] = clusters
            groups = list(_cluster_groups(clusters))
            for counter, sums in (
                (metric.CLUSTER_SAMPLES, totals.cluster_samples),
                (metric.CLUSTER_DISTANCE, totals.cluster_distances),
            ):
                values[counter] = {label: float(sums[ids].sum()) for label, ids in groups}

    def _family(self, each: metric.Metric) -> Family:
        family = Family(each.name.removesuffix("_total"), each.help, each.kind)
        job = {"name": self.name}
        if each is metric.LATENCY:
            bounds = map(floatToGoString, (*metric.LATENCY_BUCKETS, np.inf))
            for bound, count in zip(bounds, accumulate(self._latency_counts), strict=True):
                family.add_sample(f"{each.name}_bucket", job | {"le": bound}, count)
            family.add_sample(f"{each.name}_count", job, sum(self._latency_counts))
            family.add_sample(f"{each.name}_sum", job, self._latency_sum)
        for label, value in self._values[each].items():
            labels = job | {each.label: str(label)} if each.label else job
            family.add_sample(each.name, labels, float(value))
        return family


def _cluster_groups(clusters: int) -> Iterator[tuple[str, slice]]:
    """A label for each cluster or, where that would be too many series, for each run of ids."""
    size = -(-clusters // metric.MAX_CLUSTER_SERIES)
    for first in range(0, clusters, size):
        last = min(first + size, clusters) - 1
        yield str(first) if first == last else f"{first}-{last}", slice(first, last + 1)
