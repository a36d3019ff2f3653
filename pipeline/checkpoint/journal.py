"""One partition's checkpoint: a snapshot of its engine, and a log of the steps since.

Results depend only on the order of samples, so replaying the log rebuilds the very same state. A
new snapshot replaces both once they hold as much waste as state. That bounds what is stored, and
the time to restore it, at twice the state, and keeps the cost of a commit in proportion to its
samples however many keys there are.
"""

import msgspec

from pipeline.checkpoint.framing import Blobs, Piece, split
from pipeline.checkpoint.log import Entry, LogStep
from pipeline.checkpoint.manifest import Manifest
from pipeline.checkpoint.replay import Replay
from pipeline.errors import RESET, PipelineError
from pipeline.formats.setup import ShapeCheck
from pipeline.records import Reassignment

# A larger snapshot is spread over several commits, so that none nears the transaction timeout.
# It goes faster where that is needed to outpace the log.
PIECES_PER_COMMIT = 8


class Head(msgspec.Struct, kw_only=True):
    """Written last in every commit. It names the records that make up the state."""

    job: str
    next_offset: int
    partitions: int  # of the input
    snapshot: int = 0  # the last entry that the snapshot includes; 0 if there is no snapshot
    entries: int = 0  # numbered without gaps, so that a lost one is noticed
    shape_check: ShapeCheck | None = msgspec.field(default=None, name="probation")


class Journal:
    def __init__(
        self, manifest: Manifest, partition: int, partitions: int | None, stored: Blobs
    ) -> None:
        """Restore the engine from `stored`, or begin a partition that has no checkpoint.

        `partitions` is how many the input has now, or None to take the checkpoint's word.
        """
        self.is_new = not stored.records
        self.head = Head(
            job=manifest.id,
            next_offset=manifest.starts[partition] if partition < len(manifest.starts) else 0,
            partitions=partitions or 1,
            shape_check=ShapeCheck() if partition == manifest.first_partition else None,
        )
        if not self.is_new:
            self.head = stored.parse("head", Head)
        if self.head.job != manifest.id:
            raise foreign_checkpoint()
        self.engine = manifest.engine(self.head.partitions)
        self._steps: list[LogStep] = []
        self._unsent: list[Piece] = []  # the rest of a snapshot that is being written
        self._unsent_entry = 0
        self._wants_snapshot = stored.is_outdated()
        self._must_snapshot = False  # whole, in the very next commit
        self._state_bytes = 0  # of the engine, at the snapshot
        self._costs: dict[int, int] = {}  # of each entry in the log
        self._sizes: dict[bytes, int] = {}  # of each record that the head names
        #: Ids that the restore has given a new generation, which the next commit must announce.
        self.reassignments = self._restore(stored)
        # A worker that died may have left part of a snapshot.
        self._garbage = sorted(stored.records.keys() - self._sizes.keys() - {b"head/0"})
        self.previous_partitions = self.head.partitions
        partitions = partitions or self.head.partitions
        if manifest.is_shared(partitions) != manifest.is_shared(self.head.partitions):
            # The log means something else to a replica, so the next head must not name it.
            snapshot, self.engine = self.engine.snapshot(), manifest.engine(partitions)
            self.engine.load(snapshot)
            self._wants_snapshot = self._must_snapshot = True
        self.head.partitions = partitions

    @property
    def stored_bytes(self) -> int:
        return sum(self._sizes.values())

    def log(self, step: LogStep) -> None:
        """Note a step that the engine has taken."""
        self._steps.append(step)

    def request_snapshot(self) -> None:
        """Have a snapshot replace any log. It is whole once there is no backlog."""
        self._wants_snapshot |= bool(self._steps or self._costs)

    @property
    def has_backlog(self) -> bool:
        """Whether there is something to write even though the input has not moved."""
        return bool(self._steps or self._unsent or self._garbage or self._wants_snapshot)

    def records(self) -> list[Piece]:
        """What the next transaction must write. If that fails, restore a new journal."""
        records = self._entry() if self._steps or self._wants_snapshot else []
        records += self._snapshot_pieces(max(PIECES_PER_COMMIT, 2 * len(records)))
        records += [(key, None) for key in self._garbage]
        self._garbage = []
        return records + split("head", msgspec.json.encode(self.head))

    def _entry(self) -> list[Piece]:
        self.head.entries += 1
        entry, self._steps = Entry(self.engine.clusterer.rules_version, self._steps), []
        cost, state_bytes = entry.cost(self.engine.width), self.engine.nbytes
        waste = sum(self._costs.values()) + cost + max(0, self._state_bytes - state_bytes)
        if self._wants_snapshot or (waste > state_bytes and not self._unsent):
            self._wants_snapshot = False
            self._unsent_entry, self._state_bytes = self.head.entries, state_bytes
            self._unsent = split(f"snapshot/{self.head.entries}", self.engine.snapshot())
            if self._must_snapshot or len(self._unsent) <= PIECES_PER_COMMIT:
                return []
        self._costs[self.head.entries] = cost
        return self._counted(split(f"log/{self.head.entries}", msgspec.msgpack.encode(entry)))

    def _snapshot_pieces(self, count: int) -> list[Piece]:
        count = len(self._unsent) if self._must_snapshot else count
        pieces, self._unsent = self._counted(self._unsent[:count]), self._unsent[count:]
        if pieces and not self._unsent:
            self._switch_to(self._unsent_entry)
        return pieces

    def _switch_to(self, snapshot: int) -> None:
        self.head.snapshot, self._must_snapshot = snapshot, False
        self._costs = {entry: cost for entry, cost in self._costs.items() if entry > snapshot}
        needed = {f"snapshot/{snapshot}", *(f"log/{entry}" for entry in self._costs)}
        self._garbage += [k for k in self._sizes if k.decode().rpartition("/")[0] not in needed]
        self._sizes = {key: self._sizes[key] for key in self._sizes.keys() - self._garbage}

    def _counted(self, records: list[Piece]) -> list[Piece]:
        self._sizes |= {key: len(value or b"") for key, value in records}
        return records

    def _restore(self, stored: Blobs) -> list[Reassignment]:
        def read(name: str) -> bytes:
            self._sizes |= {key: len(stored.records.get(key, b"")) for key in stored.keys(name)}
            return stored.get(name)

        if self.head.snapshot:
            self.engine.load(read(f"snapshot/{self.head.snapshot}"))
            self._state_bytes = self.engine.nbytes
        replay = Replay(self.engine)
        for number in range(self.head.snapshot + 1, self.head.entries + 1):
            entry = Entry.decode(read(f"log/{number}"))
            replay.take(entry)
            self._costs[number] = entry.cost(self.engine.width)
            self._wants_snapshot |= entry.rules != self.engine.clusterer.rules_version
        step, reassignments = replay.reconcile()
        if step:
            self.log(step)
            self.request_snapshot()
        return reassignments


def foreign_checkpoint() -> PipelineError:
    return PipelineError(
        "The checkpoints belong to another job, or the job's sync topic has been deleted.",
        f"Give the job's own --checkpoints-topic and --sync-topic. {RESET}",
    )
