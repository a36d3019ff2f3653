"""Saved models: JSON that people can read, and that a job can start from."""

import codecs
from typing import Any

import msgspec
import numpy as np

from pipeline.clustering.registry import ALGORITHMS
from pipeline.clustering.settings import ModelSettings
from pipeline.errors import PipelineError, UsageError
from pipeline.limits import MAX_MAGNITUDE
from pipeline.records import Floats, Key

FORMAT = 1
# The others, such as --freeze and --max-keys, say how one job runs and not what its model is.
_SAVED_SETTINGS = (
    *("algorithm", "clusters", "scope", "scale", "paper", "learning_rate", "half_life"),
    *("seed", "track", "leak", "learn_steps"),
)


class SavedClusters(msgspec.Struct, kw_only=True):
    """One set of clusters. The lists have an entry for each seeded cluster, in order of id."""

    key: str | None = None  # see `key_text`
    key_base64: bytes | msgspec.UnsetType = msgspec.UNSET  # only in files, for a key not in UTF-8
    centroids: list[list[float]]  # in the input's own units
    weights: list[float] = []  # recent samples that each cluster stands for
    radii: list[float] = []
    generations: list[int] = []
    samples: int = 0
    # Whatever else the rule needs to assign as it did, such as its scaling.
    extra: dict[str, Any] = {}


class SavedModel(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    features: list[str]
    # The model settings that give the centroids their meaning, as defaults for --from-model.
    settings: dict[str, Any] = {}
    models: list[SavedClusters]
    classifier: dict[str, Any] | None = None


class _Versioned(msgspec.Struct):
    format: int = FORMAT


def key_text(key: Key) -> str | None:
    """A message key as it is saved. Bytes that are not UTF-8 survive the round trip."""
    return None if key is None else key.decode(errors="surrogateescape")


def key_bytes(text: str | None) -> Key:
    return None if text is None else text.encode(errors="surrogateescape")


def saved_settings(settings: ModelSettings) -> dict[str, Any]:
    kept = {name: getattr(settings, name) for name in _SAVED_SETTINGS}
    return kept | {"clusters": settings.n_clusters}


def dump(saved: SavedModel) -> bytes:
    models = [_with_portable_key(model) for model in saved.models]
    return msgspec.json.encode(msgspec.structs.replace(saved, models=models)) + b"\n"


def parse(data: bytes) -> SavedModel:
    """Read a saved model. Settings that the file leaves out are filled in from its centroids."""
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        version = msgspec.json.decode(data, type=_Versioned).format
        if version > FORMAT:
            raise PipelineError(
                f"The saved model has format {version}, and this version reads up to {FORMAT}.",
                "Upgrade clustering-pipeline to the version that wrote it.",
            )
        saved = msgspec.json.decode(data, type=SavedModel)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise unusable(str(error)) from error
    for model in saved.models:
        if isinstance(model.key_base64, bytes):
            model.key, model.key_base64 = key_text(model.key_base64), msgspec.UNSET
    _check_models(saved)

    keyed = any(model.key is not None for model in saved.models)
    saved.settings = {
        "clusters": max(len(model.centroids) for model in saved.models),
        "scope": "key" if keyed else "shared",
        **{name: value for name, value in saved.settings.items() if name in _SAVED_SETTINGS},
    }
    try:
        msgspec.convert(saved.settings, ModelSettings)
    except msgspec.ValidationError as error:
        raise unusable(f"in its settings, {str(error).splitlines()[0]}") from error
    return saved


def check(saved: SavedModel, settings: ModelSettings, features: list[str]) -> None:
    """Refuse a model that a job with these settings and columns would misread."""
    if saved.features != features:
        raise PipelineError(
            f"The saved model is for the features {_listed(saved.features)}, "
            f"and the data has {_listed(features)}.",
            "Give --features as it was when the model was saved, in the same order.",
        )
    algorithm = saved.settings.get("algorithm", "vq")
    ours = ALGORITHMS[settings.algorithm]
    if ALGORITHMS[algorithm].clusterer != ours.clusterer:
        raise _misfit("--algorithm", algorithm, settings.algorithm)
    most = max(len(model.centroids) for model in saved.models)
    if most > settings.n_clusters or (ours.is_sequential and most != settings.n_clusters):
        raise _misfit("--clusters", most, settings.n_clusters)
    if saved.settings.get("scale", settings.scale) != settings.scale:
        raise _misfit("--scale", saved.settings["scale"], settings.scale)
    if ours.is_sequential and saved.settings.get("paper", False) != settings.paper:
        raise _misfit("--paper", not settings.paper, settings.paper)
    usable = [model for model in saved.models if model.centroids or not settings.freeze]
    if settings.scope == "shared" and all(model.key is not None for model in usable):
        raise _misfit("--scope", "key", "shared")


def read_array(fields: dict[str, Any], name: str, shape: tuple[int, ...]) -> Floats:
    """An array of finite numbers from the part of a saved model that has no fixed form."""
    try:
        array = np.array(fields[name], np.float64)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise unusable(f"`{name}` is missing, or is not an array of numbers") from error
    if array.shape != shape or not np.isfinite(array).all():
        raise unusable(f"`{name}` is not an array of numbers of shape {shape}")
    return array


def unusable(why: str) -> PipelineError:
    return PipelineError(
        f"The saved model cannot be used: {why.rstrip('.')}.",
        "Give a file written by `fit --save-model` or `model export`.",
    )


def _with_portable_key(model: SavedClusters) -> SavedClusters:
    key = key_bytes(model.key)
    if key is None or key.decode(errors="replace") == model.key:
        return model
    return msgspec.structs.replace(model, key=key.decode(errors="backslashreplace"), key_base64=key)


def _check_models(saved: SavedModel) -> None:
    if not any(model.centroids for model in saved.models):
        raise unusable("it has no centroids")
    if len({model.key for model in saved.models}) < len(saved.models):
        raise unusable("two of its models have the same key")
    for index, model in enumerate(saved.models):
        for centroid in model.centroids:
            if not centroid or len(centroid) != len(saved.features):
                raise unusable(
                    f"it names {len(saved.features)} features, "
                    f"and model {index} has a centroid with {len(centroid)}"
                )
            if max(map(abs, centroid)) > 10 * MAX_MAGNITUDE:  # a centroid may overshoot its data
                raise unusable(f"model {index} has a centroid beyond {MAX_MAGNITUDE:g}")
        for name, most in (("weights", 1e18), ("radii", 1e120), ("generations", 2**31 - 1)):
            values = getattr(model, name)
            if values and len(values) != len(model.centroids):
                raise unusable(f"model {index} does not have as many {name} as centroids")
            if values and not 0 <= min(values) <= max(values) <= most:
                raise unusable(f"model {index} has {name} out of range")
        if not 0 <= model.samples < 2**62:
            raise unusable(f"model {index} has a count of samples out of range")


def _listed(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 8 else f"{', '.join(names[:8])}... ({len(names)})"


def _misfit(flag: str, saved: object, given: object) -> UsageError:
    return UsageError(
        f"The saved model has {flag} {saved}, and this job has {given}.",
        f"Leave {flag} out: it is taken from the model.",
    )
