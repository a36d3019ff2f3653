"""How to reach Kafka."""

from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import UsageError
from pipeline.options import option


@dataclass(frozen=True, kw_only=True)
class ConnectionSettings:
    bootstrap_servers: str | None = option(
        None, "Where Kafka is.  [default: localhost:9092]", metavar="HOST:PORT"
    )
    kafka_config: Path | None = option(
        None, "A file of librdkafka properties, one key=value a line.", metavar="FILE"
    )
    properties: tuple[str, ...] = option(
        (), "A librdkafka property. May be repeated.", metavar="KEY=VALUE", flag="-X"
    )

    def __post_init__(self) -> None:
        # Most likely an unset shell variable: falling back to localhost would hide that.
        if self.bootstrap_servers is not None and not self.bootstrap_servers.strip():
            raise UsageError("--bootstrap-servers is empty.", "Give HOST:PORT.")

    def __repr__(self) -> str:
        return f"ConnectionSettings({self.bootstrap_servers!r})"  # the properties hold secrets
