"""Stored state that cannot be trusted is never built on, and never overwritten."""

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.refusals.jobs import HALF
from tests.support import wait_until
from tests.support.forked import assert_refused

DAMAGE = {
    "a flipped bit": (lambda value: value[:-1] + bytes([value[-1] ^ 1]), "damaged", "mirror"),
    "cut short": (lambda value: value[:-1], "damaged", "mirror"),
    "other bytes": (lambda value: b"hello", "damaged", "mirror"),
    "deleted": (lambda value: None, "damaged", "mirror"),
    "a newer format": (lambda value: value[:2] + b"\0\3" + value[4:], "format 3", "Upgrade"),
}


def latest_records(cluster, topic):
    records = {message.key(): message.value() for message in cluster.read(topic)}
    return {key: value for key, value in records.items() if value is not None}


def restore(job, topic, mirror):
    job.delete(topic)
    job.cluster.create_topic(name=topic, config={"cleanup.policy": "compact"})
    job.cluster.send(topic, mirror.values(), keys=list(mirror))


def set_cleanup_policy(cluster, topic, policy):
    entry = ConfigEntry("cleanup.policy", policy, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    cluster.admin.incremental_alter_configs([resource])[resource].result(30)

    def described():
        return cluster.admin.describe_configs([resource])[resource].result(30)

    wait_until(lambda: described()["cleanup.policy"].value == policy)


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_any_record_of_a_checkpoint(job, cluster, undisturbed, damage):
    spoil, *phrases = DAMAGE[damage]
    records = latest_records(cluster, job.checkpoints)
    assert len(records) >= 2
    for key, value in records.items():
        cluster.send(job.checkpoints, [spoil(value)], keys=[key])
        job.refuses(*phrases)
        with job.command("model", "export") as export:
            assert_refused(export, *phrases)
        restore(job, job.checkpoints, records)
    job.catch_up()
    assert job.results() == undisturbed


@pytest.mark.parametrize("policy", ["delete", "compact,delete"])
def test_a_checkpoint_topic_that_is_not_compacted(new_job, cluster, undisturbed, policy):
    cluster.create_topic(name=new_job.checkpoints, config={"cleanup.policy": policy})
    new_job.refuses(new_job.checkpoints, f"cleanup.policy={policy}", "cleanup.policy=compact")
    set_cleanup_policy(cluster, new_job.checkpoints, "compact")
    new_job.catch_up()
    assert new_job.results() == undisturbed[:HALF]


def test_a_deleted_checkpoint_topic(job, cluster, undisturbed):
    mirror = latest_records(cluster, job.checkpoints)
    job.delete(job.checkpoints)
    job.refuses("has no checkpoint", "--checkpoints-topic", "model reset")
    restore(job, job.checkpoints, mirror)
    job.catch_up()
    assert job.results() == undisturbed


def test_a_checkpoint_topic_deleted_under_a_running_worker(new_job, undisturbed):
    with new_job.worker() as worker:
        new_job.wait_for_results(HALF)
        new_job.delete(new_job.checkpoints)
        new_job.send()
        assert_refused(worker, "has no checkpoint", "model reset")
    assert new_job.results() == undisturbed[:HALF]


def test_a_deleted_sync_topic(job, cluster, undisturbed):
    sync = f"{job.name}.sync"
    mirror = latest_records(cluster, sync)
    job.delete(sync)
    job.refuses("sync topic has been deleted", "model reset")
    restore(job, sync, mirror)
    job.catch_up()
    assert job.results() == undisturbed


def test_moved_group_offsets_are_refused_and_expired_ones_are_not(job, cluster, undisturbed):
    for offset in (0, HALF + 10):
        moved = ConsumerGroupTopicPartitions(job.group, [TopicPartition(job.input, 0, offset)])
        cluster.admin.alter_consumer_group_offsets([moved])[job.group].result(30)
        job.refuses(f"checkpoint at offset {HALF}", f"is at {offset}:", "delete the consumer group")
    cluster.admin.delete_consumer_groups([job.group])[job.group].result(30)
    assert "WARNING" not in job.catch_up().stderr
    assert job.results() == undisturbed
