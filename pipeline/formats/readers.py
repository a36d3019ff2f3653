"""Chooses how a message becomes documents."""

from collections.abc import Callable, Iterable
from typing import Any

from pipeline.formats.documents import parse_json
from pipeline.formats.registry import registry_parser
from pipeline.formats.settings import FormatSettings
lazy from pipeline.formats.arrow import leading_rows


def parser(settings: FormatSettings) -> Callable[[bytes], Any]:
    """For the formats that have one document in a message."""
    if not settings.schema_registry:
        return parse_json
    return registry_parser(settings.format, settings.schema_registry)


def documents(settings: FormatSettings, value: bytes) -> Iterable[Any]:
    """Each document in a message. Raises Unusable."""
    if settings.format == "arrow":
        return leading_rows(value)
    return [parser(settings)(value)]
