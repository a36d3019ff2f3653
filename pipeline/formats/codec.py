"""Messages to samples, and outcomes to results."""

from collections.abc import Callable
from typing import Any

from pipeline.formats.decoder import TOMBSTONE, Draft, Finisher
from pipeline.formats.documents import ARROW_MARKS, Unusable, parse_json
from pipeline.formats.readers import parser
from pipeline.formats.samples import Sampler
from pipeline.formats.settings import FormatSettings
from pipeline.formats.shape import Shape
from pipeline.records import Decoded, Encoded, Ints
lazy from pipeline.formats.arrow import codec as arrow
lazy from pipeline.formats.arrow import ipc
lazy from pipeline.formats.json.decoding import JsonReader
lazy from pipeline.formats.json.encoding import result_messages


class Codec:
    def __init__(self, settings: FormatSettings, shape: Shape) -> None:
        self.sampler = Sampler(settings, shape)
        self._finisher = Finisher(self.sampler)
        self._parse = parser(settings)
        self._json = self._arrow = None
        if settings.format == "json":
            self._json = JsonReader(self.sampler)
        elif settings.format == "arrow":
            self._arrow = arrow.ArrowCodec(self.sampler)

    def decode(self, values: list[bytes | None]) -> Decoded:
        """Bad input becomes rejections. Raises only RegistryUnavailable."""
        if self._arrow:
            return self._arrow.decode(values)
        draft = self._json.draft(values) if self._json else Draft.blank(len(values), self.sampler)
        return self.finish(draft, values.__getitem__)

    def finish(self, draft: Draft, value_at: Callable[[int], bytes | None]) -> Decoded:
        """Complete a quick reading of some messages, given a way to get those that it left."""

        def read(position: int) -> Any:
            value = value_at(position)
            return TOMBSTONE if value is None else self._parse(value)

        return self._finisher.finish(draft, read)

    def encode(self, columns: dict[str, Any], origins: Ints) -> Encoded:
        """The `result_columns` as messages, in order. `origins` are those of the samples."""
        return (arrow.result_messages if self._arrow else result_messages)(columns, origins)


def read_results(value: bytes) -> list[dict[str, Any]]:
    """The records in a result or input message, JSON or Arrow. Empty if it holds neither."""
    try:
        if value.startswith(ARROW_MARKS):
            return arrow.documents(ipc.read(value))
        document = parse_json(value)
    except Unusable:
        return []
    return [document if isinstance(document, dict) else {"features": document}]
