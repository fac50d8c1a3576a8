"""Refusing an argument of the wrong kind, such as a list for a word, where a user calls a public function.

The function's own annotations say what it takes. They are read loosely: a NumPy integer is an `int`, and anything that
can be looped over is a `Sequence`. What the values must be is left to the function.
"""

import functools
import inspect
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

from lc_ray.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_NAMES: dict[Any, str] = {
    NoneType: "None",
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "a string",
    os.PathLike: "a path",
    Callable: "a function",
    Mapping: "a dict",
}
_COLLECTIONS = (Iterable, Sequence, list)


def checking_kinds(function: Function) -> Function:
    """Wrap a function, so that an argument that its annotation doesn't allow raises InputError."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            given = signature.bind(*arguments, **keywords).arguments
        except TypeError:
            given = {}  # Python's own message names the function, and the argument that is missing or unknown.
        for name, value in given.items():
            parameter = signature.parameters[name]
            is_single = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if is_single and not _fits(value, parameter.annotation):
                kind = f"{type(value).__name__} {' '.join(repr(value).split()):.60}"
                found = "None" if value is None else f"the {kind}"
                raise InputError(f"{name} must be {_spelled(parameter.annotation)}, not {found}.")
        return function(*arguments, **keywords)

    return cast(Function, call)


def checking_methods(kind: Class) -> Class:
    """Apply `checking_kinds` to each public method of a class."""
    for name, member in list(vars(kind).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(kind, name, checking_kinds(member))
    return kind


def _fits(value: Any, annotation: Any) -> bool:
    origin = get_origin(annotation) or annotation
    parts = get_args(annotation)
    # A NumPy bool is no Python bool, and Python's is an integer.
    is_switch = type(value).__name__ in ("bool", "bool_")
    if origin in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Literal:
        return any(_fits(value, type(choice)) and value == choice for choice in parts)
    if origin is bool:
        return is_switch
    if origin in (int, float):
        return isinstance(value, numbers.Integral if origin is int else numbers.Real) and not is_switch
    if origin is Mapping:
        return isinstance(value, Mapping) and all(all(map(_fits, pair, parts)) for pair in value.items())
    if origin in _COLLECTIONS:
        return _is_collection_of(value, parts[0])
    is_plain_class = isinstance(origin, type) and not getattr(origin, "_is_protocol", False)
    return origin in (Any, inspect.Parameter.empty) or not is_plain_class or isinstance(value, origin)


def _is_collection_of(value: Any, item: Any) -> bool:
    """Tell whether a value can be looped over. Items are checked only where looking at them doesn't use them up."""
    if item is not Any and getattr(value, "ndim", 0) > 0 and hasattr(value, "tolist"):
        value = value.tolist()  # NumPy's and pandas's
    if item is not Any and isinstance(value, list | tuple | set | frozenset | range):
        return all(_fits(each, item) for each in value)
    if isinstance(value, str | bytes | numbers.Number) or getattr(value, "ndim", 1) == 0:
        return False
    if isinstance(value, Mapping):
        return item is Any
    return hasattr(type(value), "__iter__") or hasattr(type(value), "__getitem__")


def _spelled(annotation: Any) -> str:
    origin = get_origin(annotation) or annotation
    if origin in (Union, UnionType):
        *others, last = dict.fromkeys(map(_spelled, get_args(annotation)))
        return f"{', '.join(others)} or {last}" if others else last
    if origin is Literal:
        return " or ".join(map(repr, get_args(annotation)))
    if origin in _COLLECTIONS:
        return "a list of strings" if get_args(annotation) == (str,) else "a list"
    return _NAMES.get(origin) or f"a {getattr(origin, '__name__', origin)}"
