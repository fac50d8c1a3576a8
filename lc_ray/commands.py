"""How a feature describes its commands. `lc_ray.cli` gathers them, and makes their flags."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from lc_ray.errors import InputError
from lc_ray.settings import checked
from lc_ray.settings.base import Base

Summary = Mapping[str, Any]
RunArgument = Annotated[str | None, typer.Argument(metavar="RUN", help="The run folder.")]
RunOutput = Annotated[str | None, typer.Option("--output", "-o", metavar="RUN", help="The run folder, or its URL.")]
DryRun = Annotated[
    bool | None,
    typer.Option("--dry-run", help="Store nothing. Estimate the time, memory and storage from a sample run here."),
]
CORPUS_HELP = "Text, CSV, JSON Lines, Parquet, CoNLL or SemCor: files, folders, patterns or URLs. A rerun may omit it."


@dataclass(frozen=True)
class Command:
    """One command, such as `lc-ray run`.

    Attributes:
        name: The word that the user types.
        work: Does the work, and returns a summary of JSON values. It gets its own parameters, and as keywords only
            the settings that the user gave. Its docstring is the command's help. A server returns its summary
            together with a function that does the serving, which is called once the summary is printed.
        show: Prints the summary for people, unless the user asked for `--json`.
        example: A whole command line, for the end of the help.
        settings: A class with a field for each further flag.
        passes_on: Whether flags that the command doesn't know are taken as arguments.
    """

    name: str
    work: Callable[..., Summary | tuple[Summary, Callable[[], None]]]
    show: Callable[[Summary], None]
    example: str
    settings: type[Base] | None = None
    passes_on: bool = False

    def run(self, given: Mapping[str, Any]) -> Summary | tuple[Summary, Callable[[], None]]:
        """Do the work with these arguments and settings, by name.

        The settings are checked first, so a mistake is reported before the work's libraries are imported. That also
        keeps a config file from giving what only a Python function takes, such as `tokenizer`.
        """
        if self.settings and not self.passes_on:
            parameters = inspect.signature(self.work).parameters.values()
            own = {parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD}
            checked({name: value for name, value in given.items() if name not in own}, self.settings)
        return self.work(**given)


@dataclass(frozen=True)
class Group:
    """Commands that share their first word, such as `lc-ray bcn train` and `lc-ray bcn build`."""

    name: str
    help: str
    commands: Sequence[Command]


def required(value: Any, what: str) -> Any:
    """Return an argument's text, or raise InputError. Typer can't demand it, since a config file may give it."""
    if value is None:
        raise InputError(f"Give {what}.")
    if not isinstance(value, str) or not value:
        raise InputError(f"Give {what}, as text; got {value!r}.")
    return value


def switched_on(value: Any, name: str) -> bool:
    """Tell whether a switch is on. Raises InputError if a config file has given it something else."""
    # A config file gives text.
    spelled = str(value or False).lower()
    if spelled not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise InputError(f"{name} is {value!r:.40}. Give true or false.")
    return spelled in ("true", "yes", "on", "1")


def optional(value: Any, what: str) -> Any:
    """Return an argument's text, or None if it wasn't given."""
    return None if value is None else required(value, what)
