"""A progress bar for reading a file."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn


@contextmanager
def progress_bar(
    verb: str, *, show: bool = True
) -> Iterator[Callable[[int, float | None], None] | None]:
    """Yields a `progress` callback for `sources.files`, or None without a terminal."""
    if not (show and sys.stderr.isatty()):
        yield None
        return
    with Progress(
        TextColumn(verb),
        BarColumn(),
        TextColumn("{task.fields[records]:,} records"),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(verb, total=None, records=0)

        def update(records: int, share: float | None) -> None:
            bar.update(task, records=records, completed=share, total=None if share is None else 1)

        yield update
