"""Makes one competitive model of the summaries of all partitions.

As on one partition, the rule moves the prototypes, here by averaging the replicas' copies, and a
review then corrects them by the sketch, here the union of all sketches.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pipeline.clustering.competitive.model import CELL_PARTS
from pipeline.clustering.competitive.model_type import ModelType
from pipeline.clustering.competitive.replica import catch_up
from pipeline.records import Ints, Reassignment, Struct
from pipeline.state.arrays import State

# A backlog brings many half-lives of samples in one round, from some partitions before others.
# These bound how fast the others' summaries lose their say.
_MOST_FADING = 1 / 16  # half-lives in a round
_MOST_FADING_ASKED = 1.0  # under --half-life
_ROUNDS_A_WINDOW = 3
_FEWEST_CELLS = 16


def merge(
    model_type: ModelType, start: Ints, previous: State | None, summaries: Mapping[int, State]
) -> tuple[State, Sequence[Reassignment]]:
    """See `Mergeable.merge`. `start` is the saved model, or a blank one."""
    settings = model_type.settings
    state = previous or _first(model_type, start, summaries)
    if settings.freeze:
        return state, ()
    bare_type = model_type.with_cells(0)
    row = bare_type.assemble(state["model"])
    shared, faded, era = bare_type.view(row), state["faded"], state["era"]
    head, drift = shared["head"], shared["drift"]

    sketches = {key: _sketch(model_type, part, shared, faded) for key, part in summaries.items()}
    before = {key: (steps, misfits) for key, steps, misfits in state["counts"].tolist()}
    advanced, arrived, misfits = {}, 0, 0
    for key, sketch in sketches.items():
        now, then = _counts(sketch), before.get(key, (0, 0))
        # Held samples are counted once they have been processed.
        if summaries[key]["adoption"] and now[0] > then[0]:
            advanced[key] = now
            arrived, misfits = arrived + now[0] - then[0], misfits + now[1] - then[1]
    newcomers = any(sketches[key]["sketch"]["used"] for key in sketches.keys() - before.keys())

    head["steps"] = head["reviewed"] = head["steps"] + arrived
    _average_means(shared, list(sketches.values()))
    if not model_type.automatic:
        current = [sketches[key] for key in advanced if summaries[key]["adoption"]["era"] == era]
        _average_prototypes(shared, current)
    # A backlog may end at any round, so ids wait for a window only if one may be going astray.
    if drift["spare"] or 2 * misfits > arrived:
        drift["patient"] = drift["holding"] = False

    # The saved model counts as a partition that has been idle from the first.
    idle = {"model": model_type.state(start), "adoption": {"faded": 0.0}}
    parts = [_sketch(model_type, idle, shared, faded), *sketches.values()]
    rounds = state["rounds"] + (arrived > 0)
    after, reassignments = _review(bare_type, row, parts, rounds >= _ROUNDS_A_WINDOW, newcomers)

    replaced = newcomers or bool(reassignments) or after["head"]["seeded"] > head["seeded"]
    most = _MOST_FADING_ASKED if settings.half_life else _MOST_FADING
    return {
        "model": after,
        # Copies of prototypes that have since been placed afresh must not be averaged in.
        "era": era + int(replaced),
        "faded": faded + min(arrived / model_type.half_life, most),
        "rounds": rounds if after["drift"]["window"] == drift["window"] else 0,
        "counts": _tabulate(before | advanced),
    }, reassignments


def _first(model_type: ModelType, start: Ints, summaries: Mapping[int, State]) -> State:
    """What the first model is made from: one that learned alone, a saved one, or nothing."""
    alone = next((key for key, summary in summaries.items() if summary["alone"]), None)
    row = start if alone is None else model_type.assemble(summaries[alone]["model"])
    model = model_type.state(row, with_cells=False)
    counts = _tabulate({} if alone is None else {alone: _counts(model)})
    return {"model": model, "era": 1, "faded": 0.0, "rounds": 0, "counts": counts}


def _sketch(model_type: ModelType, summary: State, shared: Struct, faded: float) -> Struct:
    """A summary, brought up to date with the shared model and into its units."""
    row = model_type.assemble(summary["model"])
    model_type.express(row, shared)
    if summary["adoption"]:
        catch_up(model_type.view(row), summary["adoption"]["faded"], shared, faded)
    return model_type.view(row)


def _review(
    bare_type: ModelType, bare: Ints, sketches: list[Struct], window_may_end: bool, newcomers: bool
) -> tuple[State, list[Reassignment]]:
    settings = bare_type.settings
    used = [(sketch, sketch["sketch"]["used"]) for sketch in sketches]
    union = {name: np.concatenate([s[name][:count] for s, count in used]) for name in CELL_PARTS}
    model_type = bare_type.with_cells(cells := max(_FEWEST_CELLS, len(union["means"])))
    row = model_type.assemble(bare_type.state(bare) | union)
    model = model_type.view(row)
    seeded = int(model["head"]["seeded"])
    _seed(model)
    if settings.paper and (newcomers or model["head"]["seeded"] > seeded):
        # The paper leaves the first prototypes open. They must suit every partition's start.
        model_type = ModelType(replace(settings, paper=False), bare_type.width, cells)
    is_full = model["cells"]["recent"].sum() >= model_type.window
    model_type.regroup(row, bool(window_may_end and is_full and not settings.paper))
    reassignments = model_type.review(row, 0, None) if model["sketch"]["used"] else []
    if not seeded:  # no id has been published yet
        model["clusters"]["generation"], reassignments = 0, []
    return model_type.state(row, with_cells=False), reassignments


def _counts(model: Struct) -> tuple[int, int]:
    return int(model["head"]["steps"]), int(model["head"]["misfits"])


def _tabulate(counts: dict[int, tuple[int, int]]) -> Ints:
    return np.array([(key, *pair) for key, pair in counts.items()], np.int64).reshape(-1, 3)


def _seed(model: Struct) -> None:
    """Give unseeded ids the cells that are farthest from all prototypes."""
    head, prototypes, used = model["head"], model["prototypes"], model["sketch"]["used"]
    if head["seeded"] == len(prototypes):
        return
    means = model["means"][:used][model["cells"]["weight"][:used] > 0]
    gaps = np.full(len(means), np.inf)
    for cluster in range(len(prototypes)):
        if cluster == head["seeded"]:
            if not gaps.any():
                return
            prototypes[cluster] = model["anchors"][cluster] = means[gaps.argmax()]
            head["seeded"] += 1
        gaps = np.minimum(gaps, ((means - prototypes[cluster]) ** 2).sum(axis=1))


def _average_means(shared: Struct, sketches: list[Struct]) -> None:
    seen = sum(sketch["seen"] for sketch in sketches)
    total = sum(sketch["seen"] * sketch["fill"] for sketch in sketches)
    np.divide(total, seen, out=shared["fill"], where=seen > 0)


def _average_prototypes(shared: Struct, replicas: list[Struct]) -> None:
    """Each id goes to the mean of the replicas' copies, by the samples that each won there."""
    total = np.zeros(len(shared["clusters"]))
    for replica in replicas:
        hits = replica["clusters"]["hits"]
        total += hits
        shares = hits / np.maximum(total, 1)
        shared["prototypes"] += shares[:, None] * (replica["prototypes"] - shared["prototypes"])
