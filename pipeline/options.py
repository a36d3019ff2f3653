"""Lets a settings dataclass declare each option once: its type, default and help.

The command line turns such fields into options. Settings modules import nothing heavy, so that
`pipeline --help` answers at once.
"""

from collections.abc import Collection
from dataclasses import MISSING, Field, field, fields
from typing import Any, Literal, get_args, get_origin

from pipeline.errors import UsageError

REQUIRED = MISSING


def option(default: Any, help: str, **details: Any) -> Any:
    """A dataclass field that is also an option.

    `details` may be `metavar`, `flag`, `choices`, and `limits` for the command line to check.
    The field's type may be bool, int, float, str, Path, a Literal of strings, any of those or
    None, or `tuple[str, ...]`, which is typed with commas. A default of REQUIRED
    means that the option must be given.
    """
    return field(default=default, metadata={"help": help, **details})


def flag_of(option: Field[Any]) -> str:
    return str(option.metadata.get("flag") or f"--{option.name.replace('_', '-')}")


def choices_of(option: Field[Any]) -> Collection[str]:
    is_literal = get_origin(option.type) is Literal
    return get_args(option.type) if is_literal else tuple(option.metadata.get("choices", ()))


def check_choices(settings: Any) -> None:
    for each in fields(settings):
        value, choices = getattr(settings, each.name), choices_of(each)
        if choices and value not in choices:
            raise UsageError(f"{flag_of(each)} is {value!r}.", f"Give one of {', '.join(choices)}.")
