"""Turns settings dataclasses into options, which also read --config and PIPELINE_* variables."""

import dataclasses
import functools
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import click
from click.core import ParameterSource

from pipeline.clustering.settings import ModelSettings
from pipeline.errors import UsageError
from pipeline.formats.settings import FormatSettings
from pipeline.options import choices_of, flag_of
lazy from pipeline.clustering.saved import parse
lazy from pipeline.formats.samples import DEFAULT_FEATURE
lazy from pipeline.formats.shape import Feature

Callback = Callable[..., None]
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class Option(click.Option):
    def __init__(self, *args: Any, section: str = "Options", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.section = section

    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        value = super().resolve_envvar_value(ctx)
        if value is None and self.secondary_opts:
            opposite = os.environ.get(_variable(self.secondary_opts[0]))
            return str(not click.BOOL(opposite, self, ctx)) if opposite else None
        return value


class Properties(Option):
    """-X is repeated, as in kcat. Adding one must not drop the login that a file gives."""

    def consume_value(self, ctx: click.Context, opts: Mapping[str, Any]) -> Any:
        name = str(self.name)
        variable = self.resolve_envvar_value(ctx) or ""
        # On several lines, each is one property and may hold spaces.
        inherited = variable.strip().splitlines() if "\n" in variable else variable.split()
        typed = opts[name] if isinstance(opts.get(name), list) else []
        values = [*(ctx.default_map or {}).get(name, []), *inherited, *typed]
        return values, ParameterSource.COMMANDLINE if values else ParameterSource.DEFAULT


class Command(click.Command):
    """A command whose every option can come from a file or the environment."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.append(
            click.Option(
                ["--config"],
                type=EXISTING_FILE,
                is_eager=True,
                expose_value=False,
                callback=_read_config,
                help="A TOML file of options, such as clusters = 3.",
            )
        )
        for option in _options(self):
            option.envvar = _variable(option.opts[-1])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # A word left over after -X may well be a password, which click's own error would repeat.
        ctx.allow_extra_args = any(word.startswith("-X") for word in args)
        try:
            extra = super().parse_args(ctx, args)
        except click.BadParameter as error:
            _name_source(ctx, error)
            raise
        if extra and not ctx.resilient_parsing:
            raise UsageError(
                "There is an argument too many. It is not shown, as it may be a secret.",
                "Write -X before each property, and no spaces around its = sign.",
            )
        return []

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                sections.setdefault(getattr(param, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


class CommaList(click.ParamType):  # type: ignore[type-arg]
    name = "list"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[str, ...]:
        items = value if isinstance(value, list | tuple) else str(value).split(",")
        return tuple(filter(None, (str(item).strip() for item in items)))


def options_of(settings: type, argument: str, section: str = "Options") -> Callable[..., Callback]:
    """Give a command an option for each field of `settings`, and pass it the instance."""

    def decorate(command: Callback) -> Callback:
        @functools.wraps(command)
        def assemble(**values: Any) -> None:
            given = {field.name: values.pop(field.name) for field in dataclasses.fields(settings)}
            command(**values, **{argument: settings(**given)})

        return _declare(settings, section, assemble)

    return decorate


def model_options(command: Callback) -> Callback:
    """Pass `model` (ModelSettings), `formats` (FormatSettings) and `start` (SavedModel or None)."""

    @functools.wraps(command)
    def assemble(from_model: Path | None, formats: FormatSettings, **values: Any) -> None:
        given = {field.name: values.pop(field.name) for field in dataclasses.fields(ModelSettings)}
        start = None
        if from_model:
            start = parse(from_model.read_bytes())
            source = click.get_current_context().get_parameter_source
            for name in given.keys() & start.settings.keys():
                if source(name) is ParameterSource.DEFAULT:
                    given[name] = start.settings[name]
            if not formats.features:
                formats = dataclasses.replace(formats, features=_fields_of(start.features))
        elif given["freeze"]:
            raise UsageError("--freeze has no model to assign with.", "Add --from-model FILE.")
        command(**values, model=ModelSettings(**given), formats=formats, start=start)

    from_model = click.option(
        "--from-model", cls=Option, section="Model", type=EXISTING_FILE, help="Start from this."
    )
    with_formats = options_of(FormatSettings, "formats", "Messages")(assemble)
    return _declare(ModelSettings, "Model", from_model(with_formats))


def _fields_of(columns: list[str]) -> tuple[str, ...]:
    """The --features that give a saved model's columns, of which a[0] and a[1] are one array."""
    fields: list[str] = []
    for name, group in groupby(columns, lambda column: re.sub(r"\[\d+\]$", "", column)):
        run = list(group)
        fields += [name] if run == Feature(name, name, len(run)).names else run
    return () if fields == [DEFAULT_FEATURE] else tuple(fields)


def _declare(settings: type, section: str, command: Callback) -> Callback:
    for field in reversed(dataclasses.fields(settings)):
        flag = flag_of(field)
        details: dict[str, Any] = {"cls": Option, "type": _click_type(field)}
        if field.default is dataclasses.MISSING:
            details["required"] = True
        else:
            details |= {"default": field.default, "show_default": bool(field.default)}
        if field.type is bool:
            details["is_flag"] = True
            flag += f"/--no-{flag[2:]}" if field.default else ""
        if flag == "-X":
            details |= {"cls": Properties, "multiple": True, "type": str}
        command = click.option(
            flag,
            field.name,
            section=section,
            help=field.metadata["help"],
            metavar=field.metadata.get("metavar"),
            **details,
        )(command)
    return command


def _click_type(field: dataclasses.Field[Any]) -> Any:
    if choices := choices_of(field):
        return click.Choice(choices, case_sensitive=False)
    if limits := field.metadata.get("limits"):
        return (click.FloatRange if field.type is float else click.IntRange)(*limits)
    annotation = field.type
    if isinstance(annotation, UnionType):
        (annotation,) = set(get_args(annotation)) - {NoneType}
    if get_origin(annotation) is tuple:
        return CommaList()
    return click.Path(path_type=Path) if annotation is Path else annotation


def _spelling(name: str) -> str:
    return name.lstrip("-").replace("-", "_").lower()


def _name_source(ctx: click.Context, error: click.BadParameter) -> None:
    """A wrong value that was not typed is hard to find without this."""
    if option := error.param:
        places = {
            ParameterSource.ENVIRONMENT: option.envvar,
            ParameterSource.DEFAULT_MAP: "--config",
        }
        source = ctx.get_parameter_source(str(option.name))
        if source in places:
            error.param_hint = f"{option.get_error_hint(ctx)} (from {places[source]})"


def _variable(flag: str) -> str:
    return f"PIPELINE_{_spelling(flag).upper()}"


def _options(command: click.Command) -> Iterator[click.Option]:
    return (param for param in command.params if isinstance(param, click.Option))


def _all_spellings(ctx: click.Context, command: click.Command) -> Iterator[str]:
    for option in _options(command):
        yield from map(_spelling, [option.opts[-1], *option.secondary_opts])
    if isinstance(command, click.Group):
        for name in command.list_commands(ctx):
            if subcommand := command.get_command(ctx, name):
                yield from _all_spellings(ctx, subcommand)


def _read_config(ctx: click.Context, param: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"{path} is not TOML: {error}", 'Write lines like input = "t".') from None
    given = {_spelling(name): value for name, value in table.items()}
    # One file serves every command of a job, so only a name that none of them has is a mistake.
    known = (
        name for c in (ctx.command, ctx.find_root().command) for name in _all_spellings(ctx, c)
    )
    unknown = set(given)
    while unknown and (name := next(known, None)):
        unknown -= {name} - {"config"}
    if unknown:
        raise UsageError(
            f"{path} has no such option as {', '.join(sorted(unknown))}.",
            f"Spell options as '{ctx.command_path} --help' does, outside any [table].",
        )
    ctx.default_map = {}
    for option in _options(ctx.command):
        for flag in [*option.secondary_opts, option.opts[-1]]:
            if (name := _spelling(flag)) in given:
                value = _as_typed(given[name], option, f"{name} in {path}")
                is_opposite = flag in option.secondary_opts
                ctx.default_map[str(option.name)] = (
                    not click.BOOL(value, option, ctx) if is_opposite else value
                )


def _as_typed(value: Any, option: click.Option, place: str) -> Any:
    """A TOML value as text, so that it is checked like the command line: 3.7 is no integer."""
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict | list) for item in items):
        raise UsageError(
            f"The option {place} cannot be a table.",
            'Write a value or a list, such as clusters = 3 or X = ["linger.ms=5"].',
        )
    texts = [str(item) for item in items]
    return texts if option.multiple else ",".join(texts)
