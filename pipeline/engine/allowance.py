"""The back-pressure that keeps a backlog from racing past a shared model that is not yet good."""

import sys
from dataclasses import dataclass

from pipeline.clustering.clusterer import Quota

_MOST_WAITS = 9


@dataclass
class Allowance:
    """What is left of a stage's quota.

    The quota grows each time that it is used up, and is lifted after a few such waits, so that a
    model which never matures costs a backlog only seconds.
    """

    spent: int = 0  # samples since the last model
    waits: int = 0

    def left(self, quota: Quota | None) -> int:
        if quota is None or self.waits >= _MOST_WAITS:
            return sys.maxsize
        grown: int = min(quota.first * quota.growth**self.waits, quota.most)
        return max(0, max(quota.first, grown) - self.spent)

    def renew(self, quota: Quota | None) -> None:
        """A model has come. `quota` is the one that held until now."""
        self.waits = self.waits + (self.left(quota) == 0) if quota else 0
        self.spent = 0
