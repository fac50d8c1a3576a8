"""Describing what the manual shows, so that a later version can be held to a released one's description.

At a release, `python tests/released_interface.py > tests/stored/interface-N.json` records its description.
Defaults are left out, since they may change.
"""

import inspect
import json
import pkgutil
import re
from pathlib import Path

import typer

ROOT = Path(__file__).parents[1]
# The files in jobs/ import these, and users copy those files.
IMPORTED_BY_JOBS = ["lc_ray.cli.main", "lc_ray.cli.jobs.run_job"]


def resolve(name):
    """Find what a dotted name stands for: a function, a class, or a member of a class."""
    parent, _, attribute = name.rpartition(".")
    return getattr(pkgutil.resolve_name(parent), attribute)


def arguments_of(item):
    """List the arguments that may be given by position, those that may be given by name, and those that must be."""
    parameters = inspect.signature(item).parameters.values() if inspect.isfunction(item) else []
    named = [one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
    return {
        "positional": [one.name for one in named if one.kind == one.POSITIONAL_OR_KEYWORD],
        "named": [one.name for one in named],
        "required": [one.name for one in named if one.default is one.empty],
    }


def names_in_the_reference():
    """List the API reference's functions, and the package's own classes with their methods and properties.

    The reference's other classes are what functions return, and their modules may move.
    """
    names = []
    for name in re.findall(r"^::: (\S+)", (ROOT / "docs/api.md").read_text("utf-8"), re.M):
        item = resolve(name)
        if inspect.isfunction(item):
            names.append(name)
        elif name.count(".") == 1:
            members = inspect.getmembers(
                item, lambda member: inspect.isfunction(member) or isinstance(member, property)
            )
            names += [name, *(f"{name}.{member}" for member, _ in members if not member.startswith("_"))]
    return names


def commands_of(group, words):
    """Give each command's parameters: the spellings of each, by its config key."""
    found = {}
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            found |= commands_of(command, f"{words} {name}")
        else:
            found[f"{words} {name}"] = {one.name: sorted(one.opts + one.secondary_opts) for one in command.params}
    return found


def commands():
    """Describe the commands of `lc-ray`, and those of the jobs for a cluster."""
    own = commands_of(typer.main.get_command(resolve("lc_ray.cli.app")), "lc-ray")
    return own | commands_of(typer.main.get_command(resolve("lc_ray.cli.jobs.app")), "job")


def describe():
    """Describe the functions in the API reference, and the commands with the flags that the manual spells out."""
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    shown = set(re.findall(r"[\w-]+", " ".join(page.read_text("utf-8") for page in pages)))
    return {
        "functions": {name: arguments_of(resolve(name)) for name in names_in_the_reference() + IMPORTED_BY_JOBS},
        "commands": {
            command: {key: spellings for key, spellings in parameters.items() if shown.intersection(spellings)}
            for command, parameters in commands().items()
        },
    }


if __name__ == "__main__":
    print(json.dumps(describe(), sort_keys=True))
