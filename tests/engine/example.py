"""The clusterer that `docs/development.md` shows, read from that page."""

import re
import sys
from types import ModuleType

from pipeline.clustering.registry import Algorithm
from tests.support import ROOT

_SECTION = (ROOT / "docs/development.md").read_text().partition("## Adding a clusterer")[2]
PATH = re.search(r"`(pipeline/\S+\.py)`", _SECTION)[1]
SOURCE, REGISTRY_LINE = re.findall(r"```\w+\n(.*?)```", _SECTION, re.DOTALL)[:2]


def registry_entry():
    module = ModuleType(PATH.removesuffix(".py").replace("/", "."))
    exec(SOURCE, vars(module))
    sys.modules[module.__name__] = module
    return eval(f"{{{REGISTRY_LINE}}}", {"Algorithm": Algorithm})
