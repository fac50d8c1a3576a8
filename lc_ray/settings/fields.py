"""The kinds of value that settings have, as they are typed on a command line or in YAML."""

import codecs
import os
import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

_MOST_LAYERS = 10_000


def word_for_none(word: str) -> BeforeValidator:
    """A flag needs a word for "unset", to undo what a rerun would inherit."""
    return BeforeValidator(lambda value: None if value == word else value)


def not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):  # Python would take YAML's `yes` for 1
        raise ValueError("give a number")
    return value


def _path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def number_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int) else value


def listed(value: Any) -> Any:
    """A list, typed with commas."""
    return value.replace(",", " ").split() if isinstance(value, str) else value


def parse_layers(value: Any) -> Any:
    if value is None or value == "all":
        return None
    layers: set[int] = set()
    items = list(value) if hasattr(value, "__iter__") and not isinstance(value, str) else [value]
    for item in ",".join(map(str, items)).replace(",", " ").split() or [""]:
        span = re.fullmatch(r"(\d+)(?:-(\d+))?", item)
        if not span or not int(span[1]) <= int(span[2] or span[1]) <= _MOST_LAYERS:
            raise ValueError("give `all`, or layers from 0 up, such as 0,6,12 or 9-12")
        layers.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return sorted(layers)


def known_encoding(value: str) -> str:
    try:
        "a".encode(value)
    except LookupError:
        raise ValueError("give a text encoding such as utf-8, cp1252 or utf-16") from None
    return codecs.lookup(value).name


def language_code(value: str) -> str:
    if not (found := re.fullmatch(r"([a-z]{2}|yue|mni|tdt)([-_]\w+)*", value.strip().lower())):
        raise ValueError("give a two-letter code, such as en, de or zh")
    return found[1]


Whole = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(not_a_switch)]
Count = Annotated[Whole, Field(ge=1)]
Real = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(not_a_switch)]
Normalize = Literal["none", "standardize", "l2"]
Method = Literal["ward", "kmeans", "single"]
Dtype = Literal["auto", "float32", "float16", "bfloat16", "int16"]
EngineName = Literal["auto", "local", "ray"]
Backend = Literal["auto", "torch", "sklearn", "cuml", "faiss"]
Layers = Annotated[list[Whole] | None, BeforeValidator(parse_layers)]
Layer = Annotated[Whole | None, BeforeValidator(lambda value: None if str(value).lower() == "last" else value)]
Auto = Annotated[Count | None, word_for_none("auto")]
PathText = Annotated[str, Field(min_length=1), BeforeValidator(_path)]
Many = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


def setting(default: Any, metavar: str | None, text: str, **limits: Any) -> Any:
    return Field(default, description=text, title=metavar, **limits)


class Base(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
