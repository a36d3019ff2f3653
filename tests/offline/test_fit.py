import gzip
import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from pipeline import offline
from pipeline.cli.fit import fit
from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.errors import PipelineError, UsageError
from pipeline.formats.codec import Codec, read_results
from pipeline.formats.settings import FormatSettings
from pipeline.formats.setup import find_shape
from pipeline.runtime.task import Task
from pipeline.sources import files

OPTIONS = ("--clusters", "3", "--features", "x,y")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The same 600 records in each kind of file. Those on lines 7 and 11 of the CSV are bad."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x, y = (rng.normal(size=(2, 600)) + 10 * rng.integers(0, 3, 600)).tolist()
    x[5], y[9] = None, float("inf")
    table = pa.table({"id": [f"00{n % 4}" for n in range(600)], "x": x, "y": y})
    pyarrow.csv.write_csv(table, "data.csv")
    pq.write_table(table, "data.parquet", row_group_size=250)
    (tmp_path / "data.jsonl").write_text("".join(json.dumps(r) + "\n" for r in table.to_pylist()))
    return tmp_path


def run(*arguments):
    return CliRunner().invoke(fit, arguments, catch_exceptions=False)


def as_a_worker(path, settings, formats, key):
    """The results of producing a file and consuming it a few messages at a time."""
    chunks = list(files.messages(path, key=key, format=formats.format))
    keys, values = ([x for c in chunks for x in getattr(c, name)] for name in ("keys", "values"))
    shape = find_shape(formats, values, final=True)
    task, results = Task(Engine(settings, shape.width), Codec(formats, shape), 0), []
    for start in range(0, len(values), 37):
        part = slice(start, start + 37)
        offsets = np.arange(len(values))[part]
        output = task.process(task.codec.decode(values[part]), keys[part], offsets)
        results += task.codec.encode(output.columns, output.decoded.origins).values
    return results


@pytest.mark.parametrize("on_missing", ["reject", "impute"])
@pytest.mark.parametrize(
    "options", [{"clusters": 3}, {"clusters": 2, "scope": "key"}, {"algorithm": "recurrent"}]
)
def test_every_kind_of_file_gives_a_workers_results(folder, options, on_missing, monkeypatch):
    monkeypatch.setattr(offline, "_NUMBERS_IN_A_STEP", 1_000)
    settings = ModelSettings(**options)
    formats = FormatSettings(features=("x", "y"), keep=("id", "x"), on_missing=on_missing)
    expected = as_a_worker("data.jsonl", settings, formats, "id")
    assert len(expected) == (598 if on_missing == "reject" else 599)
    for name in ("data.csv", "data.jsonl", "data.parquet"):
        written = []
        offline.fit(name, settings, formats, key="id", write=written.append)
        assert b"".join(written).splitlines() == expected
        assert as_a_worker(name, settings, formats, "id") == expected


@pytest.mark.parametrize("name", ["data.csv", "data.jsonl", "data.parquet"])
def test_arrow_messages_give_the_same_results(folder, name):
    formats = FormatSettings(features=("x", "y"), keep=("id",), format="arrow")
    values = as_a_worker(name, ModelSettings(clusters=3), formats, None)
    rows = [row for value in values for row in read_results(value)]
    for row in rows:
        row["offset"] = row.pop("row")
    assert rows == list(map(json.loads, run(name, *OPTIONS, "--keep", "id").stdout.splitlines()))


def test_the_summary_and_the_outputs(folder):
    outputs = ("--output", "out.jsonl", "--save-model", "model.json", "--plot", "plot.png")
    done = run("data.csv", *OPTIONS, *outputs)
    assert done.stdout == ""
    for words in (
        "Samples: 598",
        "Rejected: 2",
        "line 7: x is missing",
        "line 11: y is out",
        "J: ",
    ):
        assert words in done.stderr
    assert (folder / "out.jsonl").read_text() == run("data.csv", *OPTIONS).stdout
    assert (folder / "plot.png").read_bytes().startswith(b"\x89PNG")
    centroids = json.loads((folder / "model.json").read_text())["models"][0]["centroids"]
    np.testing.assert_allclose(sorted(centroids), [[0, 0], [10, 10], [20, 20]], atol=0.5)

    frozen = ("--from-model", "model.json", "--freeze")
    run("data.parquet", "--features", "x,y", *frozen, "--save-model", "model.json")
    after = json.loads((folder / "model.json").read_text())["models"][0]["centroids"]
    np.testing.assert_allclose(after, centroids)
    with pytest.raises(PipelineError, match="saved model is for the features x, y"):
        run("data.csv", "--features", "y,x", *frozen)


def test_standard_input(folder, request):
    done = subprocess.run(
        [sys.executable, "-m", "pipeline", "fit", "-", *OPTIONS],
        input=gzip.compress((folder / "data.csv").read_bytes()),
        capture_output=True,
        check=True,
        cwd=request.config.rootpath,
    )
    assert done.stdout.decode() == run("data.csv", *OPTIONS).stdout


@pytest.mark.parametrize(
    "wrong",
    [
        ("--output", "./data.csv"),
        ("--save-model", "link"),
        ("--output", "same", "--save-model", "same"),
        ("--scope", "key"),
    ],
)
def test_wrong_usage_touches_nothing(folder, wrong):
    (folder / "link").symlink_to("data.csv")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(UsageError):
        run("data.csv", *OPTIONS, *wrong)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("cut.gz", *OPTIONS), "cut.gz cannot be read"),
        (("data.csv", "--clusters", "3"), "--features x,y"),
        (("data.csv", *OPTIONS, "--key", "none"), "no field 'none'"),
        (
            ("data.csv", *OPTIONS, "--save-model", "no/model.json"),
            "no/model.json cannot be written",
        ),
        (("empty", *OPTIONS), "no samples"),
    ],
)
def test_a_failure_leaves_the_old_output(folder, arguments, words):
    (folder / "cut.gz").write_bytes(gzip.compress((folder / "data.jsonl").read_bytes() * 40)[:-99])
    (folder / "empty").touch()
    (folder / "out").write_text("old")
    before = set(folder.iterdir())
    with pytest.raises(PipelineError, match=words):
        run(*arguments, "--output", "out")
    assert set(folder.iterdir()) == before and (folder / "out").read_text() == "old"
