"""The share of a worker's CPU that metrics take: python -m benchmarks.metrics_cost

Runs with and without metrics differ by less than their noise. So a worker runs in this process,
and the CPU time inside recording, measuring and scraping is compared with that of the whole.
"""

import argparse
import gzip
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from socketserver import ThreadingMixIn
from typing import Any
from urllib.request import Request, urlopen

from pipeline.cli.main import cli
from pipeline.local.broker import LocalKafka
from pipeline.local.ports import HOST, free_ports
from pipeline.metrics.job import JobMetrics
from pipeline.runtime.reporter import Reporter

SCRAPE_SECONDS = 5
JOBS = {"iris": "--clusters 3", "sequences": "--algorithm recurrent --label label"}
CASES = (("iris", 200), ("iris", 10_000), ("iris", 100_000), ("sequences", 10_000))
PARTS = {
    "recording": [(Reporter, "committed"), (JobMetrics, "set"), (JobMetrics, "beat")],
    "measuring": [(Reporter, "measure")],
    "scraping": [(ThreadingMixIn, "process_request_thread")],
}

spent: Counter[str] = Counter()  # nanoseconds


def timed(part: str, function: Callable[..., None]) -> Callable[..., None]:
    def run(*arguments: Any, **options: Any) -> None:
        began = time.thread_time_ns()
        function(*arguments, **options)
        spent[part] += time.thread_time_ns() - began

    return run


def scrape(port: int) -> bytes:
    time.sleep(SCRAPE_SECONDS)
    request = Request(f"http://{HOST}:{port}/metrics", headers={"Accept-Encoding": "gzip"})
    with urlopen(request) as response:
        return gzip.decompress(response.read())


def observe(port: int, seconds: int) -> dict[str, float]:
    """Play Prometheus, then stop the worker. Returns each part's share of the worker's CPU."""
    try:
        while b"pipeline_objective_j{" not in scrape(port):
            pass
        for _ in range(3):  # the rest of the warm-up
            scrape(port)
        spent.clear()
        began = time.process_time_ns() - time.thread_time_ns()
        for _ in range(seconds // SCRAPE_SECONDS):
            scrape(port)
        whole = time.process_time_ns() - time.thread_time_ns() - began
        shares = {part: spent[part] / whole for part in PARTS}
        return shares | {"all": sum(shares.values()), "worker, of a core": whole / 1e9 / seconds}
    finally:
        os.kill(os.getpid(), signal.SIGTERM)


def measure(kafka: str, source: str, rate: int, seconds: int) -> dict[str, float]:
    (port,) = free_ports(1)
    topic, address = f"{source}-{rate}", f"--bootstrap-servers {kafka}"
    produce = [sys.executable, "-m", "pipeline", "produce", source, "--topic", topic]
    produce += address.split()
    subprocess.run([*produce, "--count", "0"], check=True)
    with (
        subprocess.Popen([*produce, "--forever", "--rate", str(rate)]) as producer,
        ThreadPoolExecutor(1) as threads,
    ):
        shares = threads.submit(observe, port, seconds)
        try:
            worker = f"worker --input {topic} --metrics-port {port} {address} {JOBS[source]}"
            cli(worker.split(), standalone_mode=False)
        finally:
            producer.terminate()
    return shares.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30, help="of each case, after warm-up")
    seconds = parser.parse_args().seconds
    for part, methods in PARTS.items():
        for owner, name in methods:
            setattr(owner, name, timed(part, getattr(owner, name)))
    with tempfile.TemporaryDirectory() as folder, LocalKafka(Path(folder), free_ports(1)) as kafka:
        for source, rate in CASES:
            shares = measure(kafka.bootstrap_servers, source, rate, seconds)
            figures = ", ".join(f"{part} {share:.1%}" for part, share in shares.items())
            print(f"{source} at {rate:,} a second: {figures}", flush=True)


if __name__ == "__main__":
    main()
