"""`pipeline reproduce`: the papers' experiments, as tables and figures."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import click
lazy from rich import box
lazy from rich.console import Console
lazy from rich.progress import Progress
lazy from rich.table import Column, Table

from pipeline.cli.options import Command, options_of
from pipeline.errors import PipelineError
from pipeline.options import option
lazy from pipeline.experiments import iris, sequences


@dataclass(frozen=True, kw_only=True)
class Experiment:
    runs: int | None = option(
        None, "200 for iris, 5 for sequences.", metavar="N", limits=(1, 10_000)
    )
    seed: int = option(0, "Seed of the random numbers.", metavar="S")
    figures: str = option("figures", "The folder to write the figures in.", metavar="DIR")


@click.group()
def reproduce() -> None:
    """Run the papers' experiments, for their tables and figures."""


@reproduce.command("iris", cls=Command)
@options_of(Experiment, "experiment")
def reproduce_iris(experiment: Experiment) -> None:
    """J on Iris for VQ, RGCL, SRGCL and PRCL, beside our default."""
    runs = experiment.runs or 200
    with _progress(runs) as advance:
        results = iris.run(runs, experiment.seed % 2**64, advance)
    _print_table(f"Iris, 3 clusters, {runs} runs", iris.table(results))
    click.echo(iris.legend())
    with _figure(experiment, "iris") as path:
        iris.draw(results, path)


@reproduce.command("sequences", cls=Command)
@options_of(Experiment, "experiment")
def reproduce_sequences(experiment: Experiment) -> None:
    """Sequence detection by recurrent clustering, beside a control without feedback."""
    runs = experiment.runs or 5
    with _progress(runs * len(sequences.TASKS)) as advance:
        results = sequences.run(runs, experiment.seed % 2**64, advance)
    for readout, name in enumerate(sequences.READOUTS):
        title = f"{name}: accuracy in % for N sequences of length D, mean of {runs} runs"
        _print_table(title, sequences.table(results, readout))
    for figure in sequences.FIGURES:
        with _figure(experiment, f"sequences-{figure}") as path:
            sequences.draw(results, figure, path)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    """A bar on a terminal; elsewhere, a line for each tenth."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Running", total=total)

        def advance() -> None:
            progress.advance(task)
            done = int(progress.tasks[0].completed)
            if not console.is_terminal and 10 * done % total < 10:
                click.echo(f"{done} of {total} runs done", err=True)

        yield advance


def _print_table(title: str, rows: list[list[str]]) -> None:
    table = Table(*(Column(name, justify="right") for name in rows[0]), box=box.MARKDOWN)
    for row in rows[1:]:
        table.add_row(*row)
    click.echo(title)
    Console().print(table)


@contextmanager
def _figure(experiment: Experiment, name: str) -> Iterator[Path]:
    folder = Path(experiment.figures)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PipelineError(
            f"The folder {folder} cannot be made: {error.strerror}.", "Give another --figures."
        ) from error
    yield folder / f"{name}.png"
    click.echo(f"Wrote {folder / name}.png")
