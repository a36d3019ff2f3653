"""A real Prometheus that scrapes workers on loopback, and plain HTTP."""

import json
from contextlib import contextmanager
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import yaml

from pipeline.local.ports import free_ports
from tests.support.deployment import DEPLOY
from tests.support.processes import Process
from tests.support.programs import program
from tests.support.waiting import wait_until


def get(port, path):
    """The status and body of a GET on loopback. The status is None if nothing answers."""
    try:
        url = f"http://127.0.0.1:{port}{path}"
        with build_opener(ProxyHandler({})).open(url, timeout=10) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()
    except URLError, ConnectionError:
        return None, ""


class Prometheus:
    def __init__(self, port):
        self.port = port

    def query(self, expression):
        """The labels and value of each series now."""
        status, body = get(self.port, f"/api/v1/query?{urlencode({'query': expression})}")
        assert status == 200, f"{expression}: {body}"
        return [
            (row["metric"], float(row["value"][1])) for row in json.loads(body)["data"]["result"]
        ]

    def value(self, expression):
        """The value of the only series, or None if there is none."""
        found = self.query(expression)
        assert len(found) <= 1, found
        return found[0][1] if found else None

    def wait_for(self, expression, expected):
        wait_until(
            lambda: self.value(expression) == expected,
            lambda: f"{expression} to be {expected}, not {self.value(expression)}",
            timeout=120,
            interval=0.25,
        )


@contextmanager
def prometheus_scraping(worker_ports, folder):
    """Our own configuration and rules, but quicker, and with loopback in place of Docker's DNS."""
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    (scrape,) = config["scrape_configs"]
    del scrape["dns_sd_configs"]
    scrape["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in worker_ports]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    (port,) = free_ports(1, besides=worker_ports)
    command = [
        program("prometheus"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with Process(command) as process:
        wait_until(lambda: get(port, "/-/ready")[0] == 200, lambda: repr(process))
        yield Prometheus(port)
