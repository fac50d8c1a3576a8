"""Finding what the modules of a folder declare, so that adding a file is enough to extend the package."""

import pkgutil
from importlib import import_module
from types import ModuleType
from typing import TypeVar

Declaration = TypeVar("Declaration")


def declared_in(package: ModuleType, kind: type[Declaration]) -> list[Declaration]:
    """Import every module of a package, and list the instances of `kind` that they hold at their top level.

    The modules are taken in order of name. A declaration that one module imports from another is listed once.
    """
    found: dict[int, Declaration] = {}
    for name in sorted(entry.name for entry in pkgutil.iter_modules(package.__path__)):
        module = import_module(f"{package.__name__}.{name}")
        for value in vars(module).values():
            if isinstance(value, kind):
                found[id(value)] = value
    return list(found.values())
