"""`pipeline replay`."""

import click

from pipeline.cli.connecting import job_options, kafka_options, visit
from pipeline.cli.options import Command
from pipeline.kafka.settings import ConnectionSettings
from pipeline.runtime.settings import JobSettings
lazy from pipeline.kafka.dead_letters import send_back


@click.command(cls=Command)
@click.option("--to", metavar="TOPIC", help="Send them here, not to the topic that they came from.")
@job_options
@kafka_options
def replay(to: str | None, job: JobSettings, kafka: ConnectionSettings) -> None:
    """Send a job's dead letters back, once their cause is mended.

    Each is sent once, however often this is run. Other consumers of the topic will see them too.
    """
    with visit(kafka, job) as context:
        counts = send_back(context, to)
    click.echo(f"Sent back {counts['sent']:,} dead letters.", err=True)
    if counts["omitted"]:
        click.echo(
            f"{counts['omitted']:,} more were too large to keep. Their headers say where the "
            f"originals are: pipeline watch {context.job.dead_letters}",
            err=True,
        )
