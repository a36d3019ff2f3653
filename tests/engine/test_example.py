import json
import shutil

from tests.engine import example
from tests.support import ROOT, run_pipeline
from tests.support.memory import JOB, Broker, Worker
from tests.worker.helpers import blobs


def test_one_file_and_one_line_add_a_clusterer_to_fit_and_the_worker(tmp_path, with_example):
    shutil.copytree(ROOT / "pipeline", tmp_path / "pipeline")
    (tmp_path / example.PATH).write_text(example.SOURCE)
    registry, opening = tmp_path / "pipeline/clustering/registry.py", "ALGORITHMS = {\n"
    registry.write_text(registry.read_text().replace(opening, opening + example.REGISTRY_LINE))
    samples = blobs([[0, 0], [20, 0]], 300, seed=1)
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, samples.tolist())))

    options = ("--algorithm", "macqueen", "--clusters", 2)
    fitted = run_pipeline("fit", "in.jsonl", *options, cwd=tmp_path).stdout

    broker = Broker().create_job(algorithm="macqueen", clusters=2)
    for part in (samples[:290], samples[290:295], samples[295:]):  # each after a crash
        broker.send(part)
        Worker(broker).catch_up()
    results = broker.read(JOB.assignments)
    assert results == list(map(json.loads, fitted.splitlines()))
    pairs = {(result["cluster"], x > 10) for result, (x, _) in zip(results, samples, strict=True)}
    assert len(pairs) == 2
