"""Replicas and their merges in memory, with models that arrive late or never."""

import numpy as np
import pytest

from pipeline.records import Batch
from tests.competitive.support import (
    RULES,
    centres_apart,
    centroids,
    cost,
    draw,
    feed,
    ids,
    learned,
    make,
    models,
    offline_cost,
)


class Job:
    def __init__(self, width, partitions, start=(), **settings):
        self.remake = lambda: make(width, start, shared=True, **settings)
        self.replicas = [self.remake() for _ in range(partitions)]
        self.backlogs = [np.empty((0, width))] * partitions
        self.model, self.summaries, self.started, self.events = None, {}, set(), []
        self.rng = np.random.default_rng(0)

    def send(self, partition, samples):
        self.backlogs[partition] = np.vstack([self.backlogs[partition], samples])

    def round(self, batch=2000, lossy=False):
        for partition, replica in enumerate(self.replicas):
            if partition in self.started:
                self.summaries[partition] = replica.summary()
            elif len(held := self.backlogs[partition][:500]):
                self.summaries[partition] = replica.summary(Batch(held))
        _, self.model, events = self.replicas[0].merge(self.model, self.summaries)
        self.events += events
        for partition, replica in enumerate(self.replicas):
            self.work(partition, batch // 4)  # while the model is on its way
            if not (lossy and self.rng.random() < 0.2):
                replica.adopt(self.model)
                self.started.add(partition)
            self.work(partition, batch)

    def work(self, partition, batch):
        if partition in self.started:
            replica, backlog = self.replicas[partition], self.backlogs[partition]
            count = min(batch, replica.allowance)
            feed(replica, backlog[:count])
            self.backlogs[partition] = backlog[count:]

    def drain(self, batch=2000):
        rounds = 0
        while any(map(len, self.backlogs)):
            self.round(batch, lossy=True)
            rounds += 1
        self.round()
        return rounds

    @property
    def described(self):
        replica = self.remake()
        replica.adopt(self.model)
        return models(replica)[0]

    @property
    def centroids(self):
        return np.array(self.described.centroids)

    def agreement(self, probes):
        answers = np.array([feed(replica, probes).clusters for replica in self.replicas])
        return (answers == answers[0]).all(axis=0).mean()


def skewed(seed, gap=8.0, count=36_000, units=1.0, **settings):
    """Twelve partitions that see two of eight groups each. The first starts with one sample."""
    rng = np.random.default_rng(seed)
    centres = centres_apart(rng, 8, 4, gap)
    job, parts = Job(4, 12, clusters=8, **settings), []
    for partition in range(12):
        seen = centres[[partition % 8, (3 * partition + 1) % 8]]
        parts.append(units * draw(rng, seen, int(count / 12 * rng.uniform(0.3, 1.7)))[0])
    job.send(0, parts[0][:1])
    job.round()
    for partition, samples in enumerate(parts):
        job.send(partition, samples)
    return job, rng.permutation(np.vstack(parts))


@pytest.mark.parametrize("gap", [2.0, 8.0, 500.0])
@pytest.mark.parametrize("algorithm", RULES)
def test_skewed_partitions_end_as_offline_k_means_and_agree(algorithm, gap):
    job, samples = skewed(RULES.index(algorithm), gap, algorithm=algorithm)
    job.drain()
    assert cost(samples, job.centroids) < 1.02 * offline_cost(samples, 8)
    assert job.agreement(samples[:500] + 0.01) == 1
    assert models(job.replicas[5]) == [job.described]


def test_scaling_is_shared():
    units = np.array([1e-3, 1, 1e3, 1e6])
    job, samples = skewed(0, units=units, scale="standard")
    job.drain()
    deviations = samples.std(axis=0)
    np.testing.assert_allclose(job.described.extra["gain"], 1 / deviations, 0.02)
    scaled = samples / deviations
    assert cost(scaled, job.centroids / deviations) < 1.02 * offline_cost(scaled, 8)
    assert job.agreement(samples[:500]) == 1


@pytest.mark.parametrize("settings", [{"paper": True}, {"learning_rate": "0.1"}, {"scale": "unit"}])
def test_other_settings(settings):
    job, samples = skewed(0, **settings)
    job.drain()
    assert job.agreement(samples[:500]) == 1
    if "scale" in settings:
        samples /= np.linalg.norm(samples, axis=1, keepdims=True)
    assert cost(samples, job.centroids) < 1.1 * offline_cost(samples, 8)


def test_outliers_on_one_partition_take_no_cluster():
    job, samples = skewed(0)
    job.backlogs[3][::100] = np.random.default_rng(0).normal(0, 1e9, job.backlogs[3][::100].shape)
    job.drain()
    assert cost(samples, job.centroids) < 1.02 * offline_cost(samples, 8)


def test_a_backlog_is_soon_let_go_and_does_not_drown_the_others():
    job, samples = skewed(0, gap=30)
    job.send(0, np.tile(job.backlogs[0], (300, 1)))
    assert job.drain(batch=10**7) <= 7
    assert cost(samples, job.centroids) < 1.02 * offline_cost(samples, 8)


def test_a_replica_waits_when_the_model_is_wrong_for_it():
    job, samples = skewed(0, count=300_000)
    job.drain(batch=10**6)
    replica = job.replicas[0]
    feed(replica, samples[:2000])
    assert replica.allowance > 10**9
    feed(replica, samples[:2000] + 50)
    assert replica.allowance == 0
    job.round()
    assert replica.allowance > 0


@pytest.mark.parametrize("settings", [{}, {"half_life": 1000}])
def test_an_idle_partition_does_not_pin_a_group_that_is_gone(settings):
    rng = np.random.default_rng(0)
    centres = centres_apart(rng, 5, 3, gap=12)
    job = Job(3, 3, clusters=4, **settings)

    def run(groups_by_partition, rounds):
        for _ in range(rounds):
            for partition, groups in groups_by_partition.items():
                job.send(partition, draw(rng, centres[groups], 300)[0])
            job.round()

    run({0: [0, 1], 1: [1, 2], 2: [3]}, 15)
    first_ids, job.events = ids(job.replicas[0], centres[:4]), []
    run({0: [0, 1], 1: [2, 4]}, 15)
    assert ids(job.replicas[2], centres[[0, 1, 2, 4]]).tolist() == first_ids.tolist()
    assert [event.cluster for event in job.events] == [first_ids[3]]


@pytest.mark.parametrize(("clusters", "late"), [(8, [6, 7]), (7, [7])])
def test_a_late_backlog_with_a_new_group_is_placed_though_nothing_follows(clusters, late):
    rng = np.random.default_rng(0)
    centres = centres_apart(rng, 8, 3, gap=12)
    job = Job(3, 2, clusters=clusters)
    for _ in range(20):
        job.send(0, draw(rng, centres[:7], 500)[0])
        job.round()
    job.send(1, draw(rng, centres[late], 500)[0] + 40 * (clusters == 7))
    job.drain()
    assert cost(centres[7:] + 40 * (clusters == 7), job.centroids) < 1


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize("scale", ["none", "standard"])
def test_a_saved_model_keeps_its_ids(scale, freeze):
    _, samples = skewed(0)
    first, _ = learned(samples, clusters=8, scale=scale)
    job, _ = skewed(0, start=models(first), scale=scale, freeze=freeze)
    job.drain()
    assert not job.events
    np.testing.assert_allclose(job.centroids, centroids(first), atol=1e-9 if freeze else 0.2)


def test_a_topic_that_gains_partitions_keeps_its_ids():
    job, samples = skewed(0)
    first, _ = learned(samples, clusters=8)
    job.model, job.summaries, job.started = None, {}, set()
    job.replicas = [job.remake() for _ in job.replicas]
    job.replicas[0].load(first.snapshot())
    job.drain()
    np.testing.assert_allclose(job.centroids, centroids(first), atol=0.2)
    assert job.described.generations == models(first)[0].generations


def test_replicas_continue_exactly_from_their_state():
    jobs = [skewed(0, algorithm="prcl", scale="standard")[0] for _ in range(2)]
    for _ in range(4):
        for job in jobs:
            job.round(lossy=True)
        for partition, replica in enumerate(jobs[1].replicas):
            jobs[1].replicas[partition] = jobs[1].remake()
            jobs[1].replicas[partition].load(replica.snapshot())
    assert jobs[0].model == jobs[1].model
    for straight, restored in zip(jobs[0].replicas, jobs[1].replicas, strict=True):
        assert straight.snapshot() == restored.snapshot()
