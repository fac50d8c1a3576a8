"""An MkDocs hook that writes the reference of commands and flags from the command line itself."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import typer
from mkdocs.structure.pages import Page
from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from lc_ray import cli
from lc_ray.cli import jobs
from lc_ray.cli.calling import all_commands

# What follows this line in a page is for readers of the source, and the reference takes its place.
MARKER = "<!-- The build replaces the rest of this page. -->"
# The introduction to the commands explains these, which every command has.
COMMON_FLAGS = ("--config", "--json")

_CODE = re.compile(r"(`[^`]+`|(?<![\w-])--?[a-z][\w-]*)")
_MARKUP = re.compile(r"[\\*_\[\]{}]")


@dataclass(frozen=True)
class Parameter:
    """An argument or a flag of a command.

    Attributes:
        spellings: The ways to write a flag, such as ("--output", "-o"). An argument has none.
        value: What stands for the value, such as "N". A switch has none.
        help: What it means, with its default.
        key: Its key in a config file, if it has one.
    """

    spellings: tuple[str, ...]
    value: str
    help: str
    key: str | None

    @property
    def usage(self) -> str:
        """The parameter as it is typed, in Markdown."""
        if not self.spellings:
            return f"`{self.value}`"
        value = f" {self.value}" if self.value else ""
        return ", ".join(f"`{spelling}{value}`" for spelling in self.spellings)

    def definition(self, *remarks: str) -> str:
        """Give the usage, config key, help and remarks as one paragraph, since a search shows whole paragraphs."""
        key = f" <small>(config key `{self.key}`)</small>" if self.key else ""
        return " <br>".join([self.usage + key, _prose(self.help), *remarks]) + "\n{.parameter}"


@dataclass(frozen=True)
class Entry:
    """A command, under the words that follow `lc-ray`."""

    name: str
    help: str
    example: str
    parameters: list[Parameter]

    @property
    def anchor(self) -> str:
        """The id of the command's heading."""
        return self.name.replace(" ", "-")

    @property
    def keys(self) -> set[str | None]:
        """The config keys of the command's parameters."""
        return {parameter.key for parameter in self.parameters}

    @property
    def link(self) -> str:
        """A Markdown link to the command's section."""
        return f"[`{self.name}`](commands.md#{self.anchor})"


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    """Fill the pages of commands and of flags, and leave every other page as it is."""
    write = {"commands.md": _commands_page, "flags.md": _flags_page}.get(page.file.src_uri)
    if write is None:
        return markdown
    introduction, _note = markdown.split(MARKER)
    commands = sorted(_entries(typer.main.get_command(cli.app)), key=lambda entry: entry.name)
    submitted = list(_entries(typer.main.get_command(jobs.app), "submit "))
    return introduction + "\n\n".join(write(commands, submitted))


def _entries(group: Any, prefix: str = "") -> Iterator[Entry]:
    """Describe the commands of one of Typer's groups, and those of the groups inside it."""
    for word, command in group.commands.items():
        name = prefix + word
        if hasattr(command, "commands"):
            yield from _entries(command, f"{name} ")
            continue
        described = all_commands().get(name)
        fields = described.settings.model_fields if described and described.settings else {}
        parameters = [_parameter(declared, fields.get(declared.name)) for declared in command.params]
        yield Entry(name, command.help, command.epilog.removeprefix("Example: "), parameters)


def _parameter(declared: Any, field: FieldInfo | None) -> Parameter:
    """Describe one of Typer's parameters. `field` is its setting, if it is one."""
    if declared.param_type_name == "argument":
        repeated = "..." if declared.nargs == -1 else ""
        return Parameter((), declared.metavar + repeated, declared.help, declared.name)
    text = declared.help
    default = _unstated_default(field) if field and "default" not in text.lower() else None
    if default:
        text += f" Default: {default}."
    key = None if declared.name == "config" else declared.name
    return Parameter((*declared.opts, *declared.secondary_opts), declared.metavar or "", text, key)


def _unstated_default(field: FieldInfo) -> str | None:
    """Spell a default that --help leaves out: that of a switch, or the word, such as `auto`, that stands for None."""
    if isinstance(field.default, bool):
        return "on" if field.default else "off"
    words = [word for word in (field.title or "").split("|") if word.islower()]
    return next((word for word in words if _gives_the_default(word, field)), None)


def _gives_the_default(word: str, field: FieldInfo) -> bool:
    try:
        return TypeAdapter(field.rebuild_annotation()).validate_python(word) == field.default
    except ValidationError:
        return False


def _commands_page(commands: list[Entry], submitted: list[Entry]) -> Iterator[str]:
    """Yield the blocks of the page of commands: an overview, and then a section for each command and job."""
    rows = [f"| {entry.link} | {_prose(entry.help.splitlines()[0])} |" for entry in commands]
    yield "## Overview"
    yield "\n".join(["| Command | What it does |", "|---|---|", *rows])
    for entry in commands:
        yield from _introduction(entry, "##")
        yield from _definitions(entry.parameters)
        if entry.name == "submit":
            for job in submitted:
                yield from _job_section(job, commands)


def _introduction(entry: Entry, heading: str) -> Iterator[str]:
    """Yield a command's heading, its help and its example."""
    yield f"{heading} lc-ray {entry.name} {{#{entry.anchor}}}"
    yield _prose(entry.help)
    yield f"```\n{entry.example}\n```"


def _definitions(parameters: list[Parameter]) -> Iterator[str]:
    """Yield a definition for each parameter, except for those that every command has."""
    for parameter in parameters:
        if set(parameter.spellings).isdisjoint(COMMON_FLAGS):
            yield parameter.definition()


def _job_section(job: Entry, commands: list[Entry]) -> Iterator[str]:
    """Yield a job's section, which gives only how the job differs from the command that is most like it."""
    model, own = _compared(job, commands)
    lacking = ", ".join(parameter.usage for parameter in model.parameters if parameter.key not in job.keys)
    yield from _introduction(job, "###")
    exception = f" except {lacking}" if lacking else ""
    ending = ", and these:" if own else "."
    yield f"This job takes the arguments and flags of {model.link}{exception}{ending}"
    yield from _definitions(own)


def _compared(job: Entry, commands: list[Entry]) -> tuple[Entry, list[Parameter]]:
    """Find the command that shares most config keys with a job, and list the job's parameters that it lacks."""
    model = max(commands, key=lambda entry: len(job.keys & entry.keys))
    return model, [parameter for parameter in job.parameters if parameter.key not in model.keys]


def _flags_page(commands: list[Entry], submitted: list[Entry]) -> Iterator[str]:
    """Yield the blocks of the page of flags: a section for each flag, with a definition for each of its meanings."""
    additions = [replace(job, parameters=_compared(job, commands)[1]) for job in submitted]
    flags: dict[str, dict[Parameter, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in commands + additions:
        for parameter in entry.parameters:
            if parameter.spellings:
                flags[parameter.spellings[0]][parameter].append(entry)
    for flag in sorted(flags, key=lambda flag: flag.lstrip("-")):
        yield from _flag_section(flags[flag], len(commands))


def _flag_section(meanings: dict[Parameter, list[Entry]], command_count: int) -> Iterator[str]:
    """Yield the section of one flag, given the commands that have each meaning. The commonest comes first."""
    first = next(iter(meanings))
    anchor = first.spellings[0].lstrip("-")
    # A heading is what a search finds first, so it has every spelling. The table of contents has only the main one.
    spellings = dict.fromkeys(spelling for meaning in meanings for spelling in meaning.spellings)
    yield f'## {", ".join(spellings)} {{#{anchor} data-toc-label="{first.spellings[0]}"}}'
    for meaning, entries in sorted(meanings.items(), key=lambda item: -len(item[1])):
        users = "every command" if len(entries) == command_count else ", ".join(entry.link for entry in entries)
        yield meaning.definition(f"In {users}.")


def _prose(text: str) -> str:
    """Turn help into Markdown, in which flags are code and no other character has a special meaning."""
    parts = _CODE.split(text)
    parts[0::2] = [_MARKUP.sub(r"\\\g<0>", part).replace("<", "&lt;") for part in parts[0::2]]
    parts[1::2] = [f"`{part.strip('`')}`" for part in parts[1::2]]
    return "".join(parts)
