"""Rows that a replica sends to be learned from, in summaries that may be skipped or seen twice."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.state.arrays import State


class Outbox:
    """The latest rows of some columns, and a count of all that were ever added.

    The count numbers the rows, so the reader knows which it has had, and nothing need be
    acknowledged. Rows that pass through between two summaries are simply not learned from.
    """

    def __init__(self, capacity: int, **empty_columns: NDArray[Any]) -> None:
        self.capacity = capacity
        self._columns = empty_columns
        self._added = 0

    def add(self, **columns: NDArray[Any]) -> None:
        latest = slice(-self.capacity, None)
        self._added += len(next(iter(columns.values())))
        self._columns = {
            name: np.concatenate([rows, columns[name][latest]])[latest]
            for name, rows in self._columns.items()
        }

    def clear(self) -> None:
        self._columns = {name: rows[:0].copy() for name, rows in self._columns.items()}

    @property
    def nbytes(self) -> int:
        return sum(rows.nbytes for rows in self._columns.values())

    def state(self) -> State:
        return {"added": self._added, **self._columns}

    def load(self, state: State) -> None:
        self._added = state["added"]
        self._columns = {name: state[name] for name in self._columns}


def collect(
    outboxes: Mapping[int, State], receipts: NDArray[np.int64] | None
) -> tuple[State, NDArray[np.int64]]:
    """The rows that are new since `receipts`, with a column `partition`, and the next receipts.

    Partitions are dealt together evenly, each in its own order, so that none is learned last.
    """
    received: dict[int, int] = {} if receipts is None else dict(receipts.tolist())
    parts, positions = [], []
    for partition, outbox in sorted(outboxes.items()):
        columns = {name: rows for name, rows in outbox.items() if name != "added"}
        added, present = outbox["added"], len(next(iter(columns.values())))
        new = min(max(added - received.get(partition, 0), 0), present)
        received[partition] = max(added, received.get(partition, 0))
        parts.append({name: rows[present - new :] for name, rows in columns.items()})
        parts[-1]["partition"] = np.full(new, partition)
        positions.append(np.linspace(0, 1, new))
    receipts = np.array(sorted(received.items()), np.int64).reshape(-1, 2)
    if not parts:
        return {"partition": np.empty(0, np.int64)}, receipts
    order = np.concatenate(positions).argsort(kind="stable")
    return {name: np.concatenate([p[name] for p in parts])[order] for name in parts[0]}, receipts
