"""Values that are made when a page first needs them, so that the explorer can start at once."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class lazy_property(Generic[Value]):
    """A property that is computed once. A thread that asks meanwhile waits for that result, and for no other.

    `functools.cached_property` won't do: it either computes twice or, in Python 3.11, makes all instances wait.
    """

    def __init__(self, make: Callable[[Any], Value]) -> None:
        self._make = make
        self._name = make.__name__
        self.__doc__ = make.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        attributes = vars(instance)
        with attributes.setdefault(f"_{self._name}_lock", threading.Lock()):
            if self._name not in attributes:
                attributes[self._name] = self._make(instance)
        return attributes[self._name]
