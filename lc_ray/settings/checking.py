"""Checking the settings that a user gives, and combining them with those that a rerun inherits."""

import difflib
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from lc_ray.errors import InputError
from lc_ray.settings.base import Base

Kind = TypeVar("Kind", bound=Base)
# These describe one machine or one moment's consent, so a rerun never inherits them.
NOT_INHERITED = {
    "engine",
    "address",
    "workers",
    "workers_per_gpu",
    "gpus_per_model",
    "shard_size",
    "device",
    "trust_remote_code",
    "drop_unfinished",
}
# What to say for these types of pydantic's errors. Its own messages go on to talk of parsing strings.
_REASONS = {"int_parsing": "it must be a valid integer", "float_parsing": "it must be a valid number"}


def flag(name: str) -> str:
    """Spell a setting's name as its flag: `min_count` is --min-count."""
    return "-k" if name == "k" else "--" + name.replace("_", "-")


def checked(values: Mapping[str, Any], kind: type[Kind]) -> Kind:
    """Make settings of the class `kind`. Raises InputError, which names each bad value's flag and what is allowed."""
    try:
        return kind.model_validate(dict(values))
    except ValidationError as errors:
        messages = [_explain(error, values, kind) for error in errors.errors()]
        raise InputError(" ".join(messages)) from None


def layered(kind: type[Kind], presets: Mapping[str, Any], given: Mapping[str, Any], saved: Mapping[str, Any]) -> Kind:
    """Combine the sources of a pass's settings.

    The settings `given` now come first, then a preset that they name, then those `saved` by an earlier pass, and last
    the defaults. `presets` holds each preset's settings by its name. Naming another preset, or none, first takes back
    what the earlier one set.
    """
    explicit = checked(given, kind).model_dump(include=set(given))
    preset = presets.get(explicit.get("preset") or "", {})
    named_now = preset | explicit
    earlier = kind.completed(saved) if saved else {}
    inherited = {name: value for name, value in earlier.items() if name not in NOT_INHERITED}
    if "preset" in explicit and explicit["preset"] != saved.get("preset"):
        for name, value in presets.get(saved.get("preset") or "", {}).items():
            # A value that differs from the preset's was the user's own choice, and stays.
            if inherited[name] == value:
                del inherited[name]
    if (inherited | named_now).get("model") != saved.get("model"):
        # A revision belongs to the model that it was given for.
        inherited.pop("revision", None)
    return checked(inherited | named_now, kind)


def _explain(error: Any, values: Mapping[str, Any], kind: type[Base]) -> str:
    """Word one of pydantic's errors for someone who typed a flag."""
    name = str(error["loc"][0])
    if error["type"] == "extra_forbidden":
        similar = difflib.get_close_matches(name, kind.model_fields, 1)
        hint = f"Did you mean {similar[0]!r}?" if similar else "See --help."
        return f"There is no setting {name!r}. {hint}"
    if error["type"] == "value_error":
        reason = str(error["ctx"]["error"])
    else:
        reason = _REASONS.get(error["type"]) or error["msg"].replace("Input should", "it must")
    return f"{flag(name)} is {values[name]!r:.80}: {reason}."
