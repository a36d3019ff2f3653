"""`python -m benchmarks.merge`: what a round of merging costs, in memory, as partitions grow."""

import time
from statistics import median

import click
import numpy as np
from sklearn.datasets import make_blobs

from benchmarks.harness.report import hardware, number, table
from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.records import Batch

_SHAPES = [(3, 4), (16, 32), (64, 384)]  # clusters, features
_ROUNDS, _SAMPLES_A_ROUND = 12, 1_000


def _measure(clusters: int, width: int, partitions: int) -> list[float]:
    """A summary's KB, the model's KB, and a merge's CPU milliseconds in the later rounds."""
    settings, random = ModelSettings(clusters=clusters), np.random.default_rng(0)
    pool, _ = make_blobs(20_000, width, centers=clusters, random_state=0)
    engines = [Engine(settings, width, shared=True) for _ in range(partitions)]
    model, seconds = None, []
    for _ in range(_ROUNDS):
        summaries = {}
        for partition, engine in enumerate(engines):
            samples = random.choice(pool, _SAMPLES_A_ROUND)
            if model:
                engine.adopt(model)
                engine.process(Batch(samples[: engine.allowance]))
            summaries[partition] = engine.summary(None if model else Batch(samples))
        began = time.thread_time()
        model = engines[0].merge(model, summaries).model
        seconds.append(time.thread_time() - began)
    summary = median(map(len, summaries.values()))
    return [summary / 1e3, len(model or b"") / 1e3, 1e3 * median(seconds[_ROUNDS // 2 :])]


@click.command()
@click.option("--partitions", default=100, type=click.IntRange(2), show_default=True)
def main(partitions: int) -> None:
    """Print the sizes that workers exchange, and the time of one merge."""
    rows = [[f"{k}, {d}", *map(number, _measure(k, d, partitions))] for k, d in _SHAPES]
    click.echo(table(["k, d", "Summary, KB", "Model, KB", "Merge, ms"], rows))
    click.echo(f"\n{partitions} partitions. {hardware()}.")


if __name__ == "__main__":
    main()
