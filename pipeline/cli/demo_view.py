"""What the demo shows: a live view on a terminal, or a plain line a second."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import click
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.text import Text

from pipeline.cli.topic_view import TopicView, sparkline
from pipeline.local.demo import DemoJob
from pipeline.runtime.throttle import Throttle

_CHART_WIDTH = 48
_RECENT_UPDATES = 20  # about two seconds


class DemoView:
    def __init__(self, iris: DemoJob, sequences: DemoJob) -> None:
        self.topics = {
            iris.name: TopicView(f"{iris.name}.assignments", latest=2),
            sequences.name: TopicView(f"{sequences.name}.assignments", latest=2, most_clusters=3),
        }
        self._iris = iris
        self._sequences = sequences
        self._objectives: list[float] = []
        self._accuracies: list[float] = []
        self._scores: deque[tuple[float, float]] = deque([(0, 0)], maxlen=_RECENT_UPDATES)
        self._console = Console()
        self._lines = Throttle()
        self._began = time.monotonic()

    @contextmanager
    def showing(self) -> Iterator[None]:
        self._began = time.monotonic()
        is_live = self._console.is_terminal
        with Live(self, console=self._console, refresh_per_second=5) if is_live else nullcontext():
            yield

    def update(self) -> None:
        if objective := self._iris.total("pipeline_objective_j"):
            self._objectives.append(objective)
        scored = self._sequences.total("pipeline_predictions_total") or 0
        correct = self._sequences.total("pipeline_correct_predictions_total") or 0
        self._scores.append((scored, correct))
        scored_before, correct_before = self._scores[0]
        if scored > scored_before:
            self._accuracies.append((correct - correct_before) / (scored - scored_before))
        if not self._console.is_terminal and self._objectives and self._lines.is_due:
            self._lines.rest(1)
            click.echo(f"{time.monotonic() - self._began:4.0f} s  {'  |  '.join(self._status())}")

    def summarise(self) -> None:
        iris, sequences = self._status()
        fall = f", down from {self._objectives[0]:.1f}" if self._objectives else ""
        click.echo(f"\nSummary\n  {iris}{fall}\n  {sequences}")
        click.echo(
            "Next, your own topic: pipeline worker --input TOPIC --features A,B --clusters 3"
        )

    def __rich__(self) -> RenderableType:
        objectives, accuracies = self._objectives.copy(), self._accuracies.copy()
        iris = Text("J  waiting for the first samples")
        if objectives:
            chart = _chart(objectives, min(objectives), max(objectives))
            iris = Text.assemble("J  ", (chart, "cyan"), f"  {objectives[0]:.1f} → ")
            iris.append(f"{objectives[-1]:.1f}", "bold")
        detection = Text("detection  learning the sequences")
        if accuracies:
            detection = Text.assemble("detection  ", (_chart(accuracies, 0.5, 1), "green"))
            detection.append(f"  {accuracies[-1]:.0%}", "bold")
        return Group(
            _panel("Iris through PRCL", iris, self.topics[self._iris.name]),
            _panel("Sequences through recurrent clustering", detection, self.topics["sequences"]),
        )

    def _status(self) -> tuple[str, str]:
        sizes = self.topics[self._iris.name].sizes.copy()
        listed = "/".join(str(sizes[cluster]) for cluster in sorted(sizes))
        objective = f"{self._objectives[-1]:.1f}" if self._objectives else "not yet measured"
        symbols = self.topics[self._sequences.name].sizes.copy().total()
        accuracy = f"{self._accuracies[-1]:.1%}" if self._accuracies else "not yet scored"
        return (
            f"iris: {sizes.total():,} samples, cluster sizes {listed or 0}, J {objective}",
            f"sequences: {symbols:,} symbols, recent detection accuracy {accuracy}",
        )


def _chart(values: list[float], low: float, high: float) -> str:
    stride = -(-len(values) // _CHART_WIDTH)
    return sparkline(values[::stride], low, high)


def _panel(title: str, headline: Text, topic: TopicView) -> Panel:
    return Panel(Group(headline, topic), title=title, title_align="left", width=80)
