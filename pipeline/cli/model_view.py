"""A job's clusters as tables."""

from itertools import zip_longest

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipeline.clustering.saved import SavedClusters
from pipeline.errors import PipelineError
from pipeline.kafka.stored import StoredJob
from pipeline.text import inert

_MOST_MODELS = 5
_MOST_FEATURES = 8


def print_job(name: str, job: StoredJob, lag: int | None, workers: int, key: str | None) -> None:
    settings, models = job.manifest.settings, job.model.models
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 240
    facts = [
        f"Job {name} on {job.manifest.topic}: {settings.algorithm}, {settings.n_clusters} clusters",
        f"{sum(model.samples for model in models):,} samples",
        *([f"{len(models):,} keys"] if settings.scope == "key" else []),
        *([f"model version {job.version}"] if job.version else []),
        f"{workers} worker{'s' * (workers != 1)}",
        "lag unknown" if lag is None else f"lag {lag:,}",
    ]
    console.print(", ".join(facts))
    if key is not None:
        models = [model for model in models if model.key == key]
        if not models:
            raise PipelineError(f"The job has no model for the key {key!r}.", "Check --key.")
    for model in sorted(models, key=lambda model: -model.samples)[:_MOST_MODELS]:
        console.print(_table(model, job.model.features))
    if len(models) > _MOST_MODELS:
        console.print("These are the busiest keys. --key shows another; 'model export' has all.")


def _table(model: SavedClusters, features: list[str]) -> Table:
    title = None if model.key is None else Text(f"Key {inert(model.key)}")
    shown = features[:_MOST_FEATURES]
    hidden = len(features) - len(shown)
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, caption_justify="left")
    table.caption = f"{hidden} more features are in 'pipeline model export'." if hidden else None
    for heading in ("cluster", "generation", "share", "radius", *shown):
        table.add_column(Text(inert(heading)), justify="right", overflow="fold")
    total = sum(model.weights) or 1
    # A model that was written by hand, and has not learned since, may have centroids alone.
    rows = zip_longest(model.generations, model.weights, model.radii, model.centroids, fillvalue=0)
    for cluster, (generation, weight, radius, _) in enumerate(rows):
        numbers = (f"{number:.6g}" for number in model.centroids[cluster][: len(shown)])
        table.add_row(
            str(cluster), str(generation), f"{weight / total:.1%}", f"{radius:.4g}", *numbers
        )
    return table
