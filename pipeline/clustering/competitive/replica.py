"""A partition's side of a shared competitive model.

A replica assigns by the shared model alone, so that partitions agree. What it learns goes into its
sketch and its own copy of the prototypes, and reaches results by way of the next merge.
"""

import numpy as np

from pipeline.clustering.clusterer import Quota
from pipeline.clustering.competitive.model_type import ModelType
from pipeline.records import Ints, Struct
from pipeline.state.arrays import State

_FIRST_QUOTA = 512
_GROWTH = 8  # of the quota, from one round to the next
_MATURE = 20_000  # samples
_MISFIT_SHARE = 0.2
_SUMMARY_BYTES = 2**16  # past this, a summary is sent with fewer cells
# What a replica's own model takes from the shared one, besides its points.
_ADOPTED = {
    "clusters": ("weight", "variance", "generation"),
    "head": ("seeded", "radius"),
    "sketch": ("spread", "reach"),
    "drift": ("window", "settled", "changed", "holding"),
}


def catch_up(model: Struct, faded: float, shared: Struct, shared_faded: float) -> None:
    """Forget as much of a sketch as the shared model has since the sketch's replica adopted it."""
    window, cells = model["drift"]["window"], model["cells"][: model["sketch"]["used"]]
    kept = shared["drift"]["kept_window"]
    factors = np.full(len(cells), 0.5 ** (shared_faded - faded) if window >= kept else 0.0)
    if window == kept:
        factors = cells["recent"] / cells["weight"]
    cells["weight"] *= factors
    cells["error"] *= factors
    model["errors"][: len(cells)] *= factors[:, None]
    if window != shared["drift"]["window"]:
        cells["recent"] = 0.0


class Replica:
    def __init__(self, model_type: ModelType, own: Ints) -> None:
        self._type, self._own, self._head = model_type, own, model_type.view(own)["head"]
        # Empty until a model is adopted. Then its `era` and how far it had `faded`, in half-lives,
        # and this replica's `steps` and `misfits` at the time.
        self._adoption: State = {}

    def start(self) -> Ints:
        """Returns the model to assign by, as the only row."""
        self._served = self._type.alone(self._own)
        # Merges remember a saved model; if each replica did, it would count many times.
        self._own[:] = self._type.blank()
        return self._served

    def summary(self, learned: Ints) -> State:
        """`learned` is this replica's own model, or what its held samples would make of it."""
        cells = self._type.cells
        if learned.nbytes > _SUMMARY_BYTES:
            learned = learned.copy()
            self._type.shrink(learned, max(cells // 3, cells * _SUMMARY_BYTES // learned.nbytes))
        alone = not self._adoption and self._head["steps"] > 0
        return {"model": self._type.state(learned), "adoption": self._adoption, "alone": alone}

    def adopt(self, state: State, clock: int) -> None:
        self._served[0] = self._type.assemble(state["model"])
        shared, own = self._type.view(self._served[0]), self._type.view(self._own)
        if self._adoption:
            catch_up(own, self._adoption["faded"], shared, state["faded"])
        self._type.express(self._own, shared)

        clusters = own["clusters"]
        clusters["assigned_at"][clusters["generation"] != shared["clusters"]["generation"]] = clock
        for part, names in _ADOPTED.items():
            for name in names:
                own[part][name] = shared[part][name]
        for name in ("prototypes", "anchors", "centre", "fill"):
            own[name] = shared[name]
        self._head["reviewed"], clusters["hits"] = self._head["steps"], 0
        self._type.regroup(self._own)
        self._adoption = {name: state[name] for name in ("era", "faded")}
        self._adoption |= {name: int(self._head[name]) for name in ("steps", "misfits")}

    @property
    def quota(self) -> Quota | None:
        before = self._adoption.get("steps", 0)
        misfits = self._head["misfits"] - self._adoption.get("misfits", 0)
        young = max(_FIRST_QUOTA, _GROWTH * before) if before < _MATURE else None
        if misfits > 32 + _MISFIT_SHARE * (self._head["steps"] - before):
            # If newer models do not help, the partition's data is just wide: let it go.
            return Quota(_FIRST_QUOTA, _GROWTH, young) if young else Quota(_FIRST_QUOTA, _GROWTH)
        return Quota(young, growth=1) if young else None

    def state(self) -> State:
        if not self._adoption:
            return {}
        served = self._type.state(self._served[0], with_cells=False)
        return {"served": served, "adoption": self._adoption}

    def load(self, state: State) -> None:
        """After the replica's own model has been loaded."""
        self._adoption = state.get("adoption", {})
        if state:
            self._served[0] = self._type.assemble(state["served"])
        elif self._head["seeded"]:  # it has learned alone
            self._served[0] = self._own
