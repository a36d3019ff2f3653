"""CSV and TSV files. Each row becomes a JSON object, built a column at a time."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import IO, TextIO

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pipeline.formats.arrow.tables import JSON_NUMBER, narrow
from pipeline.records import Decoded, Key
from pipeline.sources.layout import SPACES, Layout, Style, find_layout, is_blank, is_text
from pipeline.sources.lines import MAX_LINE_BYTES, line_too_long
from pipeline.sources.records import Records, key_path
lazy from pipeline.formats.codec import Codec

_BLOCK = 2**20
_HEAD = 2**18  # characters that settle the layout
_MOST_LINES_IN_A_ROW = 1_000  # beyond this, a quote is taken never to close
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}([{0}]\d{{3}})+([{1}]\d+)?$"


def read_delimited(stream: IO[bytes]) -> Iterator[Records]:
    csv.field_size_limit(MAX_LINE_BYTES)
    # Bytes that are not UTF-8 spoil their own row only.
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
    last = None
    for rows in _read_rows(text):
        if last is not None:
            yield last
        last = rows
    if last is not None:
        yield _without_totals(last)


def _without_totals(rows: Rows) -> Rows:
    """A closing row of totals has numbers in every column, and would pass for a far-off sample."""
    final = len(rows) - 1
    cells = [column[final].as_py() for column in rows.cells.columns]
    at = next((at for at, cell in enumerate(cells) if cell), None)
    if at is None or not _TOTAL.fullmatch(cells[at]):
        return rows
    if pc.index(rows.cells.column(at), cells[at]).as_py() < final:  # an ordinary value, then
        return rows
    blank = rows.cells.take(pa.array([*range(final), None], pa.int64()))
    source = rows.layout.dialect.delimiter.join(cell or "" for cell in cells).encode()
    return replace(rows, cells=blank, faults=rows.faults | {final: ("a row of totals", source)})


def _read_rows(text: TextIO) -> Iterator[Rows]:
    head = _read_block(text, _HEAD, 1)
    head += "".join(_read_block(text, 1, 1) for _ in range(20 - head.count("\n")))
    lines = io.StringIO(head).readlines()
    if all(map(is_blank, lines)):
        return
    layout = find_layout(lines)
    number, block = layout.skip + 1, "".join(lines[layout.skip :])
    while block := block + _read_block(text, _BLOCK, number + block.count("\n")):
        rows = _parse_regular(layout, block, number)
        if rows is None:
            rows, number, block = _parse_irregular(layout, block, number, text)
        else:
            number, block = number + len(rows), ""
        if len(rows):
            yield rows


def _read_block(text: TextIO, size: int, number: int) -> str:
    """Whole lines, of which the first is line `number`."""
    block, rest = text.read(size), text.readline(MAX_LINE_BYTES)
    if len(rest) >= MAX_LINE_BYTES:
        raise line_too_long(number + block.count("\n"))
    block += rest
    return block + "\n" if block and not block.endswith("\n") else block


def _parse_regular(layout: Layout, block: str, number: int) -> Rows | None:
    """The quick way, for a block in which every line is one sound row."""
    dialect = layout.dialect
    last = block[block.rfind("\n", 0, -1) + 1 :]
    if f" {dialect.quote}" in block or len(list(dialect.reader([last, "\n"]))) < 2:
        return None  # a quote after a space, which only the other parser knows, or one left open
    try:
        data = block.encode()
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=layout.names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quote,
                escape_char=dialect.escape or False,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(layout.names, pa.string())
            ),
        )
    except UnicodeEncodeError, pa.ArrowInvalid:
        return None
    if table.num_rows != data.count(b"\n"):
        return None
    cells = _cleaned(pa.concat_arrays([chunk for c in table.columns for chunk in c.chunks]))
    if cells.null_count:
        filled = cells.is_valid().to_numpy(zero_copy_only=False).reshape(len(layout.names), -1)
        if not filled.any(axis=0).all():
            return None
    return Rows(range(number, number + table.num_rows), layout, _columns(cells, layout.names), {})


def _parse_irregular(
    layout: Layout, block: str, number: int, text: TextIO
) -> tuple[Rows, int, str]:
    """The rows that begin in a block; then the next line's number, and the text read beyond."""
    width = len(layout.names)
    lines = io.StringIO(block).readlines()
    stop = len(lines)
    lines += (_read_block(text, 0, number + stop + n) for n in range(_MOST_LINES_IN_A_ROW))
    lines = list(filter(None, lines))
    rows: list[list[str]] = []
    numbers, faults = [], {}
    for at, end, row in _split(layout, lines, stop):
        source = lines[at] if end == at + 1 else "".join(lines[at:end])
        fault = None
        if row is None:
            fault = "a quote is opened and never closed"
        elif not any(map(str.strip, row)):
            continue
        elif len(row) != width and (len(row) < width or any(map(str.strip, row[width:]))):
            fault = f"the header has {width} cells, and this row {len(row)}"
        elif not (source.isascii() or is_text(source)):
            fault = "not UTF-8 text; save the file as CSV UTF-8"
        if fault:
            faults[len(rows)] = (fault, source.rstrip("\n").encode(errors="surrogateescape"))
        rows.append([""] * width if fault or row is None else row[:width])
        numbers.append(number + at)
    cells = _cleaned(pa.array(list(chain.from_iterable(zip(*rows, strict=True))), pa.string()))
    parsed = Rows(numbers, layout, _columns(cells, layout.names), faults)
    return parsed, number + end, "".join(lines[end:])


def _split(
    layout: Layout, lines: list[str], stop: int
) -> Iterator[tuple[int, int, list[str] | None]]:
    """The first line, end and cells of each row that begins before `stop`."""
    dialect, at = layout.dialect, 0
    while at < stop:
        # The added line shows whether the last real one left a quote open.
        start, reader = at, dialect.reader(chain(map(lines.__getitem__, range(at, stop)), ["\n"]))
        for row in reader:
            if at == stop or start + reader.line_num > at + 1:
                break
            yield at, at + 1, row
            at += 1
        if at < stop:
            # Only a row that is wholly sound may span lines, or a stray quote would swallow rows.
            reader = dialect.reader(lines[at : at + _MOST_LINES_IN_A_ROW], strict=True)
            try:
                row = next(reader)
            except csv.Error:
                row = []
            sound = len(row) >= len(layout.names)
            end = at + (reader.line_num if sound else 1)
            yield at, end, row if sound else None
            at = end


def _cleaned(cells: pa.Array) -> pa.Array:
    """Without spaces at either end, and null where nothing is left."""
    cells = pc.utf8_trim_whitespace(cells)
    empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(empty, None, cells) if empty.true_count else cells


def _columns(cells: pa.Array, names: Sequence[str]) -> pa.Table:
    count = len(cells) // len(names)
    return pa.table([cells.slice(at * count, count) for at in range(len(names))], list(names))


def _respelled(cells: pa.Array, style: Style) -> pa.Array:
    """With numbers spelled as JSON does. Other cells stay as they are."""
    decimal, groups = {Style.COMMA: (",", "."), Style.POINT: (".", ",")}.get(style, (".,", ""))
    spelled = pc.replace_substring_regex(cells, r"^(?:−(.+)|\((.+)\)|(.+)-)$", r"-\1\2\3")
    grouped = pc.match_substring_regex(spelled, _GROUPED.format(groups + SPACES, decimal))
    if grouped.true_count:
        bare = pc.replace_substring_regex(spelled, f"[{groups}{SPACES}]", "")
        spelled = pc.if_else(grouped, bare, spelled)
    if style in (Style.COMMA, Style.EITHER):
        spelled = pc.replace_substring(spelled, ",", ".")
    number = pc.match_substring_regex(spelled, r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$")
    return pc.if_else(number, spelled, cells)


def _numbers(cells: pa.Array, style: Style) -> tuple[pa.Array, pa.Array]:
    """The cells with their numbers respelled, and which of them are text."""

    def unlike(cells: pa.Array, pattern: str) -> pa.Array:
        return pc.invert(pc.match_substring_regex(cells, f"^{pattern}$")).fill_null(False)

    if style is Style.TEXT:
        return cells, cells.is_valid()
    mark = {Style.COMMA: ",", Style.EITHER: "[.,]"}.get(style)
    odd = unlike(cells, JSON_NUMBER.replace(r"\.", mark) if mark else JSON_NUMBER)
    usual = pc.replace_substring(cells, ",", ".") if mark else cells
    if not odd.true_count:
        return usual, odd
    respelled = _respelled(cells.filter(odd), style)
    texts = pc.replace_with_mask(odd, odd, unlike(respelled, JSON_NUMBER))
    return pc.replace_with_mask(usual, odd, respelled), texts


def _as_json(cells: pa.Array, style: Style) -> pa.Array:
    cells, texts = _numbers(cells, style)
    if texts.true_count:
        distinct = cells.filter(texts).dictionary_encode()
        quoted = pa.array(map(msgspec.json.encode, distinct.dictionary.to_pylist()), pa.string())
        cells = pc.replace_with_mask(cells, texts, quoted.take(distinct.indices))
    return cells.fill_null("null")


def _typed(cells: pa.Array, style: Style) -> pa.Array:
    """Integers or floats if all the cells are, else text."""
    cells, texts = _numbers(cells, style)
    if style is Style.TEXT or texts.true_count:
        return cells
    if pc.match_substring_regex(cells, "[.eE]").true_count:
        return cells.cast(pa.float64())
    return (
        cells if pc.match_substring_regex(cells, r"\d{19}").true_count else cells.cast(pa.int64())
    )


@dataclass
class Rows(Records):
    lines: Sequence[int]
    layout: Layout
    cells: pa.Table  # text, or null where a cell is empty
    faults: dict[int, tuple[str, bytes]]  # why a row is malformed, and its text

    def values(self) -> list[bytes | None]:
        return self._messages(self.cells)

    def keys(self, field: str) -> list[Key]:
        column = self.cells[key_path(field, self.layout.names)]
        return list(column.cast(pa.binary()).to_numpy())

    def table(self) -> pa.Table:
        columns = (column.combine_chunks() for column in self.cells.columns)
        return pa.table(
            list(map(_typed, columns, self.layout.styles, strict=True)), self.layout.names
        )

    def malformed(self) -> dict[int, str]:
        return {position: why for position, (why, _) in self.faults.items()}

    def decode(self, codec: Codec) -> Decoded:
        needed = narrow(self.cells, codec.sampler)
        decoded = codec.decode(self._messages(needed if needed.num_columns else self.cells))
        why = self.malformed()
        rejections = [replace(r, detail=why.get(r.message, r.detail)) for r in decoded.rejections]
        return replace(decoded, rejections=rejections)

    def _messages(self, table: pa.Table) -> list[bytes | None]:
        styles = dict(zip(self.layout.names, self.layout.styles, strict=True))
        fragments: dict[str, pa.Array] = {}
        for style in Style:  # all of a style's columns at once, as a file may have thousands
            if names := [name for name in table.column_names if styles[name] is style]:
                cells = pa.concat_arrays([chunk for name in names for chunk in table[name].chunks])
                fragments |= zip(names, _columns(_as_json(cells, style), names), strict=True)
        parts = []
        for at, name in enumerate(table.column_names):
            parts += [f"{',' if at else '{'}{msgspec.json.encode(name).decode()}:", fragments[name]]
        joined = pc.binary_join_element_wise(*parts, "}", "")
        values: list[bytes | None] = joined.cast(pa.binary()).to_numpy().tolist()
        for position, (_, source) in self.faults.items():
            # Not JSON, so it becomes a dead letter that shows the row.
            values[position] = b"malformed row at line %d: %b" % (self.lines[position], source)
        return values
