"""What is fixed for a job's life, and checked whenever a worker starts."""

import dataclasses
import hashlib
import uuid
from typing import Any

import msgspec

from pipeline.clustering import saved
from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.errors import RESET, PipelineError
from pipeline.formats.settings import FormatSettings
from pipeline.formats.shape import Shape

# The other format settings change no stored state, so a restart may change them.
_FIXED_FORMATS = ("features", "root", "label")


class Manifest(msgspec.Struct, kw_only=True):
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    topic: str
    topic_id: str
    starts: list[int]  # each partition's earliest offset when the job began
    first_partition: int  # where the sample came from that fixed the shape
    settings: ModelSettings
    fields: dict[str, Any]
    shape: Shape
    start: saved.SavedModel | None = None

    def is_shared(self, partitions: int) -> bool:
        return partitions > 1 and self.settings.scope == "shared"

    def engine(self, partitions: int) -> Engine:
        shared = self.is_shared(partitions)
        return Engine(self.settings, self.shape.width, start=self.start, shared=shared)

    def export_shared(self, model: bytes) -> saved.SavedModel:
        replica = self.engine(partitions=2)
        replica.adopt(model)
        return replica.export(self.shape.names)

    def check(
        self,
        topic: str,
        settings: ModelSettings,
        formats: FormatSettings,
        start: saved.SavedModel | None,
    ) -> None:
        """Refuse a worker whose settings would give the stored state another meaning."""
        stored = _described(self.topic, self.settings, self.fields, self.start)
        given = _described(topic, settings, fixed_fields(formats), start or self.start)
        differences = [
            f"--{name.replace('_', '-')} {_shown(stored[name])}, not {_shown(value)}"
            for name, value in given.items()
            if value != stored[name]
        ]
        if differences:
            raise PipelineError(
                f"A job of this name exists with other settings: {'; '.join(differences)}.",
                f"Give the job's own settings. {RESET} "
                "'pipeline model export' and --from-model carry its clusters over.",
            )


def fixed_fields(formats: FormatSettings) -> dict[str, Any]:
    fields = {name: getattr(formats, name) for name in _FIXED_FORMATS}
    return fields | {"features": list(formats.features)}


def _described(
    topic: str, settings: ModelSettings, fields: dict[str, Any], start: saved.SavedModel | None
) -> dict[str, Any]:
    digest = start and f"(digest {hashlib.sha256(saved.dump(start)).hexdigest()[:8]})"
    return {
        "input": topic,
        **dataclasses.asdict(settings),
        "clusters": settings.n_clusters,
        **fields,
        "from_model": digest,
    }


def _shown(value: object) -> str:
    if value is None or value == []:
        return "unset"
    return ",".join(value) if isinstance(value, list) else str(value)
