"""Dotted paths into documents. `a.b` is the field `a.b`, or else the field `b` of the field `a`."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

ABSENT = sentinel("ABSENT")


def lookup(document: Any, path: str) -> Any:
    """The value at a path: None if it or an object on the way is null, else ABSENT if none."""
    if not isinstance(document, dict):
        return None if document is None else ABSENT
    if path in document:
        return document[path]
    found: Any = ABSENT
    dot = path.find(".")
    while dot >= 0:
        if path[:dot] in document:
            value = lookup(document[path[:dot]], path[dot + 1 :])
            if value is None:
                found = None
            elif value is not ABSENT:
                return value
        dot = path.find(".", dot + 1)
    return found


def leaves(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The path and value of every field that is not an object."""
    for name, value in document.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def fold(name: str) -> str:
    """A name without the differences that people and spreadsheets make: case and spaces."""
    return re.sub(r"[\s_-]+", "_", name.strip()).casefold()


def spelling(name: str, paths: Iterable[str]) -> str:
    """How `paths` spell a name. It stays as it is if they have it, lack it, or have it twice."""
    folded = fold(name)
    alike = [path for path in paths if fold(path) == folded]
    return alike[0] if len(alike) == 1 else name


def matches(glob: str, path: str) -> bool:
    """`*` is any text and `?` any character. Brackets are plain, as in `temp [C]`."""
    return fnmatchcase(path, glob.replace("[", "[[]"))
