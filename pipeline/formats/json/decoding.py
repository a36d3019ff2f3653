"""Runs the scanner over a batch of JSON messages."""

import json
from typing import Any, cast

import msgspec
import numpy as np

from pipeline.formats.decoder import Draft
from pipeline.formats.json import scanner
from pipeline.formats.samples import DEFAULT_FEATURE, Sampler
from pipeline.limits import MAX_NESTING

_PADDING = bytes(16)  # the scanner reads eight bytes at a time


class JsonReader:
    """Holds the wanted paths as a trie, in the arrays that the scanner takes."""

    def __init__(self, sampler: Sampler) -> None:
        self._width = sampler.shape.width
        self._impute = sampler.settings.on_missing == "impute"
        self._extras = [*sampler.extra_paths, *([None] if sampler.keeps_all else [])]
        root = sampler.settings.root

        # 0 leads nowhere. 1 is the message, and 2 the start of a path in it; 3, in the root.
        self._top, fields = 1, 2 if root is None else 3
        children: list[dict[int, int]] = [{}, {}, {}, {}]

        def add(node: int, path: str) -> int:
            for byte in path.encode(errors="surrogateescape"):
                node = children[node].setdefault(byte, len(children))
                if node == len(children):
                    children.append({})
            return node

        holder = self._top if root is None else add(2, root)
        features = [add(fields, feature.path) for feature in sampler.shape.features]
        extras = [holder if path is None else add(fields, path) for path in self._extras]
        self._bare = 0 if root or sampler.keeps_all else add(fields, DEFAULT_FEATURE)

        self._nodes = nodes = np.zeros((len(children), scanner.SEEN + 1), np.int64)
        widths = [feature.width for feature in sampler.shape.features]
        nodes[features, scanner.WIDTH] = widths
        nodes[features, scanner.COLUMN] = np.cumsum(widths) - widths
        nodes[extras, scanner.EXTRA] = range(1, len(extras) + 1)
        nodes[:, scanner.INSIDE] = [following.get(ord("."), 0) for following in children]
        nodes[self._top, scanner.INSIDE] = 2
        nodes[holder, scanner.INSIDE] = fields

        alphabet = sorted({byte for following in children for byte in following})
        self._letters = np.zeros(256, np.uint8)
        self._letters[alphabet] = range(1, len(alphabet) + 1)
        self._moves = np.zeros((len(children), len(alphabet) + 1), np.int32)
        for node, following in enumerate(children):
            for byte, child in following.items():
                self._moves[node, self._letters[byte]] = child
        self._stack = np.zeros((MAX_NESTING + 1, 3), np.int64)

    def draft(self, values: list[bytes | None]) -> Draft:
        count, parts = len(values), cast(list[bytes], values)
        try:
            lengths = np.fromiter(map(len, parts), np.int64, count)
        except TypeError:  # a tombstone
            parts = [value or b"" for value in values]
            lengths = np.fromiter(map(len, parts), np.int64, count)
        text = np.frombuffer(b"\0".join([*parts, _PADDING]), np.uint8)
        samples, sure = np.empty((count, self._width)), np.zeros(count, np.bool_)
        spans = np.zeros((count, len(self._extras) + 1, 2), np.int64)
        trie = (self._letters, self._moves, self._nodes, self._top, self._bare)
        scanner.scan(text, lengths, *trie, self._impute, self._stack, samples, spans, sure)

        extras = {}
        for extra, path in enumerate(self._extras if count else (), 1):
            out = np.empty(len(text) + 5 * count, np.uint8)
            extras[path] = _parse(out[: scanner.gather(text, spans, sure, extra, out)].tobytes())
        return Draft(samples, sure, extras)


def _parse(array: bytes) -> list[Any]:
    """The scanner has checked every element, so none can run into its neighbour."""
    try:
        return cast(list[Any], msgspec.json.decode(array))
    except msgspec.DecodeError:  # NaN, 1e999 or half of a surrogate pair
        return cast(list[Any], json.loads(array))
