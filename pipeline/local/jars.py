"""Finds Java, and has Maven fetch Apache Kafka's jars into the user's cache once."""

import fcntl
import logging
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from pipeline.errors import PipelineError

KAFKA_VERSION = "4.4.0"
_JAVA_VERSION = 25
_MAVEN_VERSION = (3, 10)
_POM = f"""\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-api</artifactId><version>2.0.20</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.20</version>
    </dependency>
  </dependencies>
</project>
"""

log = logging.getLogger(__name__)


class MissingToolError(PipelineError):
    """This machine lacks a program that a local broker needs."""


def find_java() -> str:
    """The path of a `java` that can run Kafka: JAVA_HOME's if that is set, else the PATH's."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    remedy = f"Install Java {_JAVA_VERSION} or newer, and put it on the PATH or in JAVA_HOME."
    if java is None:
        where = f"JAVA_HOME ({home})" if home else "the PATH"
        raise MissingToolError(f"Apache Kafka needs Java, and there is none in {where}.", remedy)
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', banner)
    if version is None or int(version[1]) < _JAVA_VERSION:
        raise MissingToolError(f"{java} is too old: {banner.strip()}", remedy)
    return java


def kafka_jars() -> Path:
    """The folder of Kafka's jars. It appears whole or not at all, however many callers race."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    jars = cache / "clustering-pipeline" / f"kafka-{KAFKA_VERSION}"
    if not jars.is_dir():
        jars.parent.mkdir(parents=True, exist_ok=True)
        with (jars.parent / "kafka.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not jars.is_dir():
                _fetch(jars)
    return jars


def _find_maven() -> str:
    maven = shutil.which("mvn")
    remedy = "Install Maven {}.{} or newer, and put it on the PATH.".format(*_MAVEN_VERSION)
    if maven is None:
        raise MissingToolError(
            "Maven fetches Apache Kafka on first use, and there is none.", remedy
        )
    banner = subprocess.run([maven, "-B", "--version"], capture_output=True, text=True).stdout
    version = re.search(r"Maven (\d+)\.(\d+)", banner)
    if version and (int(version[1]), int(version[2])) < _MAVEN_VERSION:
        raise MissingToolError(f"{maven} is too old: it is {version[0]}.", remedy)
    return maven


def _fetch(jars: Path) -> None:
    maven = _find_maven()
    log.info("Fetching Apache Kafka %s into %s; this happens once.", KAFKA_VERSION, jars)
    with tempfile.TemporaryDirectory(dir=jars.parent) as project:
        Path(project, "pom.xml").write_text(_POM)
        fetch = subprocess.run(
            [maven, "-B", "-q", "-Dstyle.color=never", "dependency:copy-dependencies"],
            cwd=project,
            capture_output=True,
            text=True,
        )
        if fetch.returncode:
            reason = (fetch.stdout + fetch.stderr).strip().partition("\n")[0]
            raise PipelineError(
                f"Maven could not fetch Apache Kafka {KAFKA_VERSION}: {reason}",
                "Check the network, and any mirror or proxy in ~/.m2/settings.xml.",
            )
        Path(project, "target", "dependency").rename(jars)
