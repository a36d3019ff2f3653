"""`pipeline model show`, `export` and `reset`."""

from pathlib import Path

import click

from pipeline.cli.connecting import job_options, kafka_options, visit
from pipeline.cli.options import Command
from pipeline.errors import PipelineError
from pipeline.kafka.settings import ConnectionSettings
from pipeline.runtime.settings import JobSettings
lazy from pipeline.cli.model_view import print_job
lazy from pipeline.clustering.saved import dump
lazy from pipeline.kafka import stored


@click.group()
def model() -> None:
    """Look at, save or clear a job's state."""


@model.command(cls=Command)
@click.option("--key", help="Under --scope key, show this key's model alone.")
@job_options
@kafka_options
def show(key: str | None, job: JobSettings, kafka: ConnectionSettings) -> None:
    """Print a job's clusters and its lag."""
    with visit(kafka, job) as context:
        found = stored.load(context)
        workers = context.topics.members(context.job.group)
        print_job(context.job.name, found, stored.lag(context, found.manifest), workers, key)


@model.command(cls=Command)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this file, not to standard output.",
)
@job_options
@kafka_options
def export(output: Path | None, job: JobSettings, kafka: ConnectionSettings) -> None:
    """Save a job's model as JSON, for --from-model."""
    with visit(kafka, job) as context:
        text = dump(stored.load(context).model)
    try:
        with click.open_file(str(output or "-"), "wb", atomic=bool(output)) as file:
            file.write(text)
    except (FileNotFoundError, PermissionError) as error:
        raise PipelineError(
            f"Cannot write {output}: {error.strerror}.", "Check --output."
        ) from None


@model.command(cls=Command)
@click.option("--yes", is_flag=True, help="Do not ask.")
@job_options
@kafka_options
def reset(yes: bool, job: JobSettings, kafka: ConnectionSettings) -> None:
    """Clear a job's model and offsets. Published results stay."""
    with visit(kafka, job) as context:
        stored.check_resettable(context)
        question = (
            f"Clear the job {context.job.name}? Its next worker reads the input from the start"
        )
        if not (yes or click.confirm(question, err=True)):
            raise PipelineError("Nothing was cleared.", "Answer y, or add --yes.")
        stored.reset(context)
        click.echo(f"Cleared the job {context.job.name}.", err=True)
