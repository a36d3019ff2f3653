"""From a document to a sample: the one statement of what is accepted, whatever the format.

The quick decoders take only what they are sure that this module would accept, with the same
numbers, and leave the rest to it.
"""

import math
import re
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from pipeline.formats.documents import Unusable, brief, parse_text
from pipeline.formats.paths import ABSENT, lookup
from pipeline.formats.settings import FormatSettings
from pipeline.formats.shape import Feature, Shape
from pipeline.limits import MAX_MAGNITUDE
from pipeline.records import Label

DEFAULT_FEATURE = "features"
# With these and the belief of the most clusters, a result still fits Kafka's default 1 MB.
MAX_KEPT_BYTES = 800_000
MAX_LABEL_LENGTH = 1_000
GAPS = ("", "nan", "null", "none", "na", "n/a", "#n/a")  # text that means "missing", in any case

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.ASCII)
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(GAPS, math.nan)
_KINDS: dict[type, str] = {dict: "an object", list: "an array"}
ENCODER = msgspec.json.Encoder(enc_hook=str)


class Sample(NamedTuple):
    numbers: list[float]
    label: Label | None
    kept: bytes | None  # a JSON object


def fields_of(document: Any, root: str | None) -> dict[str, Any] | None:
    """The object that holds the fields, or None for a deletion."""
    if root is not None:
        document = lookup(document, root)
        if document is ABSENT:
            raise Unusable("missing", f"the root {root} is missing")
        document = unquoted(document, "{")
    if document is None or isinstance(document, dict):
        return document
    return {DEFAULT_FEATURE: document}


def unquoted(value: Any, opening: str) -> Any:
    """Databases and CSV files hold arrays and objects as JSON inside text."""
    if isinstance(value, str) and value.lstrip().startswith(opening):
        try:
            return parse_text(value)
        except Unusable:
            pass
    return value


def to_number(value: Any, name: str) -> float:
    """A feature's value; NaN if it is missing."""
    if isinstance(value, str):
        text = value.strip().lower()
        if text in _WORDS:
            return _WORDS[text]
        number = float(text) if _NUMBER.fullmatch(text) else None
    elif isinstance(value, int | float | Decimal):
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
    elif value is None or value is ABSENT:
        return math.nan
    else:
        number = None
    if number is None:
        shown = _KINDS.get(type(value)) or brief(value)
        raise Unusable("not_a_number", f"{name} is not a number: {shown}")
    if abs(number) > MAX_MAGNITUDE:
        raise Unusable("out_of_range", f"{name} is out of range: beyond ±{MAX_MAGNITUDE:g}")
    return number + 0.0  # formats differ on the sign of zero


def to_numbers(value: Any, feature: Feature) -> list[float]:
    value = unquoted(value, "[")
    if isinstance(value, list):
        if len(value) == feature.width:
            if set(map(type, value)) == {float} and sum(map(abs, value)) <= MAX_MAGNITUDE:
                return [number + 0.0 for number in value]
            return list(map(to_number, value, feature.names, strict=True))
        found = f"an array of {len(value)}"
    else:
        number = to_number(value, feature.name)
        if feature.width == 1 or math.isnan(number):
            return [number] * feature.width
        found = "one number"
    wanted = "one number" if feature.width == 1 else f"an array of {feature.width}"
    raise Unusable("wrong_length", f"{feature.name} is {found}, not {wanted}")


def to_label(value: Any) -> Label | None:
    if value is None or value is ABSENT or value == "":
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float | Decimal):
        if value != value:
            return None
        whole = -(2**63) < value < 2**63 and value == int(value)
        return int(value) if whole else to_label(str(value))
    if isinstance(value, str) and len(value) <= MAX_LABEL_LENGTH:
        to_json(value)
        return value
    raise Unusable(
        "bad_label", f"the label is not a number or text of up to {MAX_LABEL_LENGTH:,} characters"
    )


def to_json(value: Any) -> bytes:
    """What a result copies from its input."""
    try:
        text = ENCODER.encode(value)
    except (UnicodeEncodeError, TypeError) as error:
        raise Unusable("malformed", f"a field cannot be copied into the result: {error}") from None
    if len(text) > MAX_KEPT_BYTES:
        raise too_much_kept(len(text))
    return text


def too_much_kept(size: int) -> Unusable:
    return Unusable(
        "too_large", f"the kept fields hold {size:,} bytes; the limit is {MAX_KEPT_BYTES:,}"
    )


class Sampler:
    """Takes the sample out of a document."""

    def __init__(self, settings: FormatSettings, shape: Shape) -> None:
        self.settings = settings
        self.shape = shape
        self.label_path = None if settings.label is None else shape.path_of(settings.label)
        self.keeps_all = settings.keep == ("*",)
        self.kept_paths = {name: shape.path_of(name) for name in settings.keep if name != "*"}

    @property
    def extra_paths(self) -> list[str]:
        """The paths of the label and of the fields that are kept by name."""
        paths = [self.label_path, *self.kept_paths.values()]
        return list(dict.fromkeys(path for path in paths if path is not None))

    def sample(self, document: Any) -> Sample | None:
        """None for a deletion. Raises Unusable."""
        fields = fields_of(document, self.settings.root)
        if fields is None:
            return None
        numbers = self._numbers(fields)
        label = None if self.label_path is None else to_label(lookup(fields, self.label_path))
        return Sample(numbers, label, to_json(self._kept(fields)) if self.settings.keep else None)

    def _numbers(self, fields: dict[str, Any]) -> list[float]:
        numbers: list[float] = []
        missing: list[str] = []
        for feature in self.shape.features:
            value = lookup(fields, feature.path)
            if type(value) is float and feature.width == 1 and abs(value) <= MAX_MAGNITUDE:
                numbers.append(value + 0.0)
                continue
            part = to_numbers(value, feature)
            numbers += part
            if math.isnan(sum(part)):
                gaps = [n for n, x in zip(feature.names, part, strict=True) if math.isnan(x)]
                missing += [feature.name] if len(gaps) == feature.width else gaps
        # A sample with nothing in it says nothing about any cluster, so it is never filled in.
        if missing and (self.settings.on_missing == "reject" or all(map(math.isnan, numbers))):
            names = ", ".join(missing[:5]) + (", ..." if len(missing) > 5 else "")
            raise Unusable("missing", f"{names} {'is' if len(missing) == 1 else 'are'} missing")
        return numbers

    def _kept(self, fields: dict[str, Any]) -> dict[str, Any]:
        if self.keeps_all:
            return fields
        found = {name: lookup(fields, path) for name, path in self.kept_paths.items()}
        return {name: None if value is ABSENT else value for name, value in found.items()}
