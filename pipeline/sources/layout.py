"""Works out from the top of a CSV file how it is laid out: dialect, header and ways of numbers."""

import _csv
import csv
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice
from pathlib import Path

import duckdb

from pipeline.errors import PipelineError
from pipeline.formats.samples import GAPS

_MOST_TITLE_LINES = 50
_SNIFFED_LINES = 50
_SNIFFED_BYTES = 2**16
SPACES = "' \u00a0\u202f’"  # that group thousands
_NUMBER = re.compile(rf"[+−(-]?[.,]?[0-9][0-9.,{SPACES}]*([eE][+-]?[0-9]+)?[)-]?")
_ONE_NUMBER = re.compile(r"-?[0-9]+(,[0-9]+)?")
_CODE = re.compile(r"0[0-9]+")


def _unmistakable(decimal: str, group: str) -> re.Pattern[str]:
    """Numbers that show which mark is the decimal one, as 1.234 and 1,234 do not."""
    forms = [
        rf"0?[{decimal}]\d+",
        rf"\d+[{decimal}](\d\d?|\d{{4,}}|\d+[eE].+)",
        rf"(\d{{4,}}|\d+([{group}{SPACES}]\d{{3}})+)[{decimal}]\d+",
        rf"\d{{1,3}}([{group}]\d{{3}}){{2}}",
    ]
    return re.compile(f"[+−(-]?({'|'.join(forms)})[)-]?")


_SURE_COMMA = _unmistakable(",", ".")
_SURE_POINT = _unmistakable(".", ",")


class Style(Enum):
    """How a column's cells are read."""

    TEXT = auto()
    PLAIN = auto()  # 1234.5; nothing shows what a comma would mean
    POINT = auto()  # 1,234.5 too
    COMMA = auto()  # 1234,5 and 1.234,5
    EITHER = auto()  # 1234.5 and 1234,5; between semicolons, a comma is decimal


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    escape: str | None = None

    def reader(self, lines: Iterable[str], strict: bool = False) -> _csv.Reader:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
            strict=strict,
        )


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    skip: int  # lines above the first record
    names: list[str]
    styles: list[Style]


def is_blank(line: str) -> bool:
    return not line.strip(' \t\n,;|"')


def find_layout(head: Sequence[str]) -> Layout:
    """`head` is the first lines of a file, and not all blank."""
    dialect, start = _find_table(head)
    reader = dialect.reader(head[start:])
    first = [cell.strip() for cell in next(reader)]
    header_lines = reader.line_num
    rows = [[cell.strip() for cell in row] for row in reader if any(map(str.strip, row))]
    if _is_record(first, rows):
        rows, first, header_lines = [first, *rows], [""] * len(first), 0
        # Numbers just above are no title, but a short row that must be reported.
        while start and _is_number(head[start - 1].partition(dialect.delimiter)[0]):
            start -= 1
    if any("\0" in name or not is_text(name) for name in first):
        raise PipelineError("The file is not UTF-8 text.", "Save it as CSV UTF-8.")

    width = max(map(_extent, [first, *(row for row in rows if len(row) == len(first))]))
    names = [name or f"column{number}" for number, name in enumerate(first[:width], 1)]
    # A name that two columns share selects neither, so that nobody gets the wrong one.
    repeats = Counter(names)
    names = [f"{name} ({n})" if repeats[name] > 1 else name for n, name in enumerate(names, 1)]
    columns = [[row[index] for row in rows if len(row) >= width] for index in range(width)]
    return Layout(dialect, start + header_lines, names, _styles(columns, dialect))


def _find_table(head: Sequence[str]) -> tuple[Dialect, int]:
    """The first line that is as wide as the lines below it, and their dialect.

    DuckDB sniffs the dialect, but takes a title for the header, so each line is tried in turn.
    """
    filled = [number for number, line in enumerate(head) if not is_blank(line)]
    with duckdb.connect(config={"threads": 1}) as database:
        for index, start in enumerate(filled[:_MOST_TITLE_LINES]):
            lines = [head[number] for number in filled[index : index + _SNIFFED_LINES]]
            dialect = _sniff(database, lines)
            if dialect is not None and _heads_table(dialect, head[start:]):
                if not (index and all(_ONE_NUMBER.fullmatch(line.strip()) for line in lines)):
                    return dialect, start
                break  # one column, with decimal commas
    # One column. Its header is the line above the first number or gap.
    cells = (head[number].strip('"\n ') for number in filled)
    values = (at for at, cell in enumerate(cells) if _is_number(cell) or cell.lower() in GAPS)
    return Dialect(";"), filled[max(0, next(values, 0) - 1)]


def _sniff(database: duckdb.DuckDBPyConnection, lines: list[str]) -> Dialect | None:
    if not re.search("[,;\t|]", lines[0]):
        return None
    lines = lines[: max(3, _SNIFFED_BYTES // len(lines[-1]))]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "head.csv"
        path.write_text("".join(lines), encoding="utf-8", errors="replace")
        try:
            ((delimiter, quote, escape),) = database.execute(
                "SELECT Delimiter, Quote, Escape FROM sniff_csv(?, ignore_errors = true,"
                " all_varchar = true, comment = '', skip = 0)",
                [str(path)],
            ).fetchall()
        except duckdb.Error:
            return None
    return Dialect(delimiter, "'" if quote == "'" else '"', "\\" if escape == "\\" else None)


def _heads_table(dialect: Dialect, lines: Sequence[str]) -> bool:
    first, *below = islice(dialect.reader(lines), 4 * _SNIFFED_LINES)
    rows = [row for row in below if _extent(row)]
    if not rows:
        return len(first) > 1
    usual = Counter(map(_extent, rows)).most_common(1)[0][0]
    if len(first) < 2 or _extent(first) < usual or 2 * sum(map(bool, first)) < usual:
        return False
    if 2 * sum(_extent(row) <= len(first) and _extent(first) <= len(row) for row in rows) < len(
        rows
    ):
        return False
    # A title may be as wide as the table, but then a gap and a row of names follow it.
    later = next((at for at, row in enumerate(below) if any(map(_is_number, row))), 0)
    return not (
        later >= 2 and not all(map(_extent, below[: later - 1])) and _extent(below[later - 1])
    )


def _extent(row: Sequence[str]) -> int:
    """How many cells there are, without the empty ones at the end."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def is_text(cell: str) -> bool:
    return not re.search("[\udc80-\udcff]", cell)


def _is_record(first: list[str], rows: list[list[str]]) -> bool:
    """Whether a file has no header: its first row has only numbers and words that recur below."""
    named = [cell for cell in first if cell]
    if len(named) > 1 and named == list(map(str, range(len(named)))):
        return False  # pandas numbers the columns that have no names
    return any(map(_is_number, first)) and all(
        _is_number(cell) or cell.lower() in GAPS or any(row[at : at + 1] == [cell] for row in rows)
        for at, cell in enumerate(first)
    )


def _styles(columns: list[list[str]], dialect: Dialect) -> list[Style]:
    """Each column's own numbers decide; where they cannot, the whole file's do."""
    leanings = [_leaning(cells) for cells in columns]
    overall = sum(leaning or 0 for leaning in leanings)
    undecided = Style.EITHER if dialect.delimiter == ";" else Style.PLAIN
    styles = []
    for leaning in leanings:
        # Between commas, one stray "20,1" must not pass for a number in a file of 20.1.
        if leaning is None:
            styles.append(Style.TEXT)
        elif (overall if dialect.delimiter == "," else leaning or overall) > 0:
            styles.append(Style.COMMA if leaning >= 0 else Style.POINT)
        else:
            styles.append(Style.POINT if leaning or overall else undecided)
    return styles


def _leaning(cells: list[str]) -> int | None:
    """Decimal commas less decimal points; None if the column is text."""
    filled = [cell for cell in cells if cell.lower() not in GAPS]
    numbers = list(filter(_NUMBER.fullmatch, filled))
    if 2 * len(numbers) < len(filled) or any(map(_CODE.fullmatch, numbers)):
        return None
    return sum(bool(_SURE_COMMA.fullmatch(n)) - bool(_SURE_POINT.fullmatch(n)) for n in numbers)
