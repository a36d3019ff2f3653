"""Builds the peers on first use, in the user's cache and apart from the package's environment."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from pipeline.errors import PipelineError

BENCHMARKS = Path(__file__).parent.parent


@cache
def peer_python() -> Path:
    """Quix Streams pins its own confluent-kafka, and its store has no build for Python 3.15."""
    requirements = BENCHMARKS / "requirements.txt"

    def build(folder: Path) -> None:
        _run("python3.14", "-m", "venv", folder)
        _run(folder / "bin/python", "-m", "pip", "install", "--quiet", "-r", requirements)

    return _cached("python", [requirements], build) / "bin/python"


@cache
def streams_classpath() -> str:
    project = BENCHMARKS / "peers/streams"

    def build(folder: Path) -> None:
        shutil.copytree(project, folder)
        _run("mvn", "-B", "-q", "-f", folder, "compile", "dependency:copy-dependencies")

    sources = [project / "pom.xml", *sorted(project.rglob("*.java"))]
    target = _cached("streams", sources, build) / "target"
    return f"{target}/classes:{target}/dependency/*"


def _cached(name: str, sources: list[Path], build: Callable[[Path], None]) -> Path:
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    folder = home / "clustering-pipeline" / "peers" / f"{name}-{digest}"
    if not (folder / "built").exists():
        print(f"Building {folder}; this happens once.", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        build(folder)
        (folder / "built").touch()
    return folder


def _run(*command: str | Path) -> None:
    try:
        subprocess.run(command, check=True, stdout=sys.stderr)
    except (OSError, subprocess.CalledProcessError) as error:
        raise PipelineError(
            f"A peer could not be built: {error}",
            "It needs the network, python3.14, Maven 3.10 and JDK 25.",
        ) from None
