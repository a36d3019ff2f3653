import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.checkpoint import framing, journal
from pipeline.checkpoint.framing import Blobs, split
from pipeline.checkpoint.journal import Journal
from pipeline.checkpoint.log import Learn
from pipeline.checkpoint.manifest import Manifest, fixed_fields
from pipeline.clustering.settings import ModelSettings
from pipeline.errors import PipelineError
from pipeline.formats.settings import FormatSettings
from pipeline.formats.shape import Feature, Shape
from pipeline.records import Batch

KEYED = Manifest(
    topic="t",
    topic_id="id",
    starts=[0],
    first_partition=0,
    settings=ModelSettings(clusters=3, scope="key", max_keys=40, key_ttl=1),
    fields=fixed_fields(FormatSettings()),
    shape=Shape((Feature("features", "features", 2),)),
)


def commit(writer, topic, size, random):
    start = writer.head.next_offset
    keys = [b"%d" % key for key in random.integers(50, size=size)]
    batch = Batch(random.normal(size=(size, 2)), keys, np.arange(start, start + size) * 10)
    writer.log(Learn.of(batch, writer.engine.process(batch)))
    writer.head.next_offset += size
    records = writer.records()
    for record in records:
        topic.add(*record)
    return records


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.tuples(st.integers(1, 400), st.booleans()), min_size=1, max_size=25))
def test_every_commit_restores_whole_even_amid_a_long_snapshot(commits):
    topic, random = Blobs(), np.random.default_rng(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(framing, "PIECE_BYTES", 2000)
        patch.setattr(journal, "PIECES_PER_COMMIT", 3)
        writer = Journal(KEYED, 0, 1, topic)
        for size, crashes in commits:
            commit(writer, topic, size, random)
            restored = Journal(KEYED, 0, 1, topic)
            assert restored.engine.snapshot() == writer.engine.snapshot()
            assert restored.head == writer.head
            writer = restored if crashes else writer
        while writer.has_backlog:
            for record in writer.records():
                topic.add(*record)

    left = sum(len(value) for key, value in topic.records.items() if key != b"head/0")
    assert left == writer.stored_bytes  # nothing that a crash orphaned stays behind


def test_what_is_stored_stays_within_twice_the_state():
    topic, random = Blobs(), np.random.default_rng(0)
    writer = Journal(KEYED, 0, 1, topic)
    for _ in range(300):
        commit(writer, topic, 20, random)
        assert sum(map(len, topic.records.values())) < 2.2 * len(writer.engine.snapshot())


def test_any_lost_or_altered_record_is_noticed():
    topic, random = Blobs(), np.random.default_rng(0)
    writer = Journal(KEYED, 0, 1, topic)
    for size in (2000, 5, 5):
        commit(writer, topic, size, random)
    assert sorted(topic.records) == [b"head/0", b"log/2/0", b"log/3/0", b"snapshot/1/0"]

    for key, value in topic.records.items():
        for replacement in (None, value[:-1], value[:-1] + bytes([value[-1] ^ 1]), b""):
            harmed = Blobs()
            harmed.records = topic.records.copy()
            with pytest.raises(PipelineError, match="damaged"):
                harmed.add(key, replacement)
                Journal(KEYED, 0, 1, harmed)


def test_the_tail_of_a_replaced_value_is_not_mistaken_for_a_value(monkeypatch):
    monkeypatch.setattr(framing, "PIECE_BYTES", 4)
    compacted = Blobs()

    assert compacted.add(*split("model", b"an old model")[-1]) == "model"
    assert not compacted.is_whole("model")
    assert [compacted.add(*piece) for piece in split("model", b"newer")] == [None, "model"]
    assert compacted.is_whole("model") and compacted.get("model") == b"newer"
