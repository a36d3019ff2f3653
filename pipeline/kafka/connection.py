"""Makes every Kafka client, so that the guarantee and the secrets are guarded in one place."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from pipeline.errors import PipelineError, UsageError
from pipeline.kafka.failures import REMEDIES, denied
from pipeline.kafka.settings import ConnectionSettings

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10

# Users may change these.
_COMMON = {
    "bootstrap.servers": "localhost:9092",
    "client.id": "pipeline",
    "retry.backoff.ms": "10",  # paces back-to-back transactions
    "reconnect.backoff.max.ms": "2000",
    "topic.metadata.refresh.interval.ms": "10000",  # how soon added partitions are noticed
    "socket.nagle.disable": "true",
}
_CONSUMER = {
    "fetch.queue.backoff.ms": "10",
    "fetch.wait.max.ms": "100",
    "fetch.error.backoff.ms": "100",
    # A dead worker's partitions move after this long. Its open transaction ends within the
    # producer's timeout below plus the broker's 10 s sweep.
    "session.timeout.ms": "10000",
    "heartbeat.interval.ms": "500",
}
_PRODUCER = {
    "partitioner": "murmur2_random",  # Java's, so that a key lands where other producers put it
    "transaction.timeout.ms": "7000",
    "message.max.bytes": str(64 * 2**20),  # each topic's own limit is the one that counts
    "queue.buffering.max.messages": "1000000",
}

# The guarantee rests on these.
_NO_NEW_TOPICS = {"allow.auto.create.topics": "false"}
_FIXED_CONSUMER = _NO_NEW_TOPICS | {
    "isolation.level": "read_committed",
    "enable.auto.commit": "false",
    "enable.auto.offset.store": "false",
    "auto.offset.reset": "error",  # any other value passes over lost input in silence
    "enable.partition.eof": "true",
    "group.protocol": "classic",
    "partition.assignment.strategy": "cooperative-sticky",
}
_FIXED_PRODUCER = {"enable.idempotence": "true", "acks": "all", "request.required.acks": "all"}
# An older protocol has no isolation level, and would show aborted results.
_FIXED_DEFAULTS = {"api.version.request": "true"}
_OURS_TO_SET = re.compile(
    r"(group|transactional)\.id|auto\.commit\.enable|blacklist|test\..*"
    # The Python client takes these for itself, and not as text.
    r"|default\.topic\.config|delivery\.report\.only\.error|logger|on_.*|.*_cb"
)

_SECRET = re.compile(r"password|secret|passphrase|token$|jaas|key\.pem|oauthbearer\.config")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # the client cuts a value short at a zero
_BAD_LOGIN = {KafkaError._AUTHENTICATION, KafkaError.SASL_AUTHENTICATION_FAILED}


class Connection:
    def __init__(self, settings: ConnectionSettings) -> None:
        self._given = _read_properties(settings)
        secrets = [value for key, value in self._given.items() if value and _SECRET.search(key)]
        self._secrets = sorted(secrets, key=len, reverse=True)  # one may be part of another
        self._errors: dict[int, str] = {}
        self._names: dict[int, str] = {}  # of what each denial would concern, which it does not say
        # What matters in librdkafka's log also reaches us as an error, to report with a remedy.
        self._logger = logging.Logger("librdkafka")
        self._logger.addHandler(
            _Relay(self.scrub) if "debug" in self._given else logging.NullHandler()
        )
        self.servers = self._given.get("bootstrap.servers", _COMMON["bootstrap.servers"])

    def consumer(self, group: str) -> Consumer:
        self._names[KafkaError.GROUP_AUTHORIZATION_FAILED] = f"the group {group}"
        return self._client(Consumer, _CONSUMER, _FIXED_CONSUMER | {"group.id": group})

    def producer(self, tuning: dict[str, Any], transactional_id: str | None = None) -> Producer:
        fixed = _FIXED_PRODUCER
        if transactional_id:
            denial = KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED
            self._names[denial] = f"the transactional id {transactional_id}"
            # The broker would bring a deleted checkpoint topic back without compaction.
            fixed = fixed | _NO_NEW_TOPICS | {"transactional.id": transactional_id}
        return self._client(Producer, _PRODUCER | tuning, fixed)

    def admin(self) -> AdminClient:
        """A client that has reached the cluster, or an error that says why none could."""
        admin = self._client(AdminClient, {}, _NO_NEW_TOPICS)
        deadline = time.monotonic() + CONNECT_SECONDS
        while True:
            try:
                admin.cluster_id(timeout=0.5)
                return admin
            except KafkaException:
                admin.poll(0)
                is_refused = _BAD_LOGIN & self._errors.keys() or self._is_untrusted
                if is_refused or time.monotonic() > deadline:
                    raise self._unreachable() from None

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn whatever the Kafka client raises into an error that names a remedy."""
        try:
            yield
        except KafkaException as exception:
            error: KafkaError = exception.args[0]
            if name := self._names.get(error.code()):
                raise denied("an operation", name) from None
            remedy = REMEDIES.get(error.code(), "Check that the cluster is healthy, and try again.")
            raise PipelineError(f"Kafka: {self.scrub(error.str())}", remedy) from None

    def scrub(self, text: object) -> str:
        """Text from the Kafka client, with any secret that it repeats taken out."""
        scrubbed = str(text)
        for secret in self._secrets:
            scrubbed = scrubbed.replace(secret, "[hidden]")
        return scrubbed

    def _client[Client](
        self,
        make: Callable[[dict[str, Any]], Client],
        defaults: dict[str, Any],
        fixed: dict[str, str],
    ) -> Client:
        callbacks = {"logger": self._logger, "error_cb": self._note}
        try:
            return make(_COMMON | defaults | self._given | fixed | callbacks)
        except KafkaException as error:
            raise UsageError(
                f"The Kafka client refused its settings: {self.scrub(error.args[0].str())}",
                "Check -X and --kafka-config. They take librdkafka's properties, as kcat does.",
            ) from None

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._errors[error.code()] = self.scrub(error.str())

    @property
    def _is_untrusted(self) -> bool:
        """Other TLS failures may pass, as when the broker is restarting."""
        return "certificate verify failed" in self._errors.get(KafkaError._SSL, "")

    def _unreachable(self) -> PipelineError:
        for code in _BAD_LOGIN & self._errors.keys():
            return PipelineError(
                f"Kafka at {self.servers} refused the credentials: {self._errors[code]}",
                REMEDIES[code],
            )
        if KafkaError._SSL in self._errors:
            return PipelineError(
                f"TLS to Kafka at {self.servers} failed: {self._errors[KafkaError._SSL]}",
                "Give the cluster's CA in ssl.ca.location, and in --bootstrap-servers a host "
                "that its certificate names."
                if self._is_untrusted
                else "Check security.protocol, and ssl.certificate.location if one is required.",
            )
        detail = next(reversed(self._errors.values()), "no answer")
        return PipelineError(
            f"Cannot reach Kafka at {self.servers}: {detail}",
            "Check --bootstrap-servers, and -X security.protocol on a secured cluster. "
            "'pipeline broker' starts Kafka on this machine.",
        )


class _Relay(logging.Handler):
    """Passes librdkafka's log on, without secrets."""

    def __init__(self, scrub: Callable[[object], str]) -> None:
        super().__init__()
        self._scrub = scrub

    def emit(self, record: logging.LogRecord) -> None:
        log.info("%s", self._scrub(record.getMessage()))


def _read_properties(settings: ConnectionSettings) -> dict[str, str]:
    lines: list[tuple[str, str]] = []
    if path := settings.kafka_config:
        try:
            text = path.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
            raise UsageError(f"Cannot read {path}: {cause}.", "Check --kafka-config.") from None
        numbered = enumerate(map(str.strip, text.splitlines()), 1)
        lines += [(f"Line {n} of {path}", line) for n, line in numbered if line and line[0] != "#"]
    lines += [(f"-X number {n}", line) for n, line in enumerate(settings.properties, 1)]
    properties = {}
    for place, line in lines:
        key, equals, value = map(str.strip, line.partition("="))
        # The line itself is not shown, as it may be a password.
        if not equals or not re.fullmatch(r"[\w.]+", key) or _NOT_TEXT.search(value):
            raise UsageError(f"{place} is not a property.", "Write it as key=value, in UTF-8.")
        _refuse_if_fixed(key, value)
        properties["bootstrap.servers" if key == "metadata.broker.list" else key] = value
    if settings.bootstrap_servers:
        properties["bootstrap.servers"] = settings.bootstrap_servers
    return properties


def _refuse_if_fixed(key: str, value: str) -> None:
    name = key.removeprefix("topic.")  # librdkafka takes topic properties either way
    ours = (_FIXED_CONSUMER | _FIXED_PRODUCER | _FIXED_DEFAULTS).get(name)
    given = "all" if value == "-1" else value.lower()
    if _OURS_TO_SET.fullmatch(name) or ours not in (None, given):
        raise UsageError(
            f"The Kafka property {key} cannot be changed: exactly-once results depend on it.",
            "Remove it from -X or --kafka-config.",
        )
