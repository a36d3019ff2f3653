import json

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.support import wait_until
from tests.support.forked import run_forked
from tests.worker.helpers import QUICK_FAILOVER, Job, blobs

MODEL = ["--clusters", 3, "--scope", "key"]


def readings(devices, count, seed):
    samples = blobs([[0] * 4, [10] * 4, [20] * 4], count, seed).tolist()
    return [{"device": f"d{n % devices}", "features": s} for n, s in enumerate(samples)]


def send(job, records, **options):
    job.send(records, keys=[record["device"] for record in records], **options)


def live_bytes(job):
    latest = {record.key(): record.value() for record in job.read("checkpoints")}
    return sum(len(value or b"") for value in latest.values())


def test_large_state_is_restored_after_real_compaction(cluster, tmp_path):
    job, sent = Job(cluster, *MODEL), []
    for seed in range(3):
        sent += readings(3000, 60_000, seed)
        send(job, sent[-60_000:])
        job.catch_up()
        if seed == 0:
            quick = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0.01"}
            entries = [
                ConfigEntry(k, v, incremental_operation=AlterConfigOpType.SET)
                for k, v in quick.items()
            ]
            topic = ConfigResource("topic", f"{job.topic}.checkpoints", incremental_configs=entries)
            cluster.admin.incremental_alter_configs([topic])[topic].result()
    wait_until(lambda: job.read("checkpoints")[0].offset() > 0, "compaction")
    assert live_bytes(job) > 2**20  # more than one record can hold

    sent += readings(3000, 50, seed=9)
    send(job, sent[-50:])
    job.catch_up()

    file = tmp_path / "input.jsonl"
    file.write_text("".join(json.dumps(record) + "\n" for record in sent))
    fitted = run_forked("fit", file, "--key", "device", *MODEL).stdout
    assert [result.value().decode() for result in job.read()] == fitted.splitlines()


def test_idle_keys_leave_memory_and_the_checkpoint_topic(cluster):
    job = Job(cluster, *MODEL, "--key-ttl", 60, config={"retention.ms": "-1"})
    send(job, readings(1000, 30_000, seed=0), timestamp=1_700_000_000_000)
    job.catch_up()
    full = live_bytes(job)
    for seconds in (50, 100):
        send(job, readings(10, 200, seed=1), timestamp=1_700_000_000_000 + seconds * 1000)

    assert "990 keys dropped" in job.catch_up().stderr

    assert {model["key"] for model in job.export()["models"]} == {f"d{n}" for n in range(10)}
    assert live_bytes(job) < full / 20


def test_a_clean_stop_leaves_no_log_and_a_crash_does(cluster, background):
    job = Job(cluster, *MODEL, *QUICK_FAILOVER)
    send(job, readings(3000, 9000, seed=0))
    job.catch_up()

    def has_log():
        latest = {record.key(): record.value() for record in job.read("checkpoints")}
        return any(key.startswith(b"log/") and value for key, value in latest.items())

    for count, crashes in [(9010, True), (9020, False)]:
        assert has_log() != crashes
        send(job, readings(10, 10, seed=1))
        worker = background(*job.worker())
        job.wait_for_results(count)
        worker.kill() if crashes else worker.stop()
        assert has_log() == crashes


@pytest.mark.parametrize("format", ["json", "arrow"])
def test_a_frozen_job_sends_a_key_with_no_model_to_the_dead_letters(cluster, tmp_path, format):
    saved, file = tmp_path / "model.json", tmp_path / "input.jsonl"
    file.write_text("\n".join(map(json.dumps, readings(1, 60, seed=0))))
    run_forked("fit", file, "--key", "device", *MODEL, "--save-model", saved)
    file.write_text("\n".join(map(json.dumps, readings(2, 20, seed=1))))
    frozen = ("--from-model", saved, "--freeze")
    job = Job(cluster, *frozen, "--format", format)
    job.produce(file, "--key", "device", "--format", format)

    job.catch_up()

    assert {result.key() for result in job.read()} == {b"d0"}
    letters = job.read("dead-letters")
    assert {(m.key(), dict(m.headers())["pipeline.reason"]) for m in letters} == {
        (b"d1", b"no_model")
    }
    assert [m.value() for m in letters] == [
        m.value() for m in cluster.read(job.topic) if m.key() == b"d1"
    ]
    fitted = run_forked("fit", file, "--key", "device", *frozen)
    assert len(fitted.stdout.splitlines()) == 10
    assert "Rejected: 10" in fitted.stderr and "line 2: the job is frozen" in fitted.stderr
