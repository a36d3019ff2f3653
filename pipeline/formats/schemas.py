"""Reads each Avro or Protobuf message with the schema that it was written with."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import unquote

from confluent_kafka.schema_registry import RegisteredSchema, Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.error import SchemaRegistryError

from pipeline.errors import RegistryUnavailable
from pipeline.formats.documents import FRAME_BYTES, Unusable, check_depth, check_size, too_deep
from pipeline.formats.protobuf import ProtobufReader
from pipeline.limits import MAX_NESTING

_SCHEMA_NOT_FOUND = 40403
_TIMEOUT = 5.0


class _Client(SchemaRegistryClient):
    """Tells a fault of the registry from a fault of the message, and keeps the password quiet."""

    def __init__(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        credentials, _, host = rest.rpartition("@")
        self._address = f"{scheme}://{host}"
        # The worker retries, and stays in its group meanwhile; the client would only block.
        config = {"url": self._address, "timeout": _TIMEOUT, "max.retries": 0}
        if credentials:
            user, _, password = credentials.partition(":")
            config["basic.auth.user.info"] = f"{unquote(user)}:{unquote(password)}"
        with self._asking():
            super().__init__(config)
        # The deserialiser asks for every message, and the client's own cache is slow to answer.
        self.get_schema = cache(self.get_schema)  # type: ignore[method-assign]

    def get_schema(self, schema_id: int, *args: Any, **kwargs: Any) -> Schema:
        with self._asking(schema_id):
            schema = super().get_schema(schema_id, *args, **kwargs)
            if not schema.schema_str:
                self.clear_caches()  # type: ignore[no-untyped-call]
                raise ValueError("the answer holds no schema")
            return schema

    def get_version(self, *args: Any, **kwargs: Any) -> RegisteredSchema:
        with self._asking():
            return super().get_version(*args, **kwargs)

    @contextmanager
    def _asking(self, schema_id: int | None = None) -> Iterator[None]:
        try:
            yield
        except SchemaRegistryError as error:
            if schema_id is not None and error.error_code == _SCHEMA_NOT_FOUND:
                raise Unusable(
                    "unknown_schema", f"the registry has no schema {schema_id}"
                ) from None
            # Its own words are left out: a proxy's error page may repeat the request's headers.
            raise self._unavailable(f"it answered HTTP {error.http_status_code}") from None
        except Exception as error:  # the client lets through whatever its HTTP library raises
            raise self._unavailable(f"{type(error).__name__}: {error}") from None

    def _unavailable(self, why: str) -> RegistryUnavailable:
        return RegistryUnavailable(
            f"Schema Registry at {self._address} gave no schema: {why}.",
            "Check that it is running, and the address, user and password in --schema-registry.",
        )


class SchemaParser:
    def __init__(self, format: str, url: str) -> None:
        self._format = format
        self._client = _Client(url)
        self._readers: dict[bytes, Callable[[bytes], Any]] = {}

    def parse(self, value: bytes) -> Any:
        """Raises Unusable or RegistryUnavailable."""
        check_size(len(value))
        if len(value) <= FRAME_BYTES or value[0] != 0:
            hint = "; it looks like JSON" if value[:1] in (b"{", b"[") else ""
            raise Unusable("malformed", f"the message lacks Schema Registry's framing{hint}")
        frame = value[:FRAME_BYTES]
        try:
            if frame not in self._readers:
                self._readers[frame] = self._reader(int.from_bytes(frame))
            document = self._readers[frame](value)
        except Unusable, RegistryUnavailable:
            raise
        except RecursionError:
            raise too_deep() from None
        except Exception as error:  # on damaged bytes, the decoders raise almost anything
            why = f"{type(error).__name__} {str(error)[:200]!a}"
            raise Unusable("malformed", f"not valid {self._format.title()}: {why}") from None
        if len(value) > MAX_NESTING:
            check_depth(document)
        return document

    def _reader(self, schema_id: int) -> Callable[[bytes], Any]:
        form = "serialized" if self._format == "protobuf" else None
        schema = self._client.get_schema(schema_id, None, form)
        kind = (schema.schema_type or "avro").lower()
        if kind != self._format:
            raise Unusable("malformed", f"schema {schema_id} needs --format {kind}")
        if kind == "protobuf":
            return ProtobufReader(self._client, schema).read
        read: Callable[[bytes], Any] = AvroDeserializer(self._client)
        return read
