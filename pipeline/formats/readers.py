"""Chooses how a message becomes documents."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from pipeline.errors import PipelineError
from pipeline.formats.documents import parse_json
from pipeline.formats.settings import FormatSettings
lazy from pipeline.formats.arrow.codec import leading_rows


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


@cache
def registry_parser(format: str, url: str) -> Callable[[bytes], Any]:
    """One for the process, so that each schema is fetched once however many partitions use it."""
    try:
        from pipeline.formats.schemas import SchemaParser
    except ImportError as error:
        raise PipelineError(
            f"--format {format} needs a library that is not installed: {error}.",
            "Run: pip install 'clustering-pipeline[registry]'",
        ) from None
    return SchemaParser(format, url).parse
