"""A command's flags, made from its settings class, and the --config file that may stand in for them."""

import inspect
import json
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from lc_ray.cli.config_file import read_config
from lc_ray.commands import Command, Group, Summary
from lc_ray.errors import InputError
from lc_ray.settings import flag
from lc_ray.urls import redacted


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

    def command(config: str | None, **flags: Any) -> None:
        _run(described, config, flags)

    options = {
        "config": Annotated[str | None, typer.Option(metavar="FILE.yaml", help="Read any of the flags from a file.")],
        "json": Annotated[bool | None, typer.Option("--json", help="Print one JSON summary on stdout.")],
    }
    if described.settings:
        options |= {key: _option(key, field) for key, field in described.settings.model_fields.items()}
    # Typer learns a command's flags from its signature.
    declared = inspect.signature(described.work).parameters.values()
    parameters = [parameter for parameter in declared if parameter.kind != parameter.VAR_KEYWORD]
    for key, annotation in options.items():
        parameters.append(inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(
        described.name,
        help=described.work.__doc__,
        epilog=f"Example: {described.example}",
        context_settings={"ignore_unknown_options": described.passes_on},
    )(command)


def _run(described: Command, config: str | None, flags: dict[str, Any]) -> None:
    """Do a command's work with the flags laid over the config file, and print its summary."""
    given = read_config(config) if config else {}
    given |= {key: value for key, value in flags.items() if value not in (None, [])}
    unknown = sorted(set(given) - set(flags))
    if unknown and not described.settings:  # a settings class has a better message
        raise InputError(f"There is no setting {unknown[0]!r}. See `lc-ray {described.name} --help`.")
    show = _print_json if given.pop("json", False) else described.show
    try:
        with redirect_stdout(sys.stderr):  # a library that prints must not spoil the summary
            outcome = described.run(given)
        if isinstance(outcome, tuple):
            summary, carry_on = outcome
            show(summary)
            carry_on()
        else:
            show(outcome)
    except KeyboardInterrupt:
        print("\nStopped. What was finished is kept.", file=sys.stderr)
        raise typer.Exit(130) from None


def _option(name: str, field: FieldInfo) -> Any:
    """Make the flag of a setting. Its value stays text, or None if it isn't given, for the settings class to check."""
    if field.annotation in (bool, bool | None):
        switch = f"{flag(name)}/--no-{flag(name)[2:]}"
        return Annotated[bool | None, typer.Option(switch, help=field.description, show_default=False)]
    literal = get_origin(field.annotation) is Literal
    metavar = "|".join(get_args(field.annotation)) if literal else field.title
    default = ",".join(map(str, field.default)) if isinstance(field.default, list) else field.default
    text = f"{field.description}" + ("" if default in (None, "") else f" Default: {default}.")
    kind: Any = list[str] if field.default == [] else str
    return Annotated[kind | None, typer.Option(flag(name), metavar=metavar, help=text)]


def _print_json(summary: Summary) -> None:
    print(redacted(json.dumps(summary, indent=1)))
