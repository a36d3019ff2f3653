"""`pipeline fit`."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import click

from pipeline.cli.options import Command, model_options
from pipeline.cli.progress import progress_bar
from pipeline.clustering.settings import ModelSettings
from pipeline.errors import PipelineError, UsageError
from pipeline.formats.settings import FormatSettings
from pipeline.text import inert
lazy from pipeline import offline
lazy from pipeline.clustering.saved import SavedModel, dump
lazy from pipeline.plots import check_plot
lazy from pipeline.records import Reading

_OUTPUT = click.Path(dir_okay=False, readable=False, path_type=Path)
_MOST_CLUSTERS_SHOWN = 32
_MOST_FEATURES_SHOWN = 8


@click.command(cls=Command)
@click.argument("file")
@click.option("--key", metavar="FIELD", help="The field whose text is each record's key.")
@click.option(
    "--output",
    type=_OUTPUT,
    metavar="F.jsonl",
    help="Write a result for each sample.  [default: standard output, unless it is a terminal]",
)
@click.option("--save-model", type=_OUTPUT, metavar="F.json", help="Write the final model.")
@click.option("--plot", type=_OUTPUT, metavar="F.png", help="Draw the clusters, and J over time.")
@model_options
def fit(
    file: str,
    key: str | None,
    output: Path | None,
    save_model: Path | None,
    plot: Path | None,
    model: ModelSettings,
    formats: FormatSettings,
    start: SavedModel | None,
) -> None:
    """Cluster a file, with the results that a worker would give.

    FILE may be CSV, TSV, JSON Lines, Parquet or Arrow, also gzipped; - is standard input.
    """
    piped = str(output) == "-" or (output is None and not sys.stdout.isatty())
    given = {"--output": None if piped else output, "--save-model": save_model, "--plot": plot}
    targets = {flag: path for flag, path in given.items() if path}
    _check_apart(file, click.get_current_context().params.get("from_model"), targets)
    if plot:
        check_plot(plot)
    with _explaining_writes(), ExitStack() as stack:
        drafts = {flag: stack.enter_context(_replacing(path)) for flag, path in targets.items()}
        results = sys.stdout.buffer if piped else None
        if "--output" in drafts:
            results = stack.enter_context(drafts["--output"].open("wb"))
        with progress_bar("Clustering") as progress:
            run = offline.fit(
                file,
                model,
                formats,
                key=key,
                start=start,
                write=results.write if results else None,
                plot=bool(plot),
                progress=progress,
            )
        if results:
            results.flush()
        reading = run.engine.reading()
        wanted = save_model or plot or model.scope == "shared"  # a model a key can be large
        final = run.engine.export(run.shape.names) if wanted else None
        if final and save_model:
            drafts["--save-model"].write_bytes(dump(final))
        if final and run.history:
            run.history.draw(drafts["--plot"], final, run.tally.samples, reading)
    shared = final if model.scope == "shared" else None
    for line in _report(run, reading, shared):
        click.echo(inert(line), err=True)


def _check_apart(file: str, from_model: Path | None, targets: dict[str, Path]) -> None:
    """Refuse outputs that would overwrite an input or each other."""
    taken = {_identity(Path("/dev/stdin" if file == "-" else file)): "the input"}
    for flag, path in targets.items():
        identity = _identity(path)
        owner = taken.get(identity)
        if from_model and flag != "--save-model" and identity == _identity(from_model):
            owner = "--from-model"
        if owner and (path.is_file() or not path.exists()):
            raise UsageError(f"{flag} {path} is the same file as {owner}.", "Give another path.")
        taken[identity] = flag


def _identity(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only if all goes well."""
    if path.exists() and not path.is_file():  # a pipe or a device
        yield path
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.stem[:100]}.{os.getpid()}.part{path.suffix}")
    try:
        draft.touch()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _explaining_writes() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has had enough, as `head` does; click ends quietly
    except OSError as error:
        raise PipelineError(
            f"{error.filename or 'The output'} cannot be written: {error.strerror}.",
            "Give a path in a folder that exists, is writable and has room.",
        ) from None


def _report(run: offline.Fit, reading: Reading, shared: SavedModel | None) -> Iterator[str]:
    tally = run.tally
    yield f"Samples: {tally.samples:,}"
    yield f"Features: {_shortened(run.shape.names)}"
    if run.rejected.count:
        yield f"Rejected: {run.rejected.count:,}"
        yield from (f"  {line}" for line in run.rejected.report())
    if tally.skipped:
        yield f"Skipped: {tally.skipped.total():,} deletions"
    if tally.dropped_keys:
        yield f"Keys dropped: {tally.dropped_keys:,} (raise --max-keys to hold them all)"
    yield f"J: {reading.objective:.6g} over the last {reading.samples:,} samples"
    yield f"Mean distance on arrival: {tally.cluster_distances.sum() / tally.samples:.6g}"
    if tally.scored:
        yield f"Accuracy: {tally.correct / tally.scored:.1%} of {tally.scored:,} predictions"
    if tally.repairs:
        yield f"Ids given to another group: {tally.repairs:,} (see `generation`)"
        yield "  For final ids throughout, --save-model, then fit with --from-model and --freeze."
    if shared is None:
        yield f"Models: {len(run.engine.clusterer.keys()):,}, one for each key"
        return
    centroids = shared.models[0].centroids
    yield f"{'Cluster':>7} {'Samples':>11} {'Share':>7}  Centre"
    for cluster, centre in enumerate(centroids[:_MOST_CLUSTERS_SHOWN]):
        count = tally.cluster_samples[cluster]
        numbers = _shortened([f"{value:.5g}" for value in centre])
        yield f"{cluster:>7} {count:>11,} {count / tally.samples:>7.1%}  {numbers}"
    if len(centroids) > _MOST_CLUSTERS_SHOWN:
        yield f"and {len(centroids) - _MOST_CLUSTERS_SHOWN:,} more; --save-model writes them all"


def _shortened(items: list[str]) -> str:
    more = f", ... ({len(items):,} in all)" if len(items) > _MOST_FEATURES_SHOWN else ""
    return ", ".join(items[:_MOST_FEATURES_SHOWN]) + more
