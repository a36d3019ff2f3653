"""Every metric, declared once. The endpoint and the table in `docs/monitoring.md` come from here.

Counters belong to a worker and never lose what it committed, so their sum over workers is the job's
total. A gauge with the label `partition` is exported only by the worker that holds the partition.
"""

from dataclasses import dataclass
from typing import Literal

MAX_CLUSTER_SERIES = 64
LATENCY_BUCKETS = (0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600)

Kind = Literal["counter", "gauge", "histogram"]


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    kind: Kind
    label: str | None  # besides `name`, the job, which all of them have
    help: str


CATALOGUE: list[Metric] = []


def _declare(name: str, kind: Kind, label: str | None, help: str) -> Metric:
    CATALOGUE.append(Metric(f"pipeline_{name}", kind, label, help))
    return CATALOGUE[-1]


def _counter(name: str, help: str, label: str | None = None) -> Metric:
    return _declare(f"{name}_total", "counter", label, help)


def _gauge(name: str, help: str, label: str | None = "partition") -> Metric:
    return _declare(name, "gauge", label, help)


# Quality

OBJECTIVE = _gauge(
    "objective_j",
    "J: the sum of distances to the nearest current prototype, over the reference set or the "
    "partition's latest 1,000 samples.",
)
OBJECTIVE_SAMPLES = _gauge("objective_samples", "How many samples J covers.")
SAMPLES = _counter("samples", "Samples whose results were committed.")
DISTANCE = _counter("distance", "The sum of their distances to their prototypes, at arrival.")
CLUSTERS = _gauge("clusters", "Clusters in a model.", None)
CLUSTER_SAMPLES = _counter("cluster_samples", "Samples assigned to a cluster.", "cluster")
CLUSTER_DISTANCE = _counter("cluster_distance", "The sum of those samples' distances.", "cluster")
MOVEMENT = _gauge(
    "prototype_movement", "Mean distance that the prototypes moved between the last two readings."
)
REPAIRS = _counter("repairs", "Times that a cluster id was given to another group of samples.")
ENTROPY = _gauge("belief_entropy", "Mean entropy of recent beliefs: 0 is certain, 1 is uniform.")
STARVED = _gauge("starved_centroids", "Prototypes that have stopped winning samples.")
ANOMALIES = _counter("anomalies", "Samples further than three usual radii from their prototype.")
PREDICTIONS = _counter("predictions", "Labelled samples predicted before their label was learned.")
CORRECT = _counter("correct_predictions", "Those predictions that matched the label.")

# Operation

LAG = _gauge("consumer_lag", "Input messages still to be processed.")
LATENCY = _declare(
    "latency_seconds",
    "histogram",
    None,
    "From the timestamp of a transaction's oldest input message to its commit.",
)
REJECTED = _counter("rejected", "Dead letters committed.", "reason")
SKIPPED = _counter("skipped", "Tombstones, deletions and empty Arrow messages.", "reason")
COMMITS = _counter("commits", "Transactions committed.")
ABORTS = _counter("aborts", "Transactions aborted. Their input is processed again.")
CHECKPOINT_TIME = _gauge("checkpoint_timestamp_seconds", "Unix time of the latest checkpoint.")
CHECKPOINT_SIZE = _gauge("checkpoint_bytes", "Size of the checkpoint that a restore would read.")
CHECKPOINT_WRITTEN = _counter("checkpoint_written_bytes", "Bytes of checkpoints committed.")
RESTORES = _counter("restores", "Partitions restored: at start-up, rebalances and aborts.")
RESTORE_TIME = _gauge("restore_seconds", "How long the partition's latest restore took.")
KEYS = _gauge("keys", "Message keys whose state is held in memory.")
DROPPED_KEYS = _counter("dropped_keys", "Keys whose state --max-keys or --key-ttl dropped.")
MODEL_VERSION = _gauge("model_version", "Number of the shared model that the partition holds.")
SYNC_WRITTEN = _counter("sync_written_bytes", "Bytes written to keep partitions on one model.")
READY = _gauge("ready", "1 while the worker is ready, as /readyz says; else 0.", None)
HEARTBEAT_AGE = _gauge("heartbeat_age_seconds", "Time since the worker's loop last turned.", None)

# Prometheus cannot see the rise of a counter that it did not first see at 0.
ZERO_AT_START: dict[Metric, tuple[str | None, ...]] = {
    **{each: (None,) for each in CATALOGUE if each.kind == "counter" and each.label is None},
    REJECTED: (
        *("bad_label", "malformed", "missing", "no_model", "not_a_number", "out_of_range"),
        *("too_deep", "too_large", "unknown_schema", "wrong_length"),
    ),
    SKIPPED: ("deletion", "tombstone"),
}
