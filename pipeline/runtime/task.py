"""From decoded samples to results: the step that a worker and `fit` both take."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pipeline.anomaly import ANOMALOUS
from pipeline.engine.engine import Engine
from pipeline.formats.codec import Codec
from pipeline.records import Batch, Decoded, Ints, Key, Outcome, Rejection, Tally, result_columns

_NO_MODEL = "no_model", "the job is frozen, and its saved model has none for this key"


class Output(NamedTuple):
    decoded: Decoded  # less the samples that had no model, which are among its rejections
    batch: Batch
    outcome: Outcome
    columns: dict[str, Any]  # of the results, for an encoder
    tally: Tally


class Task:
    def __init__(self, engine: Engine, codec: Codec, partition: int) -> None:
        self.engine, self.codec, self.partition = engine, codec, partition

    def batch(self, decoded: Decoded, keys: Sequence[Key], timestamps: Ints | None) -> Batch:
        """Give each sample its message's key and timestamp, where the model needs them."""
        settings, origins = self.engine.settings, decoded.origins
        return Batch(
            decoded.samples,
            keys_at(keys, origins) if settings.uses_keys else None,
            timestamps[origins] if settings.key_ttl and timestamps is not None else None,
            decoded.labels,
        )

    def process(
        self, decoded: Decoded, keys: Sequence[Key], offsets: Ints, timestamps: Ints | None = None
    ) -> Output:
        """`keys`, `offsets` and `timestamps` are those of the messages that were decoded."""
        if self.engine.settings.freeze and self.engine.clusterer.is_keyed:
            decoded = self._reject_unknown_keys(decoded, keys)
        batch = self.batch(decoded, keys, timestamps)
        outcome = self.engine.process(batch, beliefs=self.codec.sampler.settings.belief)
        columns = result_columns(decoded, outcome, self.partition, offsets)
        return Output(decoded, batch, outcome, columns, self._tally(decoded, outcome))

    def _reject_unknown_keys(self, decoded: Decoded, keys: Sequence[Key]) -> Decoded:
        known = self.engine.clusterer.knows(keys_at(keys, decoded.origins))
        if known.all():
            return decoded
        # A message's rows share its key, so it goes whole, with any rows that were bad too.
        unknown = set(decoded.origins[~known].tolist())
        rejections = [each for each in decoded.rejections if each.message not in unknown]
        rejections += [Rejection(message, *_NO_MODEL) for message in unknown]
        rejections.sort(key=lambda rejection: rejection.message)
        return replace(decoded.select(known), rejections=rejections)

    def _tally(self, decoded: Decoded, outcome: Outcome) -> Tally:
        clusters = self.engine.settings.n_clusters
        rejected: Counter[str] = Counter()
        for rejection in decoded.rejections:
            rejected[rejection.reason] += len(rejection.rows) or 1
        return Tally(
            np.bincount(outcome.clusters, minlength=clusters),
            np.bincount(outcome.clusters, outcome.distances, clusters).astype(np.float64),
            anomalies=int(np.count_nonzero(outcome.anomalies > ANOMALOUS)),
            scored=outcome.scored,
            correct=outcome.correct,
            dropped_keys=outcome.dropped_keys,
            rejected=rejected,
            skipped=decoded.skipped,
        )


def keys_at(keys: Sequence[Key], positions: Ints) -> Sequence[Key]:
    """The keys at ascending positions, which mostly are all of them, once each."""
    if len(positions) == len(keys) and (np.diff(positions) == 1).all():
        return keys
    return list(map(keys.__getitem__, positions.tolist()))
