"""Stores what real jobs wrote, for later releases to open. Run it once for each new format:

    python -m tests.compatibility.record localhost:9092 FORMAT

It uses only the command line and the estimators, so it also runs in a checkout of an older release.
Never rewrite the files of a format that has been released.
"""

import gzip
import json
import pickle
import sys
import tempfile
from pathlib import Path

import msgspec

import pipeline
from tests.support import Cluster, start_pipeline, wait_until
from tests.worker.helpers import Job, blobs

CENTRES = [[0, 0], [10, 0], [0, 10]]
RECURRENT = "--algorithm recurrent --clusters 4 --learn-steps 200 --label label"
# Only key-0 has a saved model.
SAVED = {
    "features": ["features[0]", "features[1]"],
    "models": [{"key": "key-0", "centroids": CENTRES}],
}
JOBS = {
    "vq": (1, "--clusters 3"),
    "prcl": (1, "--algorithm prcl --clusters 3 --scale standard"),
    "keyed": (1, "--algorithm srgcl --clusters 3 --scope key --key-ttl 86400"),
    "frozen-keyed": (1, "--freeze --from-model SAVED"),
    "shared": (2, "--algorithm rgcl --clusters 3 --scale standard --label label"),
    "prcl-shared": (2, "--algorithm prcl --clusters 3"),
    "recurrent": (1, RECURRENT),
    "recurrent-keyed": (1, "--algorithm recurrent --clusters 4 --scope key"),
    "recurrent-shared": (2, RECURRENT),
    "recurrent-learning": (2, "--algorithm recurrent --clusters 4 --label label"),
}


def send(job, partitions, count, seed):
    for partition in range(partitions):
        samples = blobs(CENTRES, count, seed).tolist()
        values = [{"features": s, "label": "east" if s[0] > 5 else "west"} for s in samples]
        keys = [b"key-%d" % (n % (3 + seed)) for n in range(count)]
        job.send(values, keys=keys, partition=partition)


def dump(messages):
    return [(m.partition(), m.key(), m.value(), m.timestamp()[1]) for m in messages]


def record(cluster, name, crashes, saved):
    """A job that stopped or crashed; then what the same release made of some more input."""
    partitions, options = JOBS[name]
    options = options.replace("SAVED", str(saved)).split()
    job = Job(cluster, *options, "-X", "session.timeout.ms=6000", partitions=partitions)
    send(job, partitions, 600, seed=0)
    job.catch_up()
    done = 608 if crashes else 600
    if crashes:  # with a log behind the snapshot
        send(job, partitions, 8, seed=1)
        with start_pipeline(*job.worker()):
            wait_until(lambda: len(job.read() + job.read("dead-letters")) == done * partitions)
    stored = {suffix: dump(job.read(suffix)) for suffix in ("checkpoints", "sync")}
    stored |= {"model": json.dumps(job.export()), "done": done}
    send(job, partitions, 60, seed=int(crashes))
    job.catch_up()
    later = [m for m in job.read() if json.loads(m.value())["offset"] >= done]
    inputs = [m for m in cluster.read(job.topic) if m.offset() >= done]
    return stored | {"input": dump(inputs), "results": dump(later)}


def pickled_estimators():
    samples, found = blobs(CENTRES, 400), []
    for name in pipeline.__all__:
        model = getattr(pipeline, name)(3).partial_fit(samples[:300])
        found.append((pickle.dumps(model), model.partial_fit(samples[300:]).labels_.tolist()))
    return found


def write(path, make, *arguments):
    if not path.exists():
        path.write_bytes(gzip.compress(msgspec.msgpack.encode(make(*arguments))))


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"format-{sys.argv[2]}")
    folder.mkdir(exist_ok=True)
    write(folder / "estimators.msgpack.gz", pickled_estimators)
    with tempfile.NamedTemporaryFile("w") as saved:
        json.dump(SAVED, saved)
        saved.flush()
        for name in JOBS:
            for ending in ("stopped", "crashed"):
                arguments = Cluster(sys.argv[1]), name, ending == "crashed", saved.name
                write(folder / f"{name}-{ending}.job.msgpack.gz", record, *arguments)
