"""Tells a stream that has changed from one that is steady, a window of samples at a time."""

import numpy as np

from pipeline.clustering.sketch.cells import NO_CELL, Sketch
from pipeline.native.jit import routine

DRIFT = np.dtype(
    [
        ("window", "i8"),  # the number of the current window
        ("window_samples", "i8"),
        ("kept_window", "i8"),  # everything before this window has been forgotten
        ("distinct", "i1"),  # most clusters are groups that stand apart
        ("spare", "i1"),  # some group is cut in two, so an id could be freed
        ("settled", "i1"),  # they have been so on a steady stream
        ("patient", "i1"),  # an id is not moved before a window has shown which group is gone
        ("holding", "i1"),  # that window is now being collected
        ("changed", "i1"),  # the last window was unlike the past
        ("may_forget", "i1"),
        ("trial", "i1"),  # the next review decides whether to forget the past
    ]
)
_MANY = 5  # clusters
_LONG = 20_000  # samples


@routine
def open_window(sketch: Sketch) -> None:
    sketch.drift.window += 1
    sketch.drift.window_samples = 0
    for index in range(sketch.head.used):
        sketch.cells[index].recent = 0.0


@routine
def close_window(sketch: Sketch, samples: int, forgets: bool, expects_drift: bool) -> None:
    """Compare the window with all `samples` so far. If it must be judged, keep it for a trial."""
    drift, cells, clusters = sketch.drift, sketch.cells, len(sketch.first_cells)
    recent = weight = 0.0
    for index in range(sketch.head.used):
        recent += cells[index].recent
        weight += cells[index].weight
    changed, active, steady = False, 0, 0
    for cluster in range(clusters):
        surprise, count, hits = 0.0, 0, 0.0
        index = sketch.first_cells[cluster]
        while index != NO_CELL:
            found, expected = cells[index].recent, cells[index].weight * recent / weight
            surprise += (found - expected) * (found - expected) / (found + expected)
            count, hits, index = count + 1, hits + found, cells[index].next
        # On a steady stream each cell adds about a half.
        surprising = surprise > count / 2 + 4 * np.sqrt(np.float64(count)) + 8
        changed |= surprising
        active += hits > 0
        steady += 5 * hits * clusters > recent and not surprising

    # A stream that is sorted by group never gets here, and so is never forgotten early.
    calm = drift.window > 0 and not changed and 3 * active >= 2 * clusters
    if calm and (drift.distinct or expects_drift):
        drift.settled = drift.patient = True
    drift.trial = drift.holding or (drift.settled and drift.changed and changed)
    drift.changed = changed
    # A short stream whose few groups all change at once may only be sorted by a class of its own.
    believable = steady > 0 or clusters >= _MANY or samples >= _LONG
    drift.may_forget = forgets and believable
    if not drift.trial:
        open_window(sketch)
