"""How often a recurring chore may run."""

import time


class Throttle:
    def __init__(self) -> None:
        self._next = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next

    def rest(self, seconds: float) -> None:
        self._next = time.monotonic() + seconds
