"""Checks of the deployment's files that need no running service."""

import json
import re
import subprocess
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from deploy.generate import generated
from pipeline.local.jars import KAFKA_VERSION
from pipeline.metrics.catalogue import CATALOGUE
from tests.support import ROOT, program
from tests.support.deployment import DASHBOARDS, DEPLOY, PANELS, RULES, SERVICES


def run(name, *arguments):
    done = subprocess.run([program(name), *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def load(path):
    return yaml.safe_load((DEPLOY / path).read_text())


@pytest.fixture(scope="module")
def compose():
    return json.loads(run("docker-compose", "config", "--format", "json"))["services"]


def test_generated_files_are_current():
    for path, text in generated().items():
        assert path.read_text(encoding="utf-8") == text, f"{path} is stale: run make generate"


def test_the_dashboards_are_no_newer_than_our_grafana():
    first_to_read = {42: 12}  # by schema version
    major = int(SERVICES["grafana"]["image"].partition(":")[2].partition(".")[0])
    for path in (DEPLOY / "grafana/dashboards").iterdir():
        assert major >= first_to_read[json.loads(path.read_text())["schemaVersion"]]


def test_every_dependency_is_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = sum(project["optional-dependencies"].values(), project["dependencies"])
    pinned = re.findall(r"^([\w.-]+)==", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    names = {canonicalize_name(Requirement(line).name) for line in wanted}
    assert names - set(map(canonicalize_name, pinned)) == {project["name"]}


def test_each_panel_is_explained_and_follows_the_job_selector():
    (datasource,) = load("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    scrape_interval = load("prometheus/prometheus.yml")["global"]["scrape_interval"]
    assert datasource["jsonData"]["timeInterval"] == scrape_interval
    assert len(DASHBOARDS) == 2
    for board in DASHBOARDS:
        assert [variable["name"] for variable in board["templating"]["list"]] == ["name"]
    for panel in PANELS:
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"], panel["title"]
        assert panel["datasource"]["uid"] == datasource["uid"]
        assert all('name="$name"' in target["expr"] for target in panel["targets"])


def test_dashboards_and_alerts_use_every_metric_and_no_other():
    queries = [target["expr"] for panel in PANELS for target in panel["targets"]]
    queries += [rule["expr"] for rule in RULES]
    used = set(re.findall(r"(?<!:)\b(pipeline_\w+?)(?:_bucket)?\b", " ".join(queries)))
    assert used == {metric.name for metric in CATALOGUE}


def test_alerts_fire_on_time_and_have_runbook_entries():
    run("promtool", "check", "config", "deploy/prometheus/prometheus.yml")
    run("promtool", "test", "rules", "deploy/prometheus/alerts.test.yml")
    alerts = {rule["alert"] for rule in RULES if "alert" in rule}
    tests = load("prometheus/alerts.test.yml")["tests"]
    checks = [check for test in tests for check in test["alert_rule_test"]]
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == alerts
    assert {check["alertname"] for check in checks if not check["exp_alerts"]} == alerts
    runbook = (ROOT / "docs/runbook.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^## (\w+)$", runbook, re.MULTILINE)) == alerts


def test_compose_pins_its_images_and_stays_on_loopback(compose):
    assert compose["kafka"]["image"] == f"apache/kafka:{KAFKA_VERSION}"
    for name, service in compose.items():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", [])), name
        if "build" not in service:
            assert re.search(r":v?\d+\.\d+\.\d+$", service["image"]), name
            assert "healthcheck" in service, name
        for mount in service.get("volumes", []):
            assert mount["type"] == "volume" or (ROOT / mount["source"]).is_dir(), mount


def test_prometheus_finds_each_worker_and_workers_can_be_scaled(compose):
    workers = {name for name, s in compose.items() if (s["command"] or [""])[0] == "worker"}
    (discovery,) = load("prometheus/prometheus.yml")["scrape_configs"][0]["dns_sd_configs"]
    assert set(discovery["names"]) == workers
    for name in workers:
        assert not compose[name].keys() & {"ports", "container_name"}
        assert compose[name]["environment"]["PIPELINE_METRICS_HOST"] == "0.0.0.0"


def test_grafana_has_no_account_and_opens_on_j(compose):
    settings = compose["grafana"]["environment"]
    assert settings["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert settings["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"
    mounts = {mount["target"]: mount["source"] for mount in compose["grafana"]["volumes"]}
    folder, _, name = settings["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"].rpartition("/")
    (provider,) = load("grafana/provisioning/dashboards/pipeline.yml")["providers"]
    assert provider["options"]["path"] == folder
    home = json.loads((ROOT / mounts[folder] / name).read_text())
    assert home["panels"][0]["title"] == "Objective J"
