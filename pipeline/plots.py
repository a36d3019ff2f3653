"""Figures, written to files. matplotlib is an extra, so it is imported only when one is drawn."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
lazy import matplotlib
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from sklearn.utils.extmath import randomized_svd

from pipeline.errors import PipelineError, UsageError
from pipeline.records import Floats, Ints
from pipeline.text import inert

_MOST_POINTS = 20_000
_MOST_NUMBERED = 40  # centroids
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "legend.frameon": False,
    "text.parse_math": False,  # a feature's name may hold dollar signs
}


def check_plot(path: Path) -> None:
    """Fail now, and not after the work, if no figure can be drawn in this file's format."""
    try:
        from matplotlib.backend_bases import FigureCanvasBase
    except ImportError:
        raise PipelineError(
            "Drawing needs matplotlib, which is not installed.",
            "Install the plot extra: pip install 'clustering-pipeline[plot]'",
        ) from None
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise UsageError(f"{path} does not name an image format.", "End it in .png, .svg or .pdf.")


@contextmanager
def panels(path: Path, count: int) -> Iterator[list[Axes]]:
    """A row of axes to draw on, saved to `path` at the end."""
    check_plot(path)
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(1.5 + 5 * count, 4.5), layout="constrained")
        yield list(figure.subplots(1, count, squeeze=False)[0])
        try:
            figure.savefig(path, dpi=110)
        except OSError as error:
            raise PipelineError(
                f"{path} cannot be written: {error.strerror}.", "Give another path."
            ) from error


def plot_fit(
    path: Path,
    samples: Floats,
    clusters: Ints,
    centroids: Floats,
    objective_by_step: Sequence[tuple[int, float]],
    feature_names: Sequence[str],
) -> None:
    """The samples coloured by cluster, beside J at some steps, given as (samples seen, J).

    More than two features are projected on their first two principal components.
    """
    shown = np.flatnonzero(np.isfinite(samples).all(axis=1))
    shown = shown[:: len(shown) // _MOST_POINTS + 1]
    samples, clusters = samples[shown], clusters[shown]
    centroids = np.reshape(centroids, (-1, samples.shape[1]))
    names = [inert(name) for name in feature_names]
    if samples.shape[1] == 1:
        samples = np.column_stack([samples, clusters])
        centroids = np.column_stack([centroids, np.arange(len(centroids))])
        names.append("cluster")
    elif samples.shape[1] > 2:
        samples, centroids = _project(samples, centroids)
        names = ["first principal component", "second principal component"]

    with panels(Path(path), 2) as (left, right):
        # tab20 pairs each hue with a pale one; use the ten strong ones first.
        colours = 2 * clusters % 20 + clusters // 10 % 2
        size = 14 if len(samples) < 2_000 else 3
        x, y = samples.T
        left.scatter(x, y, c=colours, cmap="tab20", vmin=0, vmax=19, s=size, linewidths=0)
        left.scatter(
            centroids[:, 0], centroids[:, 1], marker="X", c="black", edgecolors="white", s=90
        )
        for cluster, point in enumerate(centroids if len(centroids) <= _MOST_NUMBERED else ()):
            left.annotate(str(cluster), point, (5, 5), textcoords="offset points", weight="bold")
        left.set(title="Clusters on arrival, and final centroids", xlabel=names[0], ylabel=names[1])
        right.plot(*np.reshape(objective_by_step, (-1, 2)).T, marker=".")
        right.set(title="J: the sum of distances to the nearest centroid", xlabel="samples seen")


def _project(samples: Floats, centroids: Floats) -> tuple[Floats, Floats]:
    if len(samples) < 3:
        return samples[:, :2], centroids[:, :2]
    centre = samples.mean(axis=0)
    axes = randomized_svd(samples - centre, 2, random_state=0)[2].T
    return (samples - centre) @ axes, (centroids - centre) @ axes
