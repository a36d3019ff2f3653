import json
import signal
import subprocess
import urllib.request

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from pipeline.sources import iris
from tests.support import free_ports, program, run_pipeline, wait_until
from tests.worker.helpers import Job, blobs, messages

CENTRES = [[0, 0], [10, 0], [0, 10]]


@pytest.mark.parametrize(
    ("source", "model"),
    [
        ("iris", ["--algorithm", "prcl", "--clusters", 3, "--keep", "id"]),
        ("iris", ["--algorithm", "rgcl", "--clusters", 3, "--paper", "--seed", 7]),
        ("sequences", ["--algorithm", "recurrent", "--clusters", 8, "--label", "label"]),
    ],
    ids=["prcl", "rgcl-paper", "recurrent"],
)
def test_a_restarted_worker_gives_exactly_what_fit_gives(cluster, tmp_path, source, model):
    job = Job(cluster, *model)
    for seed in (1, 2):
        job.produce(source, "--count", 4000, "--seed", seed)
        job.catch_up()
    file, saved = tmp_path / "input.jsonl", tmp_path / "model.json"
    inputs = cluster.read(job.topic)
    records = ({**json.loads(m.value()), "key": m.key().decode()} for m in inputs)
    file.write_text("".join(json.dumps(record) + "\n" for record in records))

    fitted = run_pipeline("fit", file, "--key", "key", "--save-model", saved, *model).stdout

    results = job.read()
    assert [result.value().decode() for result in results] == fitted.splitlines()
    assert [result.key() for result in results] == [message.key() for message in inputs]
    assert job.export() == json.loads(saved.read_text())
    watched = run_pipeline("watch", f"{job.topic}.assignments", "--until-caught-up", *job.kafka)
    assert watched.stdout == fitted


def test_kcat_feeds_the_input_and_reads_the_results(cluster):
    job = Job(cluster, "--clusters", 2, "--features", "temp,load")
    kcat = [program("kcat"), "-b", cluster.bootstrap_servers]
    lines = 'a:{"temp": 20, "load": 0.1}\nb:{"temp": 80, "load": 0.9}\nc:{"temp": 21, "load": 0}\n'
    subprocess.run([*kcat, "-P", "-t", job.topic, "-K:"], input=lines, text=True, check=True)
    job.catch_up()

    read = [*kcat, "-C", "-e", "-t", f"{job.topic}.assignments", "-f", "%k %s\n"]
    output = subprocess.check_output([*read, "-X", "isolation.level=read_committed"], text=True)

    found = [(line[0], json.loads(line[2:])["cluster"]) for line in output.splitlines()]
    assert found == [("a", 0), ("b", 1), ("c", 0)]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_a_live_worker_serves_j_and_stops_cleanly(cluster, background, stop):
    job, (port,) = Job(cluster, "--clusters", 3), free_ports(1)
    worker = background(*job.worker("--reference", "iris", "--metrics-port", port))
    worker.wait_for("isolation.level=read_committed")
    job.produce("iris", "--count", 600)
    job.send(["not json", None])
    distances = [result["distance"] for result in job.wait_for_results(600)]
    centroids = np.array(job.export()["models"][0]["centroids"])
    objective = np.linalg.norm(iris.load()[0][:, None] - centroids, axis=2).min(axis=1).sum()
    expected = {
        "pipeline_objective_j": objective,
        "pipeline_objective_samples": 150,
        "pipeline_samples_total": 600,
        "pipeline_distance_total": sum(distances),
        "pipeline_rejected_total": 1,
        "pipeline_skipped_total": 1,
        "pipeline_consumer_lag": 0,
    }

    def scrape():
        text = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
        series = [s for family in text_string_to_metric_families(text) for s in family.samples]
        return {name: sum(s.value for s in series if s.name == name) for name in expected}

    wait_until(lambda: scrape() == pytest.approx(expected), lambda: f"{expected}, not {scrape()}")
    worker.send_signal(stop)
    assert worker.wait() == 0, worker
    assert "Stopped after 600 samples, 1 rejected, 1 skipped" in worker.stderr


def test_a_reused_id_is_announced_and_the_others_keep_theirs(cluster):
    job = Job(cluster, "--clusters", 3, "--half-life", 300)
    job.send(messages(blobs(CENTRES, 3000)))
    job.catch_up()
    before, earlier = job.export()["models"][0], len(job.read("models"))
    job.send(messages(blobs([*CENTRES[:2], [40, 40]], 6000)))
    job.catch_up()

    after = job.export()["models"][0]
    moved = np.linalg.norm(np.subtract(after["centroids"], before["centroids"]), axis=1) > 1
    assert moved.sum() == 1
    assert (np.greater(after["generations"], before["generations"]) == moved).all()
    events = job.results("models")[earlier:]
    last = [event for event in events if event["event"] == "reassignment"][-1]
    assert (last["cluster"], last["generation"]) == (
        moved.argmax(),
        after["generations"][moved.argmax()],
    )
    assert events[-1]["centroids"] == after["centroids"]


def test_an_exported_model_assigns_frozen_in_a_new_job(cluster, tmp_path):
    trained, saved = Job(cluster, "--clusters", 3, "--features", "x,y"), tmp_path / "model.json"
    trained.send([{"x": x, "y": y} for x, y in blobs(CENTRES, 600).tolist()])
    trained.catch_up()
    trained.command("model", "export", "--output", saved)
    centroids = np.array(json.loads(saved.read_text())["models"][0]["centroids"])
    frozen, samples = (
        Job(cluster, "--from-model", saved, "--freeze", partitions=2),
        blobs([[5, 5]], 400),
    )
    for partition in (0, 1):
        frozen.send([{"x": x, "y": y} for x, y in samples.tolist()], partition=partition)

    frozen.catch_up()

    nearest = np.linalg.norm(samples[:, None] - centroids, axis=2).argmin(axis=1).tolist()
    assert [result["cluster"] for result in frozen.results()] == nearest * 2
    assert frozen.export()["models"][0]["centroids"] == centroids.tolist()


def test_show_and_reset(cluster, background):
    job = Job(cluster, "--clusters", 3)
    job.send(messages(blobs(CENTRES, 300)))
    worker = background(*job.worker())
    job.wait_for_results(300)
    assert "1 running worker" in job.command("model", "reset", "--yes", status=1).stderr
    assert worker.stop() == 0
    job.send(messages(blobs(CENTRES, 20)))

    shown = job.command("model", "show").stdout
    assert "300 samples" in shown and "lag 20" in shown
    assert len([line for line in shown.splitlines() if "%" in line]) == 3

    job.command("model", "reset", input="n\n", status=1)
    job.command("model", "reset", input="y\n")
    job.catch_up("--clusters", 2)
    assert [len(result["belief"]) for result in job.results()] == [3] * 300 + [2] * 320


def test_the_demo_needs_no_kafka():
    demo = run_pipeline("demo", "--duration", 4, timeout=240)
    output = demo.stdout

    assert "Partition 0" not in demo.stderr
    assert "keeps nothing" in output and "\x1b" not in output
    summary = output.partition("Summary")[2]
    assert 96 < float(summary.partition(", J ")[2].partition(",")[0]) < 100
    assert "sequences: 0 symbols" not in summary
