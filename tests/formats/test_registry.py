"""Avro and Protobuf, with a small Schema Registry served on loopback."""

import base64
import io
import json
import logging
import threading
import traceback
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import numpy as np
import pytest
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    wrappers_pb2,
)

from pipeline.errors import RegistryUnavailable
from pipeline.formats.readers import registry_parser
from pipeline.formats.settings import FormatSettings
from tests.formats.helpers import codec_for, fates

FEATURES = ("temp", "load")
PASSWORD = "s3cr@t"


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        path, server = self.path.partition("?")[0], self.server
        server.requests += 1
        credentials = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] != f"Basic {credentials}":
            status, body = 401, {"error_code": 40101, "message": "Unauthorized"}
        elif server.failure:
            status, body = server.failure
        elif path in server.schemas:
            status, body = 200, server.schemas[path]
        else:
            status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body.encode() if isinstance(body, str) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    registry_parser.cache_clear()
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        server.schemas, server.failure, server.requests = {}, None, 0
        server.url = f"http://me:s3cr%40t@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def register(registry, schema):
    """The framing of messages with this schema."""
    number = len(registry.schemas) + 1
    registry.schemas[f"/schemas/ids/{number}"] = schema
    return b"\0" + number.to_bytes(4)


def avro_writer(registry, **types):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    schema = {"type": "record", "name": "Reading", "fields": fields}
    frame = register(registry, {"schema": json.dumps(schema)})

    def write(**record):
        fastavro.schemaless_writer(buffer := io.BytesIO(), schema, record)
        return frame + buffer.getvalue()

    return write


def protobuf_writer(registry, fields):
    """Writes the second type of a file that imports a registered file and a stock one."""
    place = text_format.Parse(
        """name: "place.proto" package: "site" syntax: "proto3"
        message_type { name: "Place" field { name: "height" number: 1 type: TYPE_INT64 } }""",
        descriptor_pb2.FileDescriptorProto(),
    )
    file = text_format.Parse(
        f"""name: "reading.proto" package: "site" syntax: "proto3"
        dependency: ["place.proto", "google/protobuf/wrappers.proto"]
        message_type {{ name: "Other" }} message_type {{ name: "Reading" {fields} }}""",
        descriptor_pb2.FileDescriptorProto(),
    )

    def entry(file):
        serialized = base64.b64encode(file.SerializeToString()).decode()
        return {"schemaType": "PROTOBUF", "schema": serialized}

    identity = {"subject": "place", "version": 1}
    registry.schemas["/subjects/place/versions/1"] = entry(place) | identity | {"id": 99}
    frame = register(registry, entry(file) | {"references": [identity | {"name": "place.proto"}]})
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(wrappers_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(place)
    pool.Add(file)
    reading = message_factory.GetMessageClass(pool.FindMessageTypeByName("site.Reading"))
    return lambda **record: frame + b"\x02\x02" + reading(**record).SerializeToString()


PROTOBUF_FIELDS = """field { name: "temp" number: 1 type: TYPE_DOUBLE }
    field { name: "load" number: 2 type: TYPE_DOUBLE label: LABEL_REPEATED }
    field { name: "device_id" number: 3 type: TYPE_STRING }"""


@pytest.fixture(params=["avro", "protobuf"])
def job(request, registry):
    """A way to write messages, and the options that read them."""
    if request.param == "avro":
        doubles = {"type": "array", "items": "double"}
        write = avro_writer(registry, temp="double", load=doubles, device_id="string")
    else:
        write = protobuf_writer(registry, PROTOBUF_FIELDS)
    return write, {"format": request.param, "schema_registry": registry.url}


def test_the_same_samples_as_json(job, registry):
    write, options = job
    numbers = [*np.random.default_rng(0).normal(size=50).tolist(), 0.0, float("nan"), 1e200]
    records = [{"temp": x, "load": [x / 3, 0.0], "device_id": "007"} for x in numbers]
    common = {"features": FEATURES, "keep": ("*",), "label": "device_id"}
    values = [write(**record) for record in records] + [None]
    texts = [json.dumps(record).encode() for record in records] + [None]
    binary = codec_for(values[0], **common, **options).decode(values)
    assert fates(binary, 54) == fates(codec_for(texts[0], **common).decode(texts), 54)
    assert len(binary.samples) == 51 and registry.requests <= 2


def test_bad_messages_are_rejected_between_good_ones(job, registry):
    write, options = job
    good = write(temp=1.0, load=[2.0], device_id="a" * 20)
    codec = codec_for(good, features=FEATURES, **options)
    other_kind = register(registry, {"schemaType": "JSON", "schema": "{}"}) + b"{}"
    decoded = codec.decode([good, good[:-9], b"{}", b"", b"\0\0\0\1\0xx", other_kind, good])
    assert decoded.origins.tolist() == [0, 6]
    assert " ".join(each.reason for each in decoded.rejections) == (
        "malformed malformed malformed unknown_schema malformed"
    )
    damaged = [
        good[:at] + bytes([b]) + good[at + 1 :]
        for at in range(5, len(good))
        for b in b"\0\1\x7f\xff"
    ]
    assert fates(codec.decode([*damaged, good]), len(damaged) + 1)[-1] == fates(decoded, 7)[0]


def test_an_avro_schema_evolves(registry):
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 1}
    first = avro_writer(registry, temp="int", load="float")
    second = avro_writer(registry, site="string", load=["null", "double"], temp=decimal)
    values = [first(temp=20, load=0.5), second(site="a", load=0.4, temp=Decimal("20.1"))]
    values += [second(site="a", load=None, temp=Decimal(1)), first(temp=3, load=4)]
    options = {"format": "avro", "schema_registry": registry.url}
    decoded = codec_for(values[0], features=FEATURES, keep=("site",), **options).decode(values)
    assert decoded.samples.tolist() == [[20, 0.5], [20.1, 0.4], [3, 4]]
    assert decoded.kept[:2] == [b'{"site":null}', b'{"site":"a"}']
    assert [each.detail for each in decoded.rejections] == ["load is missing"]


def test_a_protobuf_schema_evolves(registry):
    first = protobuf_writer(registry, PROTOBUF_FIELDS)
    second = protobuf_writer(
        registry,
        PROTOBUF_FIELDS
        + """field { name: "place" number: 4 type_name: ".site.Place" type: TYPE_MESSAGE }
        field { name: "wind" number: 5 type_name: ".google.protobuf.DoubleValue"
            type: TYPE_MESSAGE }""",
    )
    values = [second(temp=1, place={"height": 2}, wind={"value": 3}), first(), second(place={})]
    options = {"format": "protobuf", "schema_registry": registry.url, "on_missing": "impute"}
    codec = codec_for(values[0], features=("temp", "place.height", "wind"), **options)
    expected = [[1, 2, 3], [0, np.nan, np.nan], [0, 0, np.nan]]
    np.testing.assert_array_equal(codec.decode(values).samples, expected)


def test_a_recursive_avro_record_cannot_overflow_the_stack(registry):
    good = avro_writer(registry, features="int", next=["null", "Reading"])(features=1, next=None)
    codec = codec_for(good, format="avro", schema_registry=registry.url)
    decoded = codec.decode([good[:5] + b"\2\2" * depth + good[5:] for depth in (63, 64, 400_000)])
    assert [(each.message, each.reason) for each in decoded.rejections] == [
        (1, "too_deep"),
        (2, "too_deep"),
    ]


@pytest.mark.parametrize(
    "failure",
    [
        (500, {"error_code": 50001, "message": PASSWORD}),
        (404, {"error_code": 404, "message": "no such path"}),
        (502, "<html>"),
        (200, "<html>"),
        (200, {}),
    ],
)
def test_a_failing_registry_is_no_reason_to_reject(job, registry, failure, caplog):
    caplog.set_level(logging.DEBUG)
    write, options = job
    value = write(temp=1.0, load=[2.0], device_id="")
    registry.failure = failure
    with pytest.raises(RegistryUnavailable) as caught:
        codec_for(value, features=FEATURES, **options)
    shown = traceback.format_exception(caught.value), repr(FormatSettings(**options)), caplog.text
    assert "s3cr" not in str(shown)
    registry.failure = None
    assert codec_for(value, features=FEATURES, **options).decode([value]).samples.tolist() == [
        [1, 2]
    ]


def test_a_registry_that_goes_away_or_refuses(registry):
    first, second = avro_writer(registry, features="int"), avro_writer(registry, features="long")
    with pytest.raises(RegistryUnavailable, match="HTTP 401"):
        codec_for(first(features=1), format="avro", schema_registry=registry.url.replace("me", "x"))
    codec = codec_for(first(features=1), format="avro", schema_registry=registry.url)
    registry.shutdown()
    registry.server_close()
    assert len(codec.decode([first(features=2)]).samples) == 1
    with pytest.raises(RegistryUnavailable, match="ConnectError"):
        codec.decode([second(features=2)])
