"""Calling any command from Python."""

import inspect
import os
from importlib import import_module
from typing import Any, get_args, get_type_hints

from lc_ray.cli import FEATURES
from lc_ray.commands import Command, Group, Summary, required
from lc_ray.errors import InputError
from lc_ray.progress import silenced
from lc_ray.run.reading import Run


def run_command(name: str, *arguments: object, progress: bool = True, **settings: object) -> Summary:
    """Do what a command of `lc-ray` does, in this process. This serves the commands that have no function.

    Args:
        name: The words after `lc-ray`, such as "doctor" or "bench cluster".
        *arguments: The command's arguments, in order. One that takes several files is a list. A `Run` or a path may
            stand for a folder's name.
        progress: Whether to show progress on stderr.
        **settings: The command's flags with underscores. -o is `output`.

    Returns:
        The summary that the command prints with `--json`.

    Raises:
        InputError: There is no such command, or the command would exit with status 2.

    Examples:
        >>> lc_ray.run_command("status", "runs/bert")["state"]
        'complete'
    """
    commands = all_commands()
    if name == "serve":
        raise InputError("A server goes on after the call returns. Use lc_ray.serve, whose result can stop it.")
    if name not in commands:
        raise InputError(f"There is no command {name!r:.60}. Choose from {', '.join(commands)}.")
    work = commands[name].work
    try:
        call = inspect.signature(work).bind(*map(_as_text, arguments), **_as_text(settings))
    except TypeError as error:
        raise InputError(f"lc-ray {name}: {error}. See `lc-ray {name} --help`.") from None
    for parameter, kind in get_type_hints(work).items():
        value = call.arguments.get(parameter)
        if list[str] in get_args(kind) and value is not None:
            texts = value if isinstance(value, list) else [value]
            call.arguments[parameter] = [required(text, parameter) for text in texts]
    with silenced(not progress):
        outcome = commands[name].run(_by_name(call))
    # What a command goes on to do after its summary, such as choosing an exit status, is for a terminal.
    return outcome[0] if isinstance(outcome, tuple) else outcome


def _by_name(call: inspect.BoundArguments) -> dict[str, Any]:
    """Name all the arguments of a call."""
    return dict(zip(call.signature.parameters, call.args, strict=False)) | call.kwargs


def all_commands() -> dict[str, Command]:
    """Gather the commands by their full names, such as "bcn build"."""
    commands: dict[str, Command] = {}
    for feature in FEATURES:
        for item in import_module(feature).COMMANDS:
            if isinstance(item, Group):
                commands |= {f"{item.name} {command.name}": command for command in item.commands}
            else:
                commands[item.name] = item
    return commands


def _as_text(value: Any) -> Any:
    """Spell the runs and paths in a value as a command line has them."""
    if isinstance(value, Run):
        return value.path
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    if isinstance(value, dict):
        return {name: _as_text(item) for name, item in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else value
