"""What `forked.py` loads once, in the process from which it forks all others."""

from importlib import import_module

import numpy as np

from pipeline.clustering.registry import ALGORITHMS
from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.formats.codec import Codec
from pipeline.formats.json.encoding import result_lines
from pipeline.formats.settings import FormatSettings
from pipeline.formats.shape import Feature, Shape
from pipeline.records import Batch

for module in ("cli.worker", "cli.model_view", "kafka.worker", "metrics.server"):
    import_module(f"pipeline.{module}")
import_module("tests.support.forked")
batch = Batch(np.random.default_rng(0).random((200, 2)))
codec = Codec(FormatSettings(), Shape((Feature("features", "features", 2),)))
codec.decode([b"[]"])
for algorithm in ALGORITHMS:
    outcome = Engine(ModelSettings(algorithm=algorithm, clusters=3), 2).process(batch)
    result_lines({"offset": outcome.clusters})
