"""The stage that says how unusual each sample is: its distance, in its cluster's usual radii."""

import numpy as np

from pipeline.native.jit import loop
from pipeline.records import Assignments, Floats

ANOMALOUS = 3  # a score above this is counted as an anomaly
_HIGHEST = 1e300


def score(assignments: Assignments, is_sequential: bool) -> Floats:
    """0 where a cluster has no radius yet."""
    scores = np.empty(len(assignments.variances))
    _in_radii(assignments.squared_distances, assignments.variances, is_sequential, scores)
    return scores


@loop
def _in_radii(squared: Floats, variances: Floats, root_last: bool, scores: Floats) -> None:
    for row in range(len(scores)):
        # The two differ in the last digit, and each algorithm's results stay the same to the byte.
        if root_last:
            radii = np.sqrt(squared[row] / variances[row])
        else:
            radii = min(np.sqrt(squared[row]) / np.sqrt(variances[row]), _HIGHEST)
        scores[row] = radii if variances[row] > 0 else 0.0
