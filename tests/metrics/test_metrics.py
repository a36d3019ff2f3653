import socket
import subprocess
import time
from collections import Counter

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from pipeline.errors import PipelineError
from pipeline.limits import MAX_CLUSTERS
from pipeline.metrics import catalogue as metric
from pipeline.metrics.catalogue import CATALOGUE, MAX_CLUSTER_SERIES
from pipeline.metrics.job import JobMetrics
from pipeline.metrics.server import serve
from pipeline.records import Reading, Tally
from tests.support import free_ports, program
from tests.support.prometheus import get

READING = Reading(objective=96.5, samples=150, movement=0.1, entropy=0.4, starved=1, keys=7)


def series(job, name):
    """The values of a metric, by the value of its one label besides the job's name."""
    return {
        next((v for label, v in sample.labels.items() if label != "name"), None): sample.value
        for family in job.collect()
        for sample in family.samples
        if sample.name == f"pipeline_{name}"
    }


def commit(job, counts, latency=None, **details):
    tally = Tally(np.array(counts, np.int64), np.array(counts) / 2, **details)
    job.committed(tally, latency=latency, checkpoint_bytes=100)


def hold(job, partition):
    job.add(metric.RESTORES)
    job.measured(partition, READING)
    job.set(partition, {metric.RESTORE_TIME: 0.2, metric.LAG: 12, metric.MODEL_VERSION: 3})
    job.set(partition, {metric.CHECKPOINT_TIME: time.time(), metric.CHECKPOINT_SIZE: 4000})


def test_commits_add_up():
    job = JobMetrics("j")
    commit(job, [], rejected=Counter(missing=1))
    commit(job, [4, 0, 2], anomalies=1, scored=3, correct=2, skipped=Counter(tombstone=5))
    commit(job, [1, 1, 0], repairs=4, dropped_keys=6, rejected=Counter(missing=2))
    job.add(metric.ABORTS)
    job.add(metric.SYNC_WRITTEN, 70)
    totals = {
        "samples": 8,
        "distance": 4,
        "commits": 3,
        "aborts": 1,
        "anomalies": 1,
        "predictions": 3,
        "correct_predictions": 2,
        "repairs": 4,
        "dropped_keys": 6,
        "checkpoint_written_bytes": 300,
        "sync_written_bytes": 70,
    }
    assert {name: series(job, f"{name}_total")[None] for name in totals} == totals
    assert series(job, "cluster_samples_total") == {"0": 5, "1": 1, "2": 2}
    assert series(job, "cluster_distance_total") == {"0": 2.5, "1": 0.5, "2": 1}
    assert series(job, "rejected_total")["missing"] == 3
    assert series(job, "skipped_total")["tombstone"] == 5


def test_counters_start_at_zero():
    job = JobMetrics("j")
    for name in ("samples", "distance", "commits", "aborts", "repairs", "rejected", "skipped"):
        assert set(series(job, f"{name}_total").values()) == {0}


def test_latency_is_a_cumulative_histogram():
    job = JobMetrics("j")
    for latency in (-5, 0.1, 0.11, None, 1e6):
        commit(job, [1], latency)
    buckets = series(job, "latency_seconds_bucket")
    assert [buckets[le] for le in ("0.025", "0.1", "0.15", "3600.0", "+Inf")] == [1, 2, 3, 3, 4]
    assert series(job, "latency_seconds_sum")[None] == pytest.approx(1e6 + 0.21)


@pytest.mark.parametrize("clusters", [64, 65, 1000, MAX_CLUSTERS])
def test_many_clusters_share_series_and_lose_no_samples(clusters):
    job = JobMetrics("j")
    commit(job, range(clusters))
    found = series(job, "cluster_samples_total")
    assert MAX_CLUSTER_SERIES / 2 < len(found) <= MAX_CLUSTER_SERIES
    assert sum(found.values()) == sum(range(clusters))
    for label, count in found.items():
        ids = label.split("-")
        assert count == sum(range(int(ids[0]), int(ids[-1]) + 1))


def test_gauges_leave_with_their_partition_and_counters_stay():
    job = JobMetrics("j")
    hold(job, 0)
    hold(job, 1)
    commit(job, [5])
    job.forget(0)
    for each in CATALOGUE:
        if each.label == "partition":
            assert list(series(job, each.name.removeprefix("pipeline_"))) == ["1"], each.name
    assert series(job, "samples_total") == {None: 5}


def test_j_is_exported_only_where_it_was_measured():
    job = JobMetrics("j")
    job.measured(0, READING)
    job.measured(1, READING, objective=False)
    job.measured(2, Reading(0, 0, 0, 0, 0, keys=9))
    assert series(job, "objective_j") == {"0": 96.5}
    assert series(job, "objective_samples") == {"0": 150}
    assert series(job, "keys") == {"0": 7, "1": 7, "2": 9}


def test_two_jobs_on_one_port_pass_promtool():
    jobs = [JobMetrics("iris"), JobMetrics('odd "name"\n\\')]
    for job in jobs:
        hold(job, 0)
        commit(job, [1, 2], 0.2, rejected=Counter(missing=1), skipped=Counter(tombstone=1))
    (port,) = free_ports(1)
    with serve(jobs, "127.0.0.1", port):
        _, page = get(port, "/metrics")
    families = [f for f in text_string_to_metric_families(page) if f.name.startswith("pipeline_")]
    assert len(families) == len(CATALOGUE)
    for family in families:
        assert {sample.labels["name"] for sample in family.samples} == {job.name for job in jobs}
    check = [program("promtool"), "check", "metrics"]
    lint = subprocess.run(check, input=page, capture_output=True, text=True)
    assert lint.returncode == 0, lint.stderr


def test_probes_follow_readiness_and_the_heartbeat(monkeypatch):
    job = JobMetrics("j")
    (port,) = free_ports(1)

    def probes():
        return get(port, "/healthz")[0], get(port, "/readyz")[0]

    with serve([job], "127.0.0.1", port):
        assert probes() == (200, 503)
        job.ready = True
        assert probes() == (200, 200)
        monotonic = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 121)
        assert probes() == (503, 503)
        assert series(job, "ready") == {None: 0}
        job.beat()
        assert probes() == (200, 200)
        assert get(port, "/")[0] == 404
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_a_port_in_use_names_the_remedy():
    (port,) = free_ports(1)
    with (
        serve([JobMetrics("first")], "127.0.0.1", port),
        pytest.raises(PipelineError, match=rf"{port} is in use(.|\n)*--metrics-port 0"),
        serve([JobMetrics("second")], "127.0.0.1", port),
    ):
        pass
