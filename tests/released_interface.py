"""Describing what a program may rely on, so that a later version can be held to a released one's description.

`python released_interface.py > stored/interface-N.json`, run with a released version, records its description.
"""

import importlib
import inspect
import json

import typer

import lc_ray

# What the docs name beside the package's exports, and what the files in jobs/ import.
NAMED = [
    "lc_ray.cluster.ward:memory_needed",
    "lc_ray.cluster.ward:check_fits",
    "lc_ray.cluster.pca:pca",
    "lc_ray.cluster.neighbours:neighbours",
    "lc_ray.cli:main",
    "lc_ray.cli.jobs:run_job",
]


def resolve(name):
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(module), attribute)


def parameters_of(function):
    """Give each parameter's name, kind and default. Only a default that is a plain value is spelled out."""
    described = []
    for parameter in inspect.signature(function).parameters.values():
        plain = isinstance(parameter.default, str | int | float | None)
        default = "required" if parameter.default is parameter.empty else repr(parameter.default) if plain else "some"
        described.append([parameter.name, parameter.kind.name, default])
    return described


def functions():
    """Describe every public function, and every public method and property of `Run`."""
    found = {name: resolve(name) for name in NAMED + [f"lc_ray:{name}" for name in lc_ray.__all__]}
    found |= {f"lc_ray:Run.{name}": member for name, member in inspect.getmembers(lc_ray.Run) if name[0] != "_"}
    return {name: parameters_of(item) if inspect.isfunction(item) else [] for name, item in found.items()}


def commands(group=None, words=("lc-ray",)):
    """Give each command's parameters: its config key, its spellings, and the default that its help states."""
    group = group or typer.main.get_command(resolve("lc_ray.cli:app"))
    found = {}
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            found |= commands(command, (*words, name))
            continue
        found[" ".join((*words, name))] = {
            parameter.name: [
                sorted(parameter.opts + parameter.secondary_opts),
                (getattr(parameter, "help", None) or "").partition(" Default: ")[2],
            ]
            for parameter in command.params
        }
    return found


def describe():
    jobs = commands(typer.main.get_command(resolve("lc_ray.cli.jobs:app")), ("job",))
    return {"functions": functions(), "commands": commands() | jobs}


if __name__ == "__main__":
    print(json.dumps(describe(), sort_keys=True))
