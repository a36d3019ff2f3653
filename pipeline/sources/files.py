"""Files as messages: CSV, TSV, JSON Lines, Parquet and Arrow, plain or gzipped, read in chunks."""

import codecs
import csv
import gzip
import io
import os
import re
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pipeline.errors import PipelineError
from pipeline.formats.documents import ARROW_MARKS, Unusable
from pipeline.formats.settings import FormatSettings
from pipeline.formats.setup import PATIENCE, find_shape
from pipeline.formats.shape import Shape
from pipeline.records import Floats
from pipeline.sources import Messages, iris
from pipeline.sources.lines import read_lines
from pipeline.sources.records import Faults, Records
lazy from pipeline.formats.codec import Codec
lazy from pipeline.sources.columnar import read_arrow, read_parquet
lazy from pipeline.sources.delimited import read_delimited
lazy from pipeline.sources.packing import pack_table

# Called with the records read so far, and the share of the file read, if its size is known.
Progress = Callable[[int, float | None], None]

_FAILURES = (OSError, EOFError, zlib.error, csv.Error, Unusable, ValueError, NotImplementedError)
_ONE_DOCUMENT = re.compile(rb"\[\s*[{[]|[{[]\r?\n\s")
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}


def messages(
    path: str | Path,
    *,
    key: str | None = None,
    format: Literal["json", "arrow"] = "json",
    count: int | None = None,
    progress: Progress | None = None,
    faults: Faults | None = None,
) -> Iterator[Messages]:
    """The first `count` records of a file, or of standard input for `-`. Raises PipelineError.

    A malformed record is added to `faults`, whose `report()` gives lines to print. It is still
    sent, to become a dead letter: nothing is dropped, and offsets are the records' numbers.

    With `format="arrow"` a message holds many records, counted in `Messages.rows`. Given a `key`,
    it holds one key's only, so records stay in order within each key but not between keys.
    """
    left = sys.maxsize if count is None else count
    for records in read(path, progress):
        taken = min(left, len(records))
        if faults is not None:
            for position, why in records.malformed().items():
                if position < taken:
                    faults.add(records, position, why)
        if taken:
            with reading(path):
                chunk = _messages(records, taken, key, format)
            yield chunk
        left -= taken
        if not left:
            return


def _messages(records: Records, count: int, key: str | None, format: str) -> Messages:
    keys = None if key is None else records.keys(key)[:count]
    if format == "arrow":
        return pack_table(records.table().slice(0, count), keys)
    return Messages(keys or [None] * count, records.values()[:count])


def read(path: str | Path, progress: Progress | None = None) -> Generator[Records]:
    """A file's records in chunks, none of them empty. What it holds decides how it is read."""
    with reading(path), ExitStack() as stack:
        source = sys.stdin.fileno() if str(path) == "-" else path
        file = stack.enter_context(open(source, "rb", closefd=str(path) != "-"))
        status = os.fstat(file.fileno())
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        done = 0
        for records in _records(file, Path(path), size is None, stack):
            yield records
            done += len(records)
            if progress:
                progress(done, file.tell() / size if size else None)


@contextmanager
def reading(path: str | Path, failures: tuple[type[Exception], ...] = _FAILURES) -> Iterator[None]:
    """Turns the failures of a file that is missing or damaged into a cause and a remedy."""
    try:
        yield
    except PipelineError:
        raise
    except failures as error:
        why = getattr(error, "strerror", None) or getattr(error, "detail", None) or error
        raise PipelineError(
            f"{'Standard input' if str(path) == '-' else path} cannot be read: {why}.",
            "Give a whole CSV, TSV, JSON Lines, Parquet or Arrow file, plain or gzipped.",
        ) from None


def _records(file: Any, path: Path, live: bool, stack: ExitStack) -> Iterator[Records]:
    stream = file
    if file.peek(2).startswith(b"\x1f\x8b"):
        stream = io.BufferedReader(stack.enter_context(gzip.GzipFile(fileobj=file)))
        path = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    start = stream.peek(4096)
    if start.startswith(b"PAR1") and not start[4:5].isalnum():
        if live or stream is not file:  # its index is at its end
            spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, spool)
            stream = spool
        return read_parquet(stream)
    if start.startswith(ARROW_MARKS):
        return read_arrow(stream, 8 if start.startswith(b"ARROW1") else 0)
    if start.startswith(b"PK\x03\x04"):
        raise ValueError("it is a workbook or a zip archive; save the sheet as CSV UTF-8")
    if start[:8].count(0) > 1:
        raise ValueError("it is not UTF-8 text; save it as UTF-8")
    start = start.removeprefix(codecs.BOM_UTF8).lstrip()
    if _ONE_DOCUMENT.match(start):
        raise ValueError(
            "it is not one JSON record on each line; `jq -c '.[]'` makes that of an array,"
            " and `jq -c .` of indented records"
        )
    looks_like_json = start.startswith((b"{", b"[")) and path.suffix.lower() not in (".csv", ".tsv")
    if looks_like_json or path.suffix.lower() in _JSON_SUFFIXES:
        return read_lines(stream, live)
    return read_delimited(stream)


def reference(path: str | Path, settings: FormatSettings, shape: Shape) -> Floats:
    """The samples over which J is measured: `iris`, or a file's, in a job's columns.

    The file may hold the job's messages, or just their fields without the root. Records that
    cannot be used are an error, since J would silently cover other samples than were meant.
    """
    if str(path) == "iris":
        samples, _ = iris.load()
        if samples.shape[1] != shape.width:
            raise PipelineError(
                f"--reference iris has 4 features, and the job has {shape.width}.",
                "Give a file of samples like the job's, or leave --reference out.",
            )
        return samples

    parts, codec = [], None
    for records in read(path):
        with reading(path):
            codec = codec or Codec(*_own_shape(records, settings.root, shape))
            decoded = records.decode(codec)
        for rejection in decoded.rejections:
            raise PipelineError(
                f"--reference {path}, {records.unit} {records.lines[rejection.message]}: "
                f"{rejection.detail}.",
                "Mend or remove it. Every record needs the job's features.",
            )
        parts.append(decoded.samples)
    if not any(map(len, parts)):
        raise PipelineError(f"--reference {path} holds no samples.", "Give a file that has some.")
    return np.concatenate(parts)


def _own_shape(records: Records, root: str | None, shape: Shape) -> tuple[FormatSettings, Shape]:
    """The job's features as a file spells them."""
    names = tuple(f"{feature.name}:{feature.width}" for feature in shape.features)
    values = records.values()[: PATIENCE - 1]
    for attempt in (FormatSettings(features=names, root=root), FormatSettings(features=names)):
        if own := find_shape(attempt, values, final=False):
            return attempt, own
    return FormatSettings(root=root), shape
