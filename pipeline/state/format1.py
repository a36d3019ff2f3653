"""Reads the snapshots, summaries and shared models of format 1, as the state that is stored now.

They were flat lists of arrays, and a competitive model in them was a row of words as it lay in
memory. The types here describe those bytes, and must never change.
"""

import math
import re
import struct
from typing import Any

import msgspec
import numpy as np

type Tree = dict[str, Any]

_HEADER = struct.Struct("<4sIII")  # magic, layout, a checksum, and the length of the index


def _fields(text: str) -> np.dtype[np.void]:
    return np.dtype([tuple(field.split(":")) for field in text.split()])


_HEAD = _fields(
    "steps:i8 seeded:i8 frozen:i8 stream:i8 spread:f8 radius:f8 misfits:i8 used:i8 inner:f8 "
    "debt:f8 reach:f8 first_remote:i8 remote_cells:i8 reviewed:i8 error_budget:f8 discount:f8 "
    "usual:f8 remote_budget:f8 window:i8 window_samples:i8 kept_window:i8 distinct:i1 spare:i1 "
    "settled:i1 patient:i1 holding:i1 changed:i1 may_forget:i1 trial:i1"
)
_CLUSTER = _fields(
    "weight:f8 variance:f8 anchor_variance:f8 hits:f8 generation:i8 assigned_at:i8 first_cell:i8"
)
_CELL = _fields("weight:f8 error:f8 recent:f8 owner:i4 next:i4")
_TALLIES = "seen unreviewed unreviewed_mistakes since_training mistakes_since_training"


def unpack(packed: bytes) -> Tree:
    start = position = _HEADER.size + _HEADER.unpack_from(packed)[3]
    old: Tree = {}
    for path, dtype, shape in msgspec.json.decode(packed[_HEADER.size : start]):
        array = np.frombuffer(packed, dtype, math.prod(shape), position)
        position += array.nbytes
        *sections, name = path.split(".")
        node = old
        for section in sections:
            node = node.setdefault(section, {})
        node[name] = array.reshape(shape).copy() if shape else array.item()
    kind = old["kind"].tobytes()
    convert = _recurrent if kind.startswith(b"recurrent") else _CompetitiveState(kind).convert
    return {
        "kind": kind,
        "version": old.get("version", 0),
        "allowances": {},  # they start afresh
        "clusterer": convert(old["learner"]),
        "classifier": _classifier(old.get("classifier", {})),
    }


class _CompetitiveState:
    def __init__(self, kind: bytes) -> None:
        self._clusters, self._width = map(int, re.findall(rb"\d+", kind))
        self._error_width = self._width * (b"scale standard" in kind)

    def convert(self, old: Tree) -> Tree:
        state: Tree = {name: old[name].item() for name in ("clock", "era", "faded") if name in old}
        if "model" in old:
            state["model"] = self._model(old["model"])
        if "rounds" in old:  # a shared model
            return state | {"rounds": old["rounds"].item(), "counts": old["counts"]}
        if "alone" in old:  # a summary
            adoption = {"era": state["era"], "faded": state["faded"]} if old["adopted"][0] else {}
            return {"model": state["model"], "adoption": adoption, "alone": old["alone"].item()}
        if keys := old.get("keys"):
            state["keys"] = _table(keys, model=self._models(keys["column"]["model"]))
        if rewards := old.get("rewards"):
            rows = rewards["column"]["reward"]
            state["rewards"] = _table(rewards, values=rows[:, :-1], touched=rows[:, -1])
        state["replica"] = {}
        if replica := old.get("replica"):
            era, steps, misfits, _ = replica["counts"].tolist()
            faded = replica["faded"].item()
            adoption = {"era": era, "faded": faded, "steps": steps, "misfits": misfits}
            state["replica"] = {"served": self._model(replica["served"]), "adoption": adoption}
        return state

    def _model(self, row: np.ndarray) -> Tree:
        model = {name: parts[0] for name, parts in self._models(row[None]).items()}
        used = model["sketch"]["used"]
        return model | {name: model[name][:used] for name in ("cells", "means", "errors")}

    def _models(self, rows: np.ndarray) -> Tree:
        clusters, width = self._clusters, self._width
        parts: list[Any] = [
            ("head", _HEAD),
            ("clusters", _CLUSTER, (clusters,)),
            *((name, "f8", (clusters, width)) for name in ("prototypes", "anchors")),
            *((name, "f8", (width,)) for name in ("centre", "offset", "gain", "fill", "seen")),
        ]
        cell_bytes = _CELL.itemsize + 8 * (width + self._error_width)
        cells = (8 * rows.shape[1] - np.dtype(parts).itemsize) // cell_bytes
        parts += [("cells", _CELL, (cells,)), ("means", "f8", (cells, width))]
        parts += [("errors", "f8", (cells, self._error_width))]
        models = rows.view(np.dtype(parts))[:, 0]
        # The head has since been split in three. Each part takes the fields that it needs.
        moved = dict.fromkeys(("sketch", "drift"), models["head"])
        moved["first_cells"] = models["clusters"]["first_cell"]
        return {part[0]: models[part[0]] for part in parts} | moved


def _recurrent(old: Tree) -> Tree:
    def with_generations(models: Tree) -> Tree:
        if "traits" not in models:
            return models
        return models | {"generations": np.zeros_like(models["traits"][:, 0], np.int64)}

    state: Tree = {name: old[name] for name in ("outbox", "receipts", "wanted") if name in old}
    if "model" in old:
        state["model"] = with_generations(old["model"])
    if table := old.get("table"):
        state["keys"] = _table(table, **with_generations(table["column"]))
        has_adopted, left, _ = old["allowance"].tolist()
        state.setdefault("wanted", has_adopted and max(left, 1))
    return state


def _table(old: Tree, **columns: Any) -> Tree:
    return old | {"clock": old["clock"].item(), "columns": columns}


def _classifier(old: Tree) -> Tree:
    for part in (old, old.get("network", {}), old.get("trainer", {})):
        part |= {name: part[name].tobytes() for name in ("labels", "outbox_labels") if name in part}
    if trainer := old.get("trainer"):
        trainer["counts"], trainer["counts_at_training"] = trainer["counts"]
        trainer |= dict(zip(_TALLIES.split(), trainer["tallies"].tolist(), strict=True))
    if "flags" in old:
        old["labelled"], old["mature"] = old["flags"].tolist()
        old["adopted"] = bool(old["allowance"][0])
    return old
