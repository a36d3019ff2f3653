"""How messages are read, and what results carry."""

from dataclasses import dataclass, fields
from typing import Literal

from pipeline.errors import UsageError
from pipeline.limits import MAX_FEATURES
from pipeline.options import check_choices, option


@dataclass(frozen=True, kw_only=True, repr=False)
class FormatSettings:
    features: tuple[str, ...] = option(
        (),
        "Dotted paths or globs, in order; an array stands for its elements. "
        "Default: the field 'features', or the message itself if it is an array or a number.",
        metavar="A,B.C,D_*",
    )
    root: str | None = option(
        None, "The object that holds the fields, such as payload.after.", metavar="PATH"
    )
    keep: tuple[str, ...] = option(
        (), "Input fields to copy into each result, or '*' for all.", metavar="A,B"
    )
    label: str | None = option(
        None, "Train a classifier on the samples that have this field.", metavar="FIELD"
    )
    on_missing: Literal["reject", "impute"] = option(
        "reject", "Reject a sample that lacks a feature, or fill in the running mean."
    )
    belief: bool = option(True, "Put the belief in each result.")
    format: Literal["json", "avro", "protobuf", "arrow"] = option("json", "The input's encoding.")
    schema_registry: str | None = option(
        None, "Schema Registry, for avro and protobuf.", metavar="URL"
    )

    def __post_init__(self) -> None:
        check_choices(self)
        _check_names("--features", self.features)
        _check_names("--keep", self.keep)
        for flag, path in [("--root", self.root), ("--label", self.label)]:
            if path is not None and (not path.strip() or is_glob(path)):
                raise UsageError(
                    f"{flag} {path!r} does not name one field.", "Give a dotted path, such as a.b."
                )
        if self.keep != ("*",) and any(map(is_glob, self.keep)):
            raise UsageError(
                "--keep takes no globs.", "Name each field, or give '*' alone for all of them."
            )
        if self.label in self.features:
            raise UsageError(
                f"{self.label!r} is both the label and a feature.", "Take it out of --features."
            )
        self._check_registry()

    def _check_registry(self) -> None:
        if self.uses_registry and not self.schema_registry:
            raise UsageError(
                f"--format {self.format} needs the schemas.", "Give --schema-registry URL."
            )
        if self.schema_registry and not self.uses_registry:
            raise UsageError(
                f"--schema-registry has no use with --format {self.format}.",
                "Give --format avro or protobuf. JSON needs no registry, even when it is framed.",
            )
        if self.schema_registry and not self.schema_registry.startswith(("http://", "https://")):
            raise UsageError(
                "--schema-registry is not a URL.", "Write it as https://[USER:PASSWORD@]HOST:PORT."
            )

    @property
    def uses_registry(self) -> bool:
        return self.format in ("avro", "protobuf")

    def __repr__(self) -> str:
        # The registry's URL may hold a password.
        names = [field.name for field in fields(self) if field.name != "schema_registry"]
        return f"FormatSettings({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


def is_glob(path: str) -> bool:
    return "*" in path or "?" in path


def _check_names(flag: str, names: tuple[str, ...]) -> None:
    if len(names) > MAX_FEATURES:
        raise UsageError(f"{flag} names more than {MAX_FEATURES:,} fields.", "Name fewer.")
    seen = set()
    for name in names:
        if not name.strip():
            raise UsageError(f"{flag} has an empty name.", "Write it as a,b.c with single commas.")
        if name in seen:
            raise UsageError(f"{flag} names {name!r} twice.", "Name each field once.")
        seen.add(name)
