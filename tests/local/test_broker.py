import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline.errors import PipelineError
from pipeline.local import jars
from pipeline.local.broker import LocalKafka
from pipeline.local.ports import is_free
from tests.support import Cluster, free_ports, local_kafka, program, run_pipeline, wait_until


@pytest.fixture
def fake_program(tmp_path, monkeypatch):
    """Empties the PATH and the cache, and puts shell scripts on that PATH."""
    shell = f"#!/bin/sh\nPATH={shutil.which('mkdir').rpartition('/')[0]}:/bin\n"
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("JAVA_HOME", raising=False)

    def install(name, script):
        (tmp_path / name).write_text(shell + script)
        (tmp_path / name).chmod(0o755)

    return install


def test_the_shared_broker_returns_what_was_sent(cluster):
    topic = cluster.create_topic(2)
    cluster.send(topic, [{"n": 1}, [2]], partition=1)
    cluster.send(topic, [b"0"], partition=0)
    assert cluster.read_json(topic) == [0, {"n": 1}, [2]]


def test_the_command_keeps_its_data_and_never_leaves_its_jvm(tmp_path, background):
    program("mvn")
    port, other_port = free_ports(2)
    folder = tmp_path / "née \\ data"
    command = ("broker", "--port", port, "--data-dir", folder)

    first = background(*command)
    first.wait_for("Kafka is ready")
    cluster = Cluster(f"127.0.0.1:{port}")
    topic = cluster.create_topic()
    cluster.send(topic, [1, 2])
    intruder = run_pipeline("broker", "--port", other_port, "--data-dir", folder, status=1)
    assert "Another broker is using" in intruder.stderr
    first.kill()
    wait_until(lambda: is_free(port), "the JVM to end with its launcher", timeout=10)

    resized = run_pipeline(*command, "--nodes", 3, status=1)
    assert "Pass --nodes 1" in resized.stderr

    second = background(*command)
    second.wait_for("Kafka is ready")
    assert Cluster(f"127.0.0.1:{port}").read_json(topic) == [1, 2]
    second.send_signal(signal.SIGINT)
    assert second.wait() == 0
    assert is_free(port)


def test_three_nodes_survive_the_loss_of_one(tmp_path):
    quick_failover = {"broker.session.timeout.ms": 3000, "broker.heartbeat.interval.ms": 500}
    with local_kafka(tmp_path, nodes=3, properties=quick_failover) as kafka:
        cluster = Cluster(kafka.bootstrap_servers)
        topic = cluster.create_topic()
        cluster.send(topic, [1])
        partition = cluster.admin.list_topics(timeout=30).topics[topic].partitions[0]
        assert sorted(partition.replicas) == [1, 2, 3]
        leader = kafka.nodes[partition.leader - 1]
        leader.kill()
        cluster.send(topic, [2])
        leader.start()
        assert cluster.read_json(topic) == [1, 2]


def test_a_broker_that_cannot_start_says_why(tmp_path):
    with (
        pytest.raises(PipelineError, match=r"Invalid value many for configuration num\.partitions"),
        local_kafka(tmp_path, properties={"num.partitions": "many"}),
    ):
        pass


def test_a_busy_port_is_refused(tmp_path):
    (port,) = free_ports(1)
    with (
        socket.create_server(("127.0.0.1", port)),
        pytest.raises(PipelineError, match=f"Port {port} is in use"),
        LocalKafka(tmp_path, [port]),
    ):
        pass


def test_missing_or_old_programs_are_named(fake_program):
    with pytest.raises(PipelineError, match="Install Java 25"):
        jars.find_java()
    fake_program("java", """echo 'openjdk version "21.0.2" 2024-01-16' >&2""")
    with pytest.raises(PipelineError, match=r"21\.0\.2.*\nInstall Java 25"):
        jars.find_java()
    with pytest.raises(PipelineError, match="Install Maven"):
        jars.kafka_jars()
    fake_program("mvn", "echo Apache Maven 3.9.16")
    with pytest.raises(PipelineError, match=r"Maven 3\.9\.\nInstall Maven 3\.10"):
        jars.kafka_jars()


def test_a_failed_fetch_leaves_nothing_and_racing_starts_fetch_once(fake_program, tmp_path):
    begin = '[ "$2" = --version ] && exit; mkdir -p target/dependency; : > target/dependency/a.jar'
    fake_program("mvn", f"{begin}; echo '[ERROR] no network'; exit 1")
    with pytest.raises(PipelineError, match="no network"):
        jars.kafka_jars()

    runs = tmp_path / "runs"
    fake_program("mvn", f"{begin}; echo run >> {runs}; sleep 0.3; : > target/dependency/b.jar")
    with ThreadPoolExecutor(4) as pool:
        seen = pool.map(lambda _: sorted(j.name for j in jars.kafka_jars().iterdir()), range(4))
        assert list(seen) == [["a.jar", "b.jar"]] * 4
    assert runs.read_text() == "run\n"
