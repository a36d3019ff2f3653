"""What a rule is told."""

from typing import NamedTuple

from pipeline.records import Floats

PAPER_RATE = 0.1


class Step(NamedTuple):
    """The paper's constants suit data near the origin, in units near 1. Ours follow the data."""

    rate: float  # a
    distance: float  # from the sample to the winner
    chance: float  # a random number in [0, 1)
    scale: float  # of distances; 1 in the paper
    centre: Floats  # of the data; the origin in the paper
    damping: float  # of any decay; 1 in the paper
