"""What a model is, and how it learns. A job keeps these settings for life."""

import math
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Literal

from pipeline.clustering.rates import parse_schedule
from pipeline.clustering.registry import ALGORITHMS
from pipeline.errors import UsageError
from pipeline.limits import MAX_CLUSTERS, MAX_KEYS
from pipeline.options import check_choices, choices_of, flag_of, option

_FOR_ALL = ("algorithm", "clusters", "seed", "freeze")
_LARGEST = 2**63 - 1
_RANGES = {
    "clusters": (1, MAX_CLUSTERS),
    "half_life": (1, 10**15),
    "seed": (-_LARGEST, _LARGEST),
    "learn_steps": (1, _LARGEST),
    "max_keys": (1, MAX_KEYS),
}


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    algorithm: str = option("vq", "How to cluster.", choices=ALGORITHMS)
    clusters: int | None = option(
        None, "Number of clusters. Required, except for recurrent (32).", metavar="K"
    )
    scope: Literal["shared", "key"] = option("shared", "One model for the job, or one per key.")
    scale: Literal["none", "standard", "unit"] = option(
        "none", "Standardise each feature, or give each sample unit length (for embeddings)."
    )
    learning_rate: str = option(
        "auto", "auto, a number, or a schedule such as 0.5:500,0.1.", metavar="RATE"
    )
    half_life: int | None = option(
        None, "Samples after which old data counts half. Shorter follows drift faster.", metavar="N"
    )
    seed: int = option(0, "Seed of the random numbers.", metavar="S")
    paper: bool = option(False, "The paper's rule and constants, with none of our additions.")
    freeze: bool = option(False, "Assign without learning. Needs --from-model.")
    track: Literal["value", "key"] = option("value", "What a PRCL reward follows.")
    leak: float = option(0.0, "Recurrent: the share of the previous belief that is kept.")
    learn_steps: int | None = option(
        None, "Recurrent: stop learning after this many symbols (400 a cluster).", metavar="N"
    )
    max_keys: int = option(
        1_000_000, "Keys held for each partition; the least recently seen goes first.", metavar="N"
    )
    key_ttl: float | None = option(
        None, "Drop keys idle for this long, by message timestamps.", metavar="SECONDS"
    )

    @property
    def n_clusters(self) -> int:
        return self.clusters or ALGORITHMS[self.algorithm].clusters or 0

    @property
    def is_sequential(self) -> bool:
        return ALGORITHMS[self.algorithm].is_sequential

    @property
    def uses_keys(self) -> bool:
        """Whether results depend on message keys, which the engine must then be given."""
        return "key" in (self.scope, self.track) or self.is_sequential

    def __post_init__(self) -> None:
        check_choices(self)
        for field in fields(self):
            if field.name in _RANGES and (value := getattr(self, field.name)) is not None:
                low, high = _RANGES[field.name]
                if not (isinstance(value, Integral) and low <= int(value) <= high):
                    raise UsageError(
                        f"{flag_of(field)} is {value!r}.",
                        f"Give a whole number from {low:,} to {high:,}.",
                    )
        parse_schedule(self.learning_rate)
        if not 0 <= self.leak < 1:
            raise UsageError(f"--leak is {self.leak}.", "Give 0 or more, and less than 1.")
        if self.key_ttl is not None and not 0 < self.key_ttl < math.inf:
            raise UsageError(f"--key-ttl is {self.key_ttl}.", "Give a positive number of seconds.")
        self._check_combinations()

    def _check_combinations(self) -> None:
        if not self.n_clusters:
            raise UsageError(
                "The number of clusters is not given.", "Add --clusters K, such as --clusters 3."
            )
        for field in fields(self):
            value = getattr(self, field.name)
            flag = f"{flag_of(field)} {value}" if choices_of(field) else flag_of(field)
            is_given = value != field.default and field.name not in _FOR_ALL
            if is_given and flag not in ALGORITHMS[self.algorithm].options:
                raise UsageError(
                    f"{flag} does not apply to --algorithm {self.algorithm}.",
                    "Leave it out, or choose another algorithm.",
                )
        if self.paper and self.half_life is not None:
            raise UsageError("The papers' rules have no half-life.", "Drop --half-life or --paper.")
        if self.key_ttl is not None and not (self.uses_keys or self.algorithm == "prcl"):
            raise UsageError(
                "--key-ttl has nothing to drop: this job keeps no state for its keys.",
                "Leave it out, or add --scope key.",
            )
