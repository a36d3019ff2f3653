"""Apache Kafka on loopback without Docker: one JVM a node, in KRaft mode."""

import base64
import fcntl
import json
import re
import subprocess
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Self

from pipeline.errors import PipelineError
from pipeline.local.jars import find_java, kafka_jars
from pipeline.local.ports import HOST, free_ports, is_free

_START_SECONDS = 180
_STOP_SECONDS = 10
_STARTED = "Kafka Server started"
_JVM_OPTIONS = (
    "-Xmx768m",
    # The quick compiler and the simple collector start sooner and leave the cores to the workers.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)


def small_cluster_properties(nodes: int) -> dict[str, object]:
    """What a cluster of a few nodes changes in Kafka's defaults. Failure timeouts stay stock."""
    replicas = min(nodes, 3)
    in_sync = replicas // 2 + 1
    return {
        "default.replication.factor": replicas,
        "min.insync.replicas": in_sync,
        "offsets.topic.replication.factor": replicas,
        "offsets.topic.num.partitions": nodes,
        "transaction.state.log.replication.factor": replicas,
        "transaction.state.log.min.isr": in_sync,
        "transaction.state.log.num.partitions": nodes,
        "group.initial.rebalance.delay.ms": 0,
    }


class Node:
    """One Kafka process, both broker and controller."""

    def __init__(self, folder: Path, port: int, java: Sequence[str]) -> None:
        self.port = port
        self.config = folder / "server.properties"
        self.data = folder / "data"
        self.log = folder / "kafka.log"
        self._java = java
        self._jvm: subprocess.Popen[bytes] | None = None
        self._guard: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Start the node, after `kill` for example, and wait until it serves."""
        self.serve()
        self.wait_until_started()

    def kill(self) -> None:
        """End the node as a crash would."""
        for process in (self._guard, self._jvm):
            if process is not None:
                process.kill()
                process.communicate()
        self._jvm = self._guard = None

    def format(self, cluster_id: str, arguments: Sequence[str]) -> None:
        options = [f"--cluster-id={cluster_id}", f"--config={self.config}", *arguments]
        self._launch("kafka.tools.StorageTool", "format", *options)

    def wait_until_formatted(self) -> None:
        if self._jvm is not None and self._jvm.wait():
            self._fail("could not prepare its data folder")
        self.kill()

    def serve(self) -> None:
        self._launch("kafka.Kafka", str(self.config))

    def wait_until_started(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while _STARTED not in self._read_log():
            self.check()
            if time.monotonic() > deadline:
                self._fail(f"did not start within {_START_SECONDS} s")
            time.sleep(0.05)

    def check(self) -> None:
        """Raise if the node has ended without being told to."""
        if self._jvm is not None and self._jvm.poll() is not None:
            self._fail(f"ended with status {self._jvm.returncode}")

    def ask_to_stop(self) -> None:
        if self._jvm is not None:
            self._jvm.terminate()

    def wait_until_stopped(self, deadline: float) -> None:
        if self._jvm is not None:
            with suppress(subprocess.TimeoutExpired):
                self._jvm.wait(max(0, deadline - time.monotonic()))

    def _launch(self, *arguments: str) -> None:
        with self.log.open("wb") as log:
            self._jvm = subprocess.Popen(
                [*self._java, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches us alone, and we stop the nodes
            )
        # The guard's input closes however this process ends, even by kill -9.
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -9 {self._jvm.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _read_log(self) -> str:
        return self.log.read_text(errors="replace")

    def _fail(self, what: str) -> NoReturn:
        exceptions = re.findall(r"\w+(?:Exception|Error): .*", self._read_log())
        reason = f": {exceptions[-1]}" if exceptions else "."
        raise PipelineError(f"Kafka on port {self.port} {what}{reason}", f"Its log is {self.log}.")


@dataclass
class LocalKafka:
    """A cluster with a node on each of `ports`, running for the length of a `with` block.

    `properties` are added to each node's configuration, and `format_arguments` to
    `kafka-storage format` when the data folder is new. `protocol` secures the listener named
    CLIENT; the nodes talk to each other in plain text, as User:ANONYMOUS. `advertised_ports` send
    clients elsewhere, such as through a proxy.
    """

    data_dir: Path
    ports: Sequence[int]
    properties: Mapping[str, object] = frozendict()
    format_arguments: Sequence[str] = ()
    protocol: str = "PLAINTEXT"
    advertised_ports: Sequence[int] = ()

    def __post_init__(self) -> None:
        self.data_dir = self.data_dir.resolve()
        self.advertised_ports = self.advertised_ports or self.ports
        self.nodes: list[Node] = []  # node i has the broker id i + 1
        self._cleanup = ExitStack()

    @property
    def bootstrap_servers(self) -> str:
        return ",".join(f"{HOST}:{port}" for port in self.advertised_ports)

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._check_ports()
            java = [find_java(), *_JVM_OPTIONS, "-cp", str(kafka_jars() / "*")]
            self._claim_data_dir(cleanup)
            self.nodes = [
                Node(self.data_dir / f"node-{number}", port, java)
                for number, port in enumerate(self.ports, 1)
            ]
            cleanup.callback(self._stop)
            self._configure()
            self._format(node for node in self.nodes if not node.data.exists())
            # No node finishes starting before most of them run.
            for node in self.nodes:
                node.serve()
            for node in self.nodes:
                node.wait_until_started()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _check_ports(self) -> None:
        for port in self.ports:
            if not is_free(port):
                raise PipelineError(
                    f"Port {port} is in use, or not open to this user.",
                    "Stop what listens there, or choose another with --port.",
                )

    def _claim_data_dir(self, cleanup: ExitStack) -> None:
        remedy = "Choose another folder with --data-dir."
        try:
            self.data_dir.mkdir(parents=True, exist_ok=True)
            lock = cleanup.enter_context((self.data_dir / "lock").open("a"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PipelineError(f"Another broker is using {self.data_dir}.", remedy) from None
        except OSError as error:
            raise PipelineError(f"Cannot use {self.data_dir}: {error.strerror}.", remedy) from None
        if "," in str(self.data_dir):
            raise PipelineError(f"Kafka reads the comma in {self.data_dir} as a list.", remedy)
        nodes = len(list(self.data_dir.glob("node-*/data")))
        if nodes not in (0, len(self.ports)):
            raise PipelineError(
                f"{self.data_dir} holds a cluster of {nodes} node(s), not {len(self.ports)}.",
                f"Pass --nodes {nodes}, or choose another folder with --data-dir.",
            )

    def _configure(self) -> None:
        count = len(self.nodes)
        spare = free_ports(2 * count, besides=[*self.ports, *self.advertised_ports])
        internal_ports, controller_ports = spare[:count], spare[count:]
        voters = ",".join(f"{i}@{HOST}:{port}" for i, port in enumerate(controller_ports, 1))
        for i, node in enumerate(self.nodes):
            internal = f"INTERNAL://{HOST}:{internal_ports[i]}"
            controller = f"CONTROLLER://{HOST}:{controller_ports[i]}"
            properties = {
                "process.roles": "broker,controller",
                "node.id": i + 1,
                "log.dirs": node.data,
                "listeners": f"CLIENT://{HOST}:{node.port},{internal},{controller}",
                "advertised.listeners": f"CLIENT://{HOST}:{self.advertised_ports[i]},{internal}",
                "listener.security.protocol.map": (
                    f"CLIENT:{self.protocol},INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT"
                ),
                "inter.broker.listener.name": "INTERNAL",
                "controller.listener.names": "CONTROLLER",
                "controller.quorum.voters": voters,
                **small_cluster_properties(count),
                **self.properties,
            }
            node.config.parent.mkdir(exist_ok=True)
            node.config.write_text("".join(_property(*pair) for pair in properties.items()))

    def _format(self, nodes: Iterable[Node]) -> None:
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        for node in nodes:
            node.format(cluster_id, self.format_arguments)
        for node in self.nodes:
            node.wait_until_formatted()

    def _stop(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        try:
            for node in self.nodes:
                node.ask_to_stop()
            # The last node of several may wait for a quorum that has left. Its data is safe.
            for node in self.nodes:
                node.wait_until_stopped(deadline)
        finally:
            for node in self.nodes:
                node.kill()


def _property(name: str, value: object) -> str:
    """A line of a Java properties file, which escapes text as JSON does."""
    return f"{name}={json.dumps(str(value))[1:-1]}\n"
