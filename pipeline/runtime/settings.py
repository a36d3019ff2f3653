"""Which topics a job has, and how a worker runs."""

import re
from dataclasses import dataclass

from pipeline.errors import UsageError
from pipeline.options import option


def _topic(holds: str, suffix: str) -> str | None:
    topic: str | None = option(None, f"{holds}  [default: JOB.{suffix}]", metavar="TOPIC")
    return topic


@dataclass(frozen=True, kw_only=True)
class JobSettings:
    input: str | None = option(None, "The topic to cluster.", metavar="TOPIC")
    name: str | None = option(None, "The job's name.  [default: its input topic]", metavar="JOB")
    assignments_topic: str | None = _topic("Results.", "assignments")
    dead_letters_topic: str | None = _topic("Messages that cannot be used.", "dead-letters")
    models_topic: str | None = _topic("Prototypes and cluster events.", "models")
    checkpoints_topic: str | None = _topic("Each partition's state.", "checkpoints")
    sync_topic: str | None = _topic("What workers tell each other.", "sync")

    def resolve(self) -> Job:
        name = self.name or self.input
        if not name:
            raise UsageError("No job was named.", "Give --input TOPIC or --name JOB.")
        return Job(
            name=name,
            assignments=self.assignments_topic or f"{name}.assignments",
            dead_letters=self.dead_letters_topic or f"{name}.dead-letters",
            models=self.models_topic or f"{name}.models",
            checkpoints=self.checkpoints_topic or f"{name}.checkpoints",
            sync=self.sync_topic or f"{name}.sync",
            input=self.input or "",
        )


@dataclass(frozen=True, kw_only=True)
class Job:
    """A job's name and topics. Only a worker needs to be told the input."""

    name: str
    input: str
    assignments: str
    dead_letters: str
    models: str
    checkpoints: str
    sync: str

    def __post_init__(self) -> None:
        topics = self.written_topics
        for name in filter(None, [self.name, self.input, *topics]):
            check_topic_name(name)
        if len({self.input, *topics}) <= len(topics):
            raise UsageError("Two of the job's topics have one name.", "Give each its own.")

    @property
    def written_topics(self) -> list[str]:
        return [self.assignments, self.dead_letters, self.models, self.checkpoints, self.sync]

    @property
    def group(self) -> str:
        return f"pipeline.{self.name}"


def check_topic_name(name: str) -> None:
    if name in (".", "..") or not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        raise UsageError(
            f"Kafka does not allow the name {name!r}.",
            "Use up to 249 letters, digits, dots, underscores and hyphens.",
        )


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    until_caught_up: bool = option(False, "Stop once the job has done what is in the topic now.")
    skip_lost_input: bool = option(False, "Go on past input that retention has removed.")
    commit_interval: float = option(0.1, "Time between commits.", metavar="SECONDS")
    reference: str | None = option(
        None, "Measure J over these samples, not over the latest ones.", metavar="iris|FILE"
    )

    def __post_init__(self) -> None:
        if not 0.001 <= self.commit_interval <= 2:
            raise UsageError("--commit-interval is out of range.", "Give 0.001 to 2 seconds.")
