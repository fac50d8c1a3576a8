"""A command's flags, made from its settings class, and the --config file that may stand in for them."""

import inspect
import json
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from lc_ray.commands import Command, Group, Summary
from lc_ray.errors import InputError
from lc_ray.settings import flag
from lc_ray.urls import redacted

_LARGEST_CONFIG = 2**20


def add_commands(app: typer.Typer, commands: Iterable[Command | Group]) -> None:
    """Add each command, or group of commands, to `app`."""
    for item in commands:
        if isinstance(item, Group):
            group = typer.Typer(no_args_is_help=True, epilog=f"Example: {item.commands[0].example}")
            app.add_typer(group, name=item.name, help=item.help)
            add_commands(group, item.commands)
        else:
            _add_command(app, item)


def _add_command(app: typer.Typer, described: Command) -> None:
    """Add a command with --config and --json, and with a flag for each of its settings."""
    name = described.name
    work = described.work
    settings = described.settings
    own = [p for p in inspect.signature(work).parameters.values() if p.kind != p.VAR_KEYWORD]

    def command(config: str | None, json: bool | None, **flags: Any) -> None:
        typed = {key: value for key, value in (flags | {"json": json}).items() if value not in (None, [])}
        given = (read_config(config) if config else {}) | typed
        if unknown := [] if settings else sorted(set(given) - set(flags) - {"json"}):
            raise InputError(f"There is no setting {unknown[0]!r}. See `lc-ray {name} --help`.")
        as_json = given.pop("json", False)
        try:
            with redirect_stdout(sys.stderr):  # a library that prints must not spoil the summary
                done = work(**given)
            summary, go_on = done if isinstance(done, tuple) else (done, lambda: None)
            _print_json(summary) if as_json else described.show(summary)
            go_on()
        except KeyboardInterrupt:
            print("\nStopped. What was finished is kept.", file=sys.stderr)
            raise typer.Exit(130) from None

    common = {
        "config": Annotated[str | None, typer.Option(metavar="FILE.yaml", help="Read any of the flags from a file.")],
        "json": Annotated[bool | None, typer.Option("--json", help="Print one JSON summary on stdout.")],
    }
    made = {key: _option(key, field) for key, field in (settings.model_fields if settings else {}).items()}
    extra = [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for key, annotation in (common | made).items()
    ]
    command.__signature__ = inspect.Signature([*own, *extra])  # type: ignore[attr-defined]
    command.__annotations__ = {p.name: p.annotation for p in [*own, *extra]}
    context = {"ignore_unknown_options": described.passes_on}
    app.command(name, help=work.__doc__, epilog=f"Example: {described.example}", context_settings=context)(command)


def _option(name: str, field: FieldInfo) -> Any:
    """Values stay text here, and None means "not given": the settings class parses and checks them."""
    if field.annotation in (bool, bool | None):
        switch = f"{flag(name)}/--no-{flag(name)[2:]}"
        return Annotated[bool | None, typer.Option(switch, help=field.description, show_default=False)]
    literal = get_origin(field.annotation) is Literal
    metavar = "|".join(get_args(field.annotation)) if literal else field.title
    default = ",".join(map(str, field.default)) if isinstance(field.default, list) else field.default
    text = f"{field.description}" + ("" if default in (None, "") else f" Default: {default}.")
    kind: Any = list[str] if field.default == [] else str
    return Annotated[kind | None, typer.Option(flag(name), metavar=metavar, help=text)]


def read_config(path: str) -> dict[str, Any]:
    import yaml

    from lc_ray.corpus.text import read_lines

    lines, size = [], 0
    for _, line in read_lines(path):
        lines.append(line)
        if (size := size + len(line) + 1) > _LARGEST_CONFIG:
            raise InputError(f"{path} is over 1 MiB, too large for a config. Check that it is the right file.")
    try:
        # Every value stays text, as on the command line: YAML's own guesses read 010 as 8 and `no` as false.
        root = yaml.compose("\n".join(lines), yaml.BaseLoader)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply. Give a single value or a list of them for each key.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if root is not None and not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} must hold `key: value` lines, such as `layers: 0,6,12`.")
    values: dict[str, Any] = {}
    spelled = 0
    for key, node in root.value if root else []:
        where, many = f"{path}, line {key.start_mark.line + 1}", isinstance(node, yaml.SequenceNode)
        if not all(isinstance(item, yaml.ScalarNode) for item in [key, *(node.value if many else [node])]):
            raise InputError(f"{where}: give a single value or a list of them, with no nesting.")
        name = key.value.lower().lstrip("-").replace("-", "_")
        if name in values:
            raise InputError(f"{where}: {name} is set twice. Keep one.")
        values[name] = [item.value for item in node.value] if many else node.value
        if (spelled := spelled + (sum(map(len, values[name])) if many else len(node.value))) > _LARGEST_CONFIG:
            raise InputError(f"{where}: with its aliases spelled out, the config is over 1 MiB.")
    if "json" in values:
        values["json"] = str(values["json"]).lower() in ("true", "yes", "on", "1")
    return {name: value for name, value in values.items() if value not in ("", "null", "~")}


def _print_json(summary: Summary) -> None:
    print(redacted(json.dumps(summary, indent=1)))
