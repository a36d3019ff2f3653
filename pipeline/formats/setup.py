"""Finds a new job's shape, and stops a job that is set up wrongly before it rejects a topic."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec

from pipeline.errors import PipelineError
from pipeline.formats.advice import advise
from pipeline.formats.documents import Unusable
from pipeline.formats.paths import ABSENT, lookup
from pipeline.formats.readers import documents
from pipeline.formats.resolve import resolve
from pipeline.formats.samples import Sampler, fields_of
from pipeline.formats.settings import FormatSettings
from pipeline.formats.shape import Shape

PATIENCE = 100  # messages before the first sample, and samples after it, that are judged
_NEARLY_ALL = 0.9
_FEWEST_JUDGED = 10  # where the input ends early


def find_shape(
    settings: FormatSettings, values: Sequence[bytes | None], *, final: bool
) -> Shape | None:
    """The shape of the first acceptable sample in all of a new job's messages so far.

    None if there is none yet. `final` says that no more messages will come. Raises PipelineError
    if the options do not fit the messages.
    """
    survey = _Survey(settings, values)
    if survey.shape is None:
        if survey.unusable >= PATIENCE or (final and survey.unusable):
            raise survey.error()
        return None
    check = ShapeCheck()
    check.observe(settings, survey.shape, values)
    if final:
        check.conclude(survey.shape)
    return survey.shape


def explain(settings: FormatSettings, values: Sequence[bytes | None]) -> str:
    """Why a new job cannot use its messages so far, and what to do. Empty if none is unusable."""
    survey = _Survey(settings, values)
    return str(survey.error()) if survey.unusable else ""


class ShapeCheck(msgspec.Struct):
    """Checks that the first sample was typical, as it fixed the shape for all the others."""

    judged: int = 0  # the first sample and those after it
    contradictions: int = 0
    rival: Shape | None = None  # of the latest sample that contradicted
    unseen: list[str] = []  # paths of features that have been imputed every time

    @property
    def over(self) -> bool:
        return self.judged > PATIENCE

    def observe(
        self, settings: FormatSettings, shape: Shape, values: Sequence[bytes | None]
    ) -> None:
        """Take the job's next messages, beginning with its very first. Raises PipelineError."""
        if self.over:
            return
        sampler = Sampler(settings, shape)
        for value in values:
            for document in _contents(settings, value):
                self._judge(sampler, document)
                self._check(shape, PATIENCE)
                if self.over:
                    self._check_seen(settings, document)
                    return

    def conclude(self, shape: Shape) -> None:
        """Judge by the samples so far, because the input has ended."""
        if self.judged > _FEWEST_JUDGED:
            self._check(shape, self.judged - 1)

    def _judge(self, sampler: Sampler, document: Any) -> None:
        settings, shape = sampler.settings, sampler.shape
        own = _attempt(settings, document)
        if own is None:
            return
        accepted = _accepts(sampler, document)
        if not self.judged:
            if not accepted:
                return
            stated = set(settings.features)
            self.unseen = [f.path for f in shape.features if f"{f.name}:{f.width}" not in stated]
        self.judged += 1
        if accepted:
            fields = fields_of(document, settings.root)
            self.unseen = [path for path in self.unseen if lookup(fields, path) is ABSENT]
        # A glob that matches more than it did at first would leave features out without a word.
        if isinstance(own, Shape) and (not accepted or len(own.features) > len(shape.features)):
            self.contradictions += 1
            self.rival = own

    def _check(self, shape: Shape, out_of: int) -> None:
        """Raise if nearly all of `out_of` samples have contradicted the shape."""
        if self.rival is None or self.contradictions < _NEARLY_ALL * out_of:
            return
        widths = {feature.path: feature.width for feature in shape.features}
        option = ",".join(
            f.path if widths.get(f.path, f.width) == f.width else f"{f.path}:{f.width}"
            for f in self.rival.features
        )
        raise PipelineError(
            f"The first sample fixed the features as {_describe(shape)}, but "
            f"{self.contradictions} of the next {self.judged - 1} have {_describe(self.rival)}.",
            "If those are the right ones, start afresh (a job needs `pipeline model reset`) with:"
            f"\n  --features {shlex.quote(option)}",
        )

    def _check_seen(self, settings: FormatSettings, document: Any) -> None:
        if self.unseen:
            raise PipelineError(
                f"None of the first {self.judged} samples has {', '.join(self.unseen)}, "
                "so there is nothing to impute it from.",
                f"If it is only rare, write it as {self.unseen[0]}:1 in --features. "
                + advise(settings, [document]),
            )


class _Survey:
    """Reads messages until one has an acceptable sample, or too many have had none."""

    def __init__(self, settings: FormatSettings, values: Sequence[bytes | None]) -> None:
        self.settings = settings
        self.shape: Shape | None = None
        self.unusable = 0
        self.details: Counter[str] = Counter()
        self.documents: list[Any] = []
        for value in values:
            self._read(value)
            if self.shape is not None or self.unusable >= PATIENCE:
                break

    def _read(self, value: bytes | None) -> None:
        problem = None
        for document in _contents(self.settings, value):
            found = _attempt(self.settings, document)
            if isinstance(found, Shape):
                self.shape = found
                return
            if found is not None and problem is None:
                problem = found
                if found is not document:
                    self.documents.append(document)
        if problem is not None:
            self.unusable += 1
            self.details[problem.detail] += 1

    def error(self) -> PipelineError:
        subject = (
            "The first message cannot be used"
            if self.unusable == 1
            else f"None of the first {self.unusable} messages can be used"
        )
        why = "; ".join(
            detail if len(self.details) == 1 else f"{detail} ({count})"
            for detail, count in self.details.most_common(3)
        )
        return PipelineError(f"{subject}: {why}.", advise(self.settings, self.documents))


def _contents(settings: FormatSettings, value: bytes | None) -> Iterator[Any]:
    """The documents in a message, or in their place the reason why it has none."""
    try:
        if value is not None:
            yield from documents(settings, value)
    except Unusable as problem:
        yield problem


def _attempt(settings: FormatSettings, document: Any) -> Shape | Unusable | None:
    if isinstance(document, Unusable):
        return document
    try:
        return resolve(settings, document)
    except Unusable as problem:
        return problem


def _accepts(sampler: Sampler, document: Any) -> bool:
    try:
        return not isinstance(document, Unusable) and sampler.sample(document) is not None
    except Unusable:
        return False


def _describe(shape: Shape) -> str:
    parts = (f.name if f.width == 1 else f"{f.name} ({f.width} numbers)" for f in shape.features)
    return ", ".join(islice(parts, 12)) + (", ..." if len(shape.features) > 12 else "")
