"""Bringing what an earlier format stored up to today's form, as it is read. No other module knows those formats."""

from typing import Any

from lc_ray.corpus.units import SENTENCE
from lc_ray.encode.reading import OWN_TEMPLATE
from lc_ray.encode.spec import OF_SENTENCE

Json = dict[str, Any]
# A classifier's names in format 1 for the fields of its `Reading`.
_READING_IN_CLASSIFIER = {
    "pretokenized": "pretokenized",
    "language": "language",
    "has_languages": "by_language",
    "word_splitter": "word_splitter",
    "unit": "unit",
    "drops_first_word": "drops_first_word",
    "pooling": "pooling",
}


def upgrade_manifest(record: Json) -> None:
    """Change a manifest of any kind and format into one of today's format."""
    if record["format"] > 1:
        return
    for state in filter(None, (record["current"], record["pending"])):
        resolved = state["resolved"]
        if record["kind"] == "bcn":
            _upgrade_bcn(resolved)
        elif record["kind"] in ("concepts", "pov", "ablation"):
            _gather_reading(state)


def version_of_result(record: Json) -> int:
    """Tell which version of its stage made a stored result. Format 1 didn't say, and had only first versions.

    Its later releases, whose records have `made_from`, read a corpus as version 2 does.
    """
    is_sound_corpus = record["path"].startswith("corpus/") and "made_from" in record
    return record.get("version", 2 if is_sound_corpus else 1)


def possible_sources(place: str, records: dict[str, Json]) -> set[str]:
    """Guess what a result was made from, if it is too old to say. `records` has each result's, by its STAGE/KEY.

    Only a clustering's tree and vectors matter, and whatever has as many rows may be those.
    """
    if not place.startswith(("concepts/", "clusters/")):
        return set()
    candidates = (other for other in records if other.startswith(("clusters/", "vectors/")))
    return {other for other in candidates if _rows(records[other]) == _rows(records[place])}


def _rows(record: Json) -> int:
    """Count the occurrences in a result of vectors, clusters or concepts."""
    if record.get("parts"):
        return record["parts"][-1]["stop"]
    tables = record.get("tables", {})
    if "tree" in tables:
        return tables["tree"]["rows"] + 1
    return max((table["rows"] for table in tables.values()), default=0)


def upgraded_classifier(spec: Json) -> Json:
    """Give a stored `ClassifierSpec` in today's form. Format 1 had the fields of its `Reading` among its own."""
    if "reading" in spec or not isinstance(spec.get("model"), dict):
        return spec
    model, reading = _apart_from_model(spec["model"])
    reading |= {name: spec[old_name] for old_name, name in _READING_IN_CLASSIFIER.items() if old_name in spec}
    others = {name: value for name, value in spec.items() if name not in _READING_IN_CLASSIFIER}
    return others | {"model": model, "reading": reading}


def _upgrade_bcn(pins: Json) -> None:
    """List a BCN's one layer, and make a stretch of each file, which format 1 took in whole and cut evenly."""
    layer = {"classifier": pins.pop("classifier"), "figures": pins.pop("figures")}
    pins["layers"] = [
        layer | {"spec": upgraded_classifier(pins.pop("spec")), "concepts": pins["tables"].pop("concepts")}
    ]
    pins["stretches"] = []
    for number, file in enumerate(pins["files"]):
        whole_shards, rest = divmod(file["sentences"], file["shard_size"])
        sizes = [file["shard_size"]] * whole_shards + [rest] * bool(rest)
        pins["stretches"].append({"file": number, "first_row": 0, "start": file["start"], "shard_sizes": sizes})


def _gather_reading(state: Json) -> None:
    """Make a pass's `Reading`, whose fields format 1 had in the settings, the model and the other resolved values."""
    settings = state["settings"]
    resolved = state["resolved"]
    names = ("pretokenized", "language", "word_splitter", "unit", "pooling")
    reading = {name: settings[name] for name in names if settings.get(name) is not None}
    reading["drops_first_word"] = settings.get("drop_first_word", False) and reading.get("unit") != SENTENCE
    reading["by_language"] = any(name.startswith("sharing/") for name in state.get("results", {}))
    if resolved.get("sentence_pooling"):
        reading["pooling"] = OF_SENTENCE + resolved.pop("sentence_pooling")
    if resolved.get("model"):
        resolved["model"], of_model = _apart_from_model(resolved["model"])
        reading |= of_model
    if reading.get("as_written") and resolved.get("speaker_tagset"):
        reading["chat_template"] = OWN_TEMPLATE
    resolved["reading"] = reading


def _apart_from_model(stored: Json) -> tuple[Json, Json]:
    """Split a model's record of format 1 into the model itself, and the fields of a `Reading` that it held."""
    model = dict(stored)
    reading = {"as_written": model.pop("as_written", False), "site": model.pop("site", None)}
    if isinstance(reading["site"], dict):
        # The model's width was then the site's, and the site had the model's.
        site = reading["site"] = dict(reading["site"], width=model.get("width"))
        model["width"] = site.pop("residual_width", None)
    return model, reading
