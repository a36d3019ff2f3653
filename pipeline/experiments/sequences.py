"""Young and Arel's experiment: telling apart binary sequences that differ only at their start."""

import itertools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from pipeline.classifier import network
from pipeline.estimators import RecurrentClustering
from pipeline.plots import panels
from pipeline.sources import sequences
from pipeline.sources.settings import SequenceSettings

CLUSTERS = (4, 8, 16, 32, 64)
_CONTROL_CLUSTERS = 32
_LEARN_STEPS_A_CLUSTER = 400
_TRAINING, _HELD_OUT = 400, 400  # sequences
READOUTS = ("Whitened beliefs", "Raw beliefs")

Task = tuple[int, int]  # N sequences of length D
# The paper's figures 2 and 3.
FIGURES: dict[str, list[Task]] = {
    "length": [(2, 8), (2, 16), (2, 32), (2, 64)],
    "number": [(2, 8), (4, 8), (8, 8), (16, 8)],
}
TASKS = list(dict.fromkeys(itertools.chain(*FIGURES.values())))


@dataclass(frozen=True)
class Accuracies:
    """In percent, on held-out sequences, as the mean over runs."""

    by_clusters: list[list[float]]  # for each of READOUTS, for each of CLUSTERS
    control: float  # without feedback


def run(runs: int, seed: int, advance: Callable[[], object]) -> dict[Task, Accuracies]:
    """`advance` is called after each run of each task."""
    results = {}
    for task in TASKS:
        scores, controls = [], []
        for number in range(runs):
            scores.append([trial(task, clusters, [seed, number]) for clusters in CLUSTERS])
            controls.append(trial(task, _CONTROL_CLUSTERS, [seed, number], feedback=False)[0])
            advance()
        by_clusters = 100 * np.mean(scores, axis=0).T
        results[task] = Accuracies(by_clusters.tolist(), 100 * float(np.mean(controls)))
    return results


def trial(task: Task, clusters: int, seed: list[int], feedback: bool = True) -> tuple[float, float]:
    """Learn the clusters, then train on each sequence's last belief. Scores are by READOUTS."""
    kinds, length = task
    random = np.random.default_rng(seed)
    table = sequences.patterns(SequenceSettings(sequences=kinds, length=length), random)
    model_seed = int(random.integers(2**31))
    steps = _LEARN_STEPS_A_CLUSTER * clusters
    model = RecurrentClustering(clusters, learn_steps=steps, paper=True, random_state=model_seed)

    # A key of its own gives each symbol a belief with no past.
    symbols = sequences.draw(table, steps // length + 1, 0.0, random)[0].reshape(-1, 1)
    model.partial_fit(symbols, keys=None if feedback else range(len(symbols)))
    drawn, labels = sequences.draw(table, _TRAINING + _HELD_OUT, 0.0, random)
    keys = None if feedback else range(-drawn.size, 0)
    beliefs = model.transform(drawn.reshape(-1, 1), keys=keys)[length - 1 :: length].copy()

    examples = beliefs[:_TRAINING], labels[:_TRAINING]
    whitened = network.train(*examples, labels=range(kinds), seed=model_seed)
    raw = MLPClassifier((network.HIDDEN_UNITS,), solver="lbfgs", random_state=model_seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        raw.fit(*examples)
    held_out, truth = beliefs[_TRAINING:], labels[_TRAINING:]
    return float((whitened.predict(held_out) == truth).mean()), raw.score(held_out, truth)


def table(results: dict[Task, Accuracies], readout: int) -> list[list[str]]:
    """A header, then a row for each task. The control goes with the stronger readout."""
    rows = [["N", "D", *(f"K = {clusters}" for clusters in CLUSTERS), "No feedback", "Chance"]]
    for (kinds, length), result in results.items():
        scores = *result.by_clusters[readout], result.control, 100 / kinds
        rows.append([str(kinds), str(length), *(f"{score:.0f}" for score in scores)])
    return [row[:-2] for row in rows] if readout else rows


def draw(results: dict[Task, Accuracies], figure: str, path: Path) -> None:
    with panels(path, len(READOUTS)) as row:
        for readout, axes in enumerate(row):
            for task in FIGURES[figure]:
                scores, label = results[task].by_clusters[readout], "N = {}, D = {}".format(*task)
                (line,) = axes.plot(CLUSTERS, scores, marker="o", label=label)
                axes.axhline(results[task].control, color=line.get_color(), linestyle=":")
            axes.set_xscale("log", base=2)
            axes.set_xticks(CLUSTERS, list(map(str, CLUSTERS)))
            axes.set(title=READOUTS[readout], xlabel="centroids, K", ylim=(0, 103))
            axes.set_ylabel("held-out accuracy, %")
        row[-1].plot([], [], color="grey", linestyle=":", label="No feedback")
        row[-1].legend(loc="upper left", bbox_to_anchor=(1, 1))
