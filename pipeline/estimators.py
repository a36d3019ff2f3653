"""scikit-learn estimators on the worker's engine: the same samples give the same model."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin, TransformerMixin
from sklearn.base import ClassNamePrefixFeaturesOutMixin as PrefixedNames
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from pipeline.clustering.settings import ModelSettings
from pipeline.engine.engine import Engine
from pipeline.limits import MAX_FEATURES, MAX_MAGNITUDE
from pipeline.records import Assignments, Batch, Floats, Ints
lazy from pipeline.clustering.competitive.clusterer import CompetitiveClusterer

Keys = Collection[object] | None
Seed = int | np.random.RandomState | None


class _Online(PrefixedNames, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Parameters are named as the fields of `ModelSettings`, but for scikit-learn's own two."""

    _algorithm: ClassVar[str]

    def fit(self, X: ArrayLike, y: object = None, *, keys: Keys = None) -> Self:
        """Start afresh and learn from each row once, in order. `labels_` is then `predict(X)`."""
        self.__dict__.pop("_engine", None)
        self.partial_fit(X, keys=keys)
        self.labels_ = self.predict(X, keys=keys)
        return self

    def partial_fit(self, X: ArrayLike, y: object = None, *, keys: Keys = None) -> Self:
        """Go on learning. `labels_` is then the cluster that each row was given on arrival.

        `keys` names each row's stream, for `RecurrentClustering` and `PRCL(track="key")`.
        """
        first = not self.__sklearn_is_fitted__()
        batch = self._batch(X, keys, first)
        if first:
            self._engine = Engine(self._settings(), batch.samples.shape[1])
        if keys is None and self._engine.settings.track == "key":
            raise ValueError('With track="key", give each row\'s key: keys=[...].')
        self.labels_ = self._engine.learn(batch).assignments.clusters
        return self

    def predict(self, X: ArrayLike, *, keys: Keys = None) -> Ints:
        """The nearest cluster to each row. Changes nothing."""
        return self._assign(X, keys).clusters

    def score(self, X: ArrayLike, y: object = None, *, keys: Keys = None) -> float:
        """Minus the sum of squared distances to the nearest centre, as k-means has it."""
        return -float((np.sqrt(self._assign(X, keys).squared_distances) ** 2).sum())

    @property
    def cluster_centers_(self) -> Floats:
        """In the input's units. There are fewer than `n_clusters` until that many rows differ."""
        return np.array(self._fitted().clusterer.describe(None).centroids)

    @property
    def _n_features_out(self) -> int:
        return self._fitted().settings.n_clusters

    def __sklearn_is_fitted__(self) -> bool:
        return "_engine" in self.__dict__

    def __getstate__(self) -> dict[str, Any]:
        # The engine's arrays share memory in ways that pickle would not keep.
        state = dict(super().__getstate__())
        if engine := state.pop("_engine", None):
            state["_stored"] = engine.settings, engine.width, engine.snapshot()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if stored := state.pop("_stored", None):
            settings, width, snapshot = stored
            state["_engine"] = Engine(settings, width)
            state["_engine"].load(snapshot)
        super().__setstate__(state)

    def _settings(self) -> ModelSettings:
        options = self.get_params()
        seed = options.pop("random_state")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        if "learning_rate" in options:
            options["learning_rate"] = str(options["learning_rate"])
        clusters = options.pop("n_clusters")
        return ModelSettings(
            algorithm=self._algorithm, clusters=clusters, seed=int(seed), **options
        )

    def _fitted(self) -> Engine:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted: call fit first.")
        return self._engine

    def _assign(self, X: ArrayLike, keys: Keys, beliefs: bool = False) -> Assignments:
        return self._fitted().assign(self._batch(X, keys), beliefs)

    def _batch(self, X: Any, keys: Keys, first: bool = False) -> Batch:
        if first or not self._is_plainly_valid(X):
            X = validate_data(self, X, reset=first, dtype=np.float64, order="C")
            if max(X.max(), -X.min()) > MAX_MAGNITUDE:
                raise ValueError(f"X has a value beyond {MAX_MAGNITUDE:g}.")
            if X.shape[1] > MAX_FEATURES:
                raise ValueError(f"X has over {MAX_FEATURES:,} features.")
        if keys is None:
            return Batch(X)
        return Batch(X, [k if k is None or isinstance(k, bytes) else str(k).encode() for k in keys])

    def _is_plainly_valid(self, X: Any) -> bool:
        """scikit-learn's validation takes many times as long as learning from one row."""
        return bool(
            type(X) is np.ndarray
            and X.dtype == np.float64
            and X.shape[1:] == (self._engine.width,)
            and len(X)
            and "feature_names_in_" not in self.__dict__
            and np.vdot(X, X) <= MAX_MAGNITUDE**2  # false for NaN
        )


@dataclass(eq=False, repr=False)
class _Competitive(_Online):
    n_clusters: int = 8
    _: KW_ONLY
    learning_rate: float | str = "auto"
    half_life: int | None = None
    scale: Literal["none", "standard", "unit"] = "none"
    paper: bool = False
    random_state: Seed = 0

    def transform(self, X: ArrayLike) -> Floats:
        """The distance from each row to each centre, after scaling; infinite if not yet seeded."""
        clusterer = cast(CompetitiveClusterer, self._fitted().clusterer)
        return clusterer.distances(
            np.require(self._batch(X, None).samples, requirements=["C", "W"])
        )


class VQ(_Competitive):
    """Vector quantisation: the nearest centre moves towards each sample.

    The baseline of Barakbah and Arai, "Pursuit Reinforcement Competitive Learning" (2006). Unless
    `paper` is set, badly placed centres are also repaired, so one pass comes close to k-means.

    Parameters
    ----------
    n_clusters : int
    learning_rate : "auto", a number, or a schedule such as "0.5:500,0.1"
    half_life : int, optional
        Samples after which old data counts half. Shorter follows drift faster.
    scale : "none", "standard" or "unit"
        Standardise each feature, or give each sample unit length.
    paper : bool
        The paper's rule and constants, with none of our additions.
    random_state : int, RandomState or None

    Examples
    --------
    >>> model = VQ(n_clusters=2).fit([[0.0], [10.0], [1.0], [11.0]])
    >>> model.cluster_centers_.round(1).tolist()
    [[0.5], [10.5]]
    >>> model.predict([[9.0], [2.0]]).tolist()
    [1, 0]
    """

    _algorithm = "vq"


class RGCL(_Competitive):
    """Reinforcement-guided competitive learning: the step's size depends on a random reward.

    As in Barakbah and Arai, "Pursuit Reinforcement Competitive Learning" (2006). Parameters are
    those of `VQ`.

    Examples
    --------
    >>> RGCL(n_clusters=2).fit_predict([[0.0], [10.0], [1.0], [11.0]]).tolist()
    [0, 1, 0, 1]
    """

    _algorithm = "rgcl"


class SRGCL(_Competitive):
    """Sustained RGCL: every centre also decays a little at each step, which keeps it exploring.

    As in Barakbah and Arai, "Pursuit Reinforcement Competitive Learning" (2006). Parameters are
    those of `VQ`.

    Examples
    --------
    >>> SRGCL(n_clusters=2).fit_predict([[0.0], [10.0], [1.0], [11.0]]).tolist()
    [0, 1, 0, 1]
    """

    _algorithm = "srgcl"


@dataclass(eq=False, repr=False, kw_only=True)
class PRCL(_Competitive):
    """The winner is the centre that has most often been nearest to this sample, or to this key.

    From Barakbah and Arai, "Pursuit Reinforcement Competitive Learning" (2006). Rewards steady the
    `labels_` of `partial_fit`; `predict` gives the nearest centre. Where nothing repeats it is VQ.

    Parameters
    ----------
    track : "value" or "key"
        What a reward follows. The others are those of `VQ`.

    Examples
    --------
    One odd reading does not move a device to another cluster:

    >>> model = PRCL(n_clusters=2, track="key")
    >>> model.partial_fit([[0.0], [10.0]] * 5, keys=["a", "b"] * 5).labels_[-2:].tolist()
    [0, 1]
    >>> model.partial_fit([[6.0]], keys=["a"]).labels_.tolist()
    [0]
    """

    _algorithm = "prcl"
    track: Literal["value", "key"] = "value"


@dataclass(eq=False, repr=False)
class RecurrentClustering(_Online):
    """Clusters each sample together with the previous belief, so that beliefs remember the past.

    From Young and Arel, "Recurrent Clustering for Unsupervised Feature Extraction with Application
    to Sequence Detection". Rows are steps in time. `predict` and `transform` take their rows to
    follow those learned so far, under each key, and change nothing.

    Parameters
    ----------
    n_clusters : int
    leak : float
        The share of the previous belief that is kept. It helps with noise.
    learn_steps : int, optional
        Learning stops after this many rows; by default 400 for each cluster.
    paper : bool
        Leave the input unscaled, as the paper does. It must then lie near [0, 1].
    random_state : int, RandomState or None

    Examples
    --------
    Two sequences end alike, and the last belief still tells them apart:

    >>> bits = np.random.default_rng(0).integers(0, 2, (5000, 1))
    >>> model = RecurrentClustering(n_clusters=8).fit(bits)
    >>> one = model.transform([[0], [1], [1]])[-1]
    >>> other = model.transform([[1], [1], [1]])[-1]
    >>> bool(abs(one - other).max() > 0.001)
    True
    """

    _algorithm = "recurrent"
    n_clusters: int = 32
    _: KW_ONLY
    leak: float = 0.0
    learn_steps: int | None = None
    paper: bool = False
    random_state: Seed = 0

    def transform(self, X: ArrayLike, *, keys: Keys = None) -> Floats:
        """The belief after each row: the paper's features for a classifier."""
        return self._assign(X, keys, beliefs=True).beliefs

    def fit_transform(self, X: ArrayLike, y: object = None, *, keys: Keys = None) -> Floats:
        """`fit`, then `transform`, both with the same keys."""
        return self.fit(X, keys=keys).transform(X, keys=keys)
