"""Messages to samples, and outcomes to results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pipeline.formats.decoder import TOMBSTONE, Draft, Finisher
from pipeline.formats.documents import ARROW_MARKS, Unusable, parse_json
from pipeline.formats.readers import parser
from pipeline.formats.samples import Sampler
from pipeline.formats.settings import FormatSettings
from pipeline.formats.shape import Shape
from pipeline.records import Decoded, Encoded, Ints, Outcome
lazy from pipeline.formats import arrow, ipc
lazy from pipeline.formats.json_input import JsonReader
lazy from pipeline.formats.json_output import result_lines, result_messages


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

    def encode(self, decoded: Decoded, outcome: Outcome, partition: int, offsets: Ints) -> Encoded:
        """The results in order. `offsets` has an entry for each message that was decoded."""
        outcome = self._published(outcome)
        if self._arrow:
            return self._arrow.encode(decoded, outcome, partition, offsets)
        return result_messages(decoded, outcome, partition, offsets)

    def lines(
        self, outcome: Outcome, partition: int, offsets: Ints, kept: Sequence[bytes] | None
    ) -> bytes:
        """The same results as JSON Lines. `offsets` and `kept` have an entry for each sample."""
        return result_lines(self._published(outcome), partition, offsets, kept)

    def _published(self, outcome: Outcome) -> Outcome:
        if not self.sampler.settings.belief:
            outcome = replace(outcome, beliefs=None)
        if self.sampler.label_path is not None and outcome.predictions is None:
            outcome = replace(outcome, predictions=[None] * len(outcome.clusters))
        return outcome


def read_results(value: bytes) -> list[dict[str, Any]]:
    """The records in a result or input message, JSON or Arrow. Empty if it holds neither."""
    try:
        if value.startswith(ARROW_MARKS):
            return arrow.documents(ipc.read(value))
        document = parse_json(value)
    except Unusable:
        return []
    return [document if isinstance(document, dict) else {"features": document}]
