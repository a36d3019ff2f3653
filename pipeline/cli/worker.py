"""`pipeline worker`."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import click

from pipeline.cli.connecting import job_options, kafka_options, stop_on_signals, visit
from pipeline.cli.options import Command, model_options, options_of
from pipeline.clustering.settings import ModelSettings
from pipeline.errors import UsageError
from pipeline.formats.settings import FormatSettings
from pipeline.kafka.settings import ConnectionSettings
from pipeline.options import option
from pipeline.runtime.settings import JobSettings, WorkerSettings
lazy from pipeline.cli import logs
lazy from pipeline.cli.processes import run_together
lazy from pipeline.clustering.saved import SavedModel
lazy from pipeline.kafka.new_job import JobDefinition
lazy from pipeline.kafka.worker import Worker
lazy from pipeline.memory import tune_for_batches
lazy from pipeline.metrics.job import JobMetrics
lazy from pipeline.metrics.server import serve
lazy from pipeline.native.jit import prepare_in_background
lazy from pipeline.runtime.reporter import Reporter
lazy from pipeline.sources import files

METRICS_PORT = 9464
_MEASURE_SECONDS = 5


@dataclass(frozen=True, kw_only=True)
class ProcessSettings:
    processes: int = option(1, "Workers; each takes a metrics port.", metavar="N", limits=(1, 256))
    metrics_port: int = option(METRICS_PORT, "Serve metrics here; 0 for none.", metavar="PORT")
    metrics_host: str = option("127.0.0.1", "The address to serve them on.", metavar="HOST")
    log_format: Literal["text", "json"] = option("text", "How to log.")

    def __post_init__(self) -> None:
        if not 0 <= self.metrics_port <= 65_536 - self.processes:
            raise UsageError("--metrics-port is out of range.", "Give 1024 to 65535, or 0.")


@click.command(cls=Command)
@job_options
@model_options
@options_of(WorkerSettings, "settings", "Running")
@options_of(ProcessSettings, "process", "Running")
@kafka_options
def worker(
    job: JobSettings,
    model: ModelSettings,
    formats: FormatSettings,
    start: SavedModel | None,
    settings: WorkerSettings,
    process: ProcessSettings,
    kafka: ConnectionSettings,
) -> None:
    """Cluster a topic. Start more with the same name to scale out.

    \b
    Example:
      pipeline worker --input sensors --features temp,load --clusters 3
    """
    if not job.input:
        raise UsageError("There is no topic to cluster.", "Give --input TOPIC.")
    if settings.reference and model.scope == "key":
        raise UsageError(
            "--reference has no keys, so it cannot be used with --scope key.",
            "Leave it out: J then covers the latest samples.",
        )
    run = partial(_run, job, model, formats, start, settings, kafka)
    if process.processes == 1:
        run(process)
        return
    ports = (process.metrics_port and process.metrics_port + n for n in range(process.processes))
    run_together([partial(run, replace(process, metrics_port=port)) for port in ports])


def _run(
    job: JobSettings,
    model: ModelSettings,
    formats: FormatSettings,
    start: SavedModel | None,
    settings: WorkerSettings,
    kafka: ConnectionSettings,
    process: ProcessSettings,
) -> None:
    stop = stop_on_signals()
    logs.configure(process.log_format)
    tune_for_batches()
    reference = None
    if settings.reference:
        reference = partial(files.reference, settings.reference, formats)
    prepare_in_background()
    metrics = JobMetrics(job.resolve().name)
    with (
        logs.failing_as(process.log_format),
        serve([metrics], process.metrics_host, process.metrics_port),
        visit(kafka, job) as context,
    ):
        reporter = Reporter(
            metrics, measure_every=_MEASURE_SECONDS if process.metrics_port else None
        )
        Worker(
            context, JobDefinition(model, formats, start), settings, reporter, stop, reference
        ).run()
