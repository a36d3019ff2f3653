"""Kernels as plain Python, and the cache of compiled ones."""

import json
import sys

import pytest

from pipeline.state.table import pack_keys
from tests.support import run_pipeline
from tests.support.processes import ROOT, Process
from tests.worker.helpers import blobs


@pytest.mark.parametrize(
    "options",
    [
        "--algorithm srgcl --scale standard",
        "--algorithm prcl --scope key --keep id",
        "--algorithm recurrent --learn-steps 50 --label id",
    ],
)
def test_without_the_compiler_results_are_the_same(tmp_path, options):
    samples = blobs([[0] * 37, [1e-5] * 37, [9] * 37], 120).tolist()
    file = tmp_path / "samples.jsonl"
    file.write_text(
        "\n".join(json.dumps({"id": n % 3, "features": s}) for n, s in enumerate(samples))
    )
    command = ("fit", file, "--clusters", 3, "--key", "id", *options.split())

    plain = run_pipeline(*command, env={"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": str(tmp_path)})

    assert plain.stdout == run_pipeline(*command).stdout
    assert list(tmp_path.iterdir()) == [file]


def compiles_anew(folder):
    code = "from pipeline.state.table import pack_keys; print(pack_keys([b'a']).hashes)"
    env = {"NUMBA_CACHE_DIR": str(folder), "NUMBA_DEBUG_CACHE": "1"}
    with Process([sys.executable, "-c", code], env=env, cwd=ROOT) as process:
        assert process.wait() == 0, process
    assert process.stdout.endswith(f"{pack_keys([b'a']).hashes}\n")
    return "data loaded" not in process.stdout


def test_a_damaged_cache_heals_itself(tmp_path):
    def flipped(data):
        return data[:3000] + bytes([data[3000] ^ 1]) + data[3001:]

    assert compiles_anew(tmp_path)
    for spoil in (lambda data: b"", lambda data: data[:-100], flipped):
        for file in tmp_path.iterdir():
            file.write_bytes(spoil(file.read_bytes()))
        assert compiles_anew(tmp_path)
    assert not compiles_anew(tmp_path)


def test_a_cache_that_cannot_be_written_stops_nothing(tmp_path):
    (tmp_path / "file").touch()
    assert compiles_anew(tmp_path / "file" / "kernels")
