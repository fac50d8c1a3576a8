"""The kinds of value that settings have, and how each is read from a command line or from YAML."""

import codecs
import os
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

# A feature's settings.py gets all that it needs to write a field from this one module.
from lc_ray.settings.base import Base as Base
from lc_ray.settings.base import setting as setting

_MOST_LAYERS = 10_000
_MOST_CONCEPTS = 10_000_000
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9, "t": 10**12}


def word_for_none(word: str) -> BeforeValidator:
    """Make a validator that reads `word` as None. A flag needs such a word to undo what a rerun would inherit."""
    return BeforeValidator(lambda value: None if value == word else value)


def not_a_switch(value: Any) -> Any:
    """Refuse True and False where a number is wanted. Python would take YAML's `yes` for 1."""
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


def number_as_text(value: Any) -> Any:
    """Turn an integer into text, for a setting that takes a name or a number."""
    return str(value) if isinstance(value, int) else value


def listed(value: Any) -> Any:
    """Split text at commas and spaces into a list. Any other value is left as it is."""
    return value.replace(",", " ").split() if isinstance(value, str) else value


def parse_layers(value: Any) -> list[int] | None:
    """Read layers such as "0,6,9-12", 6 or [0, 6] as a sorted list. "all" gives None."""
    return _parse_numbers(value, _MOST_LAYERS, "give `all`, or layers from 0 up, such as 0,6,12 or 9-12")


def parse_concepts(value: Any) -> list[int] | None:
    """Read concepts' numbers such as "3,7" or "0-20" as a sorted list. "all" gives None."""
    remedy = f"give `all`, or concepts' numbers up to {_MOST_CONCEPTS:,}, such as 3,7 or 0-20"
    return _parse_numbers(value, _MOST_CONCEPTS, remedy)


def _parse_numbers(value: Any, most: int, remedy: str) -> list[int] | None:
    if value is None or value == "all":
        return None
    is_collection = hasattr(value, "__iter__") and not isinstance(value, str)
    items = list(value) if is_collection else [value]
    spans = listed(",".join(map(str, items)))
    numbers: set[int] = set()
    # An empty value is read as one empty span, which is refused.
    for span in spans or [""]:
        found = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", span)
        if not found or not int(found[1]) <= int(found[2] or found[1]) <= most:
            raise ValueError(remedy)
        numbers.update(range(int(found[1]), int(found[2] or found[1]) + 1))
    return sorted(numbers)


def parse_amount(value: Any) -> Any:
    """Read a large number such as "100M", "1.5B", "2e6" or "1,000,000". "all" gives None."""
    if not isinstance(value, str):
        return value
    if value == "all":
        return None
    found = re.fullmatch(r"(\d{1,3}(?:[,_]\d{3})+|\d{1,18}(?:\.\d+)?(?:e\d\d?)?) ?([kmbgt]?)", value.strip().lower())
    if not found:
        raise ValueError("give a number such as 500000, 500K, 100M or 2B, or `all`")
    return round(float(re.sub("[,_]", "", found[1])) * _MULTIPLES[found[2]])


def known_encoding(value: str) -> str:
    """Return Python's own name for a text encoding, so that two spellings give one key."""
    try:
        "a".encode(value)
    except LookupError:
        raise ValueError("give a text encoding such as utf-8, cp1252 or utf-16") from None
    return codecs.lookup(value).name


def language_code(value: str) -> str:
    """Reduce a language tag such as "pt-BR" to its language, "pt"."""
    found = re.fullmatch(r"([a-z]{2}|yue|mni|tdt)([-_]\w+)*", value.strip().lower())
    if not found:
        raise ValueError("give a two-letter code, such as en, de or zh")
    return found[1]


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _last_as_none(value: Any) -> Any:
    return None if str(value).lower() == "last" else value


def _text_as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Whole = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(not_a_switch)]
Count = Annotated[Whole, Field(ge=1)]
Real = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(not_a_switch)]
Normalize = Literal["none", "standardize", "l2"]
Method = Literal["ward", "kmeans", "single"]
Dtype = Literal["auto", "float32", "float16", "bfloat16", "int16"]
EngineName = Literal["auto", "local", "ray"]
Backend = Literal["auto", "torch", "sklearn", "cuml", "faiss"]
Layers = Annotated[list[Whole] | None, BeforeValidator(parse_layers)]
Layer = Annotated[Whole | None, BeforeValidator(_last_as_none)]
Amount = Annotated[Count | None, BeforeValidator(parse_amount)]
Auto = Annotated[Count | None, word_for_none("auto")]
PathText = Annotated[str, Field(min_length=1), BeforeValidator(_path_as_text)]
Many = Annotated[list[str], BeforeValidator(_text_as_list)]
