"""Each setting once. A field gives the flag, its help, the YAML key and the saved record."""

import copy
import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from lc_ray.devices import known_device
from lc_ray.errors import InputError
from lc_ray.settings.fields import (
    Auto,
    Backend,
    Base,
    Count,
    Dtype,
    EngineName,
    Layers,
    Many,
    Method,
    Normalize,
    PathText,
    Whole,
    known_encoding,
    language_code,
    not_a_switch,
    number_as_text,
    setting,
    word_for_none,
)

PRESETS: dict[str, dict[str, Any]] = {
    "dalvi2022": {
        "sample": 250_000,
        "min_count": 2,
        "max_occurrences": 10,
        "drop_above": 10,
        "drop_closed_class": True,
        "keep_all": False,
        "k": 1000,
    }
}
# These describe one machine or one moment's consent, so a rerun never inherits them.
NOT_INHERITED = {"engine", "address", "workers", "workers_per_gpu", "shard_size", "device", "trust_remote_code"}
Kind = TypeVar("Kind", bound=Base)


class ReadSettings(Base):
    """Of every command that reads a corpus."""

    encoding: Annotated[str, AfterValidator(known_encoding)] = setting(
        "utf-8", "NAME", "The corpus files' text encoding."
    )
    text_column: Annotated[str | None, word_for_none("auto")] = setting(
        None, "NAME|auto", "The text's column in CSV, TSV, JSON Lines and Parquet files."
    )
    split_sentences: bool = setting(False, None, "The text is prose, and not a sentence a line or a row.")
    skip_long_lines: bool = setting(False, None, "Skip and count the lines that are over the limits.")


class Settings(ReadSettings):
    """Of `lc-ray run`."""

    preset: Annotated[Literal["dalvi2022"] | None, word_for_none("none")] = setting(
        None, "dalvi2022", "The paper's recipe: 250,000 sentences, rare open-class words, K=1000."
    )
    pretokenized: bool = setting(False, None, "Split at spaces instead of with Moses.")
    language: Annotated[str, AfterValidator(language_code)] = setting(
        "en", "CODE", "The corpus's language, such as de or zh: for splitting, and for which tag sets apply."
    )
    sample: Annotated[Count | None, word_for_none("all")] = setting(
        None, "N|all", "Use this many sentences, chosen by a seeded hash of their text."
    )
    seed: Whole = setting(0, "N", "Seeds every random choice.")

    min_count: Count = setting(2, "N", "Drop words seen fewer times.")
    max_occurrences: Annotated[Count | None, word_for_none("all")] = setting(
        10, "N|all", "Keep at most this many occurrences of a word."
    )
    drop_above: Annotated[Count | None, word_for_none("none")] = setting(None, "N|none", "Drop words seen more often.")
    drop_closed_class: bool = setting(False, None, "Drop English function words.")
    words: Annotated[PathText | None, word_for_none("none")] = setting(
        None, "FILE|none", "Words to keep whatever their count, one a line."
    )
    keep_all: bool = setting(False, None, "Keep every occurrence of every word.")

    model: PathText = setting("google-bert/bert-base-cased", "NAME|DIR", "A Hugging Face model.")
    revision: str | None = setting(None, "REF", "The model's branch, tag or commit on the hub.")
    layers: Layers = setting(None, "all|0,6,12", "Layers to study; 0 is the embeddings. Ranges such as 9-12 work too.")
    dtype: Dtype = setting(
        "auto", None, "The model's precision; auto is float32 on a CPU and float16 on a GPU. int16 is for x86 CPUs."
    )
    store_dtype: Literal["float16", "float32"] = setting("float16", None, "The stored vectors' type.")
    pooling: Literal["mean", "first", "last"] = setting("mean", None, "Which pieces give a word's vector.")
    trust_remote_code: bool = setting(False, None, "Run Python code that comes with the model.")

    k: Auto = setting(None, "auto|N", "Concepts a layer; auto is twice the square root of the occurrences.")
    normalize: Normalize = setting("none", None, "Rescale each dimension, or each vector, before clustering.")
    method: Method = setting("ward", None, "How to cluster.")
    backend: Literal[Backend, "sharded"] = setting(
        "auto", None, "The library that clusters; sharded spreads k-means over the workers."
    )
    stability: Whole = setting(0, "N", "Score each concept by clustering N subsamples.")

    tagset: Many = setting(
        [],
        "NAME[=SOURCE]",
        "NAME=SOURCE adds a tag set from a tagger, a lexicon, a label file or a column. "
        "Bare names keep only those named. Repeat the flag.",
    )
    threshold: Annotated[float, BeforeValidator(not_a_switch)] = setting(
        0.9, "SHARE", "The share of a concept's occurrences that must carry a tag.", gt=0, le=1
    )
    min_types: Count = setting(1, "N", "Concepts with fewer word types align with nothing.")
    union: Annotated[Count, Field(le=5)] = setting(
        2, "N", "The most tags of a tag set that may explain a concept together."
    )

    engine: EngineName = setting("auto", None, "auto is Ray with --address, in a Ray job or with several GPUs.")
    address: str | None = setting(None, "HOST:PORT", "A Ray cluster to join.")
    workers: Count | None = setting(None, "N", "Ray actors; in process, threads for CPU stages.")
    workers_per_gpu: Annotated[Count, Field(le=64)] = setting(
        1, "N", "On Ray, how many copies of the model share a GPU."
    )
    shard_size: Count | None = setting(None, "SENTENCES", "How much is extracted and saved at once.")
    device: Annotated[str, AfterValidator(known_device)] = setting(
        "auto", "auto|cpu|cuda[:N]|mps", "Where the model and clustering run."
    )


def borrowed(name: str) -> Any:
    """A setting of `lc-ray run`, with its default, help and checks, for another command."""
    return copy.deepcopy(Settings.model_fields[name])


class VectorSettings(Base):
    """Of `lc-ray cluster`."""

    k: Auto = borrowed("k")
    column: str | None = setting(None, "NAME", "The column of vectors, where a table has several.")
    normalize: Normalize = borrowed("normalize")
    method: Method = borrowed("method")
    backend: Backend = setting("auto", None, "The library that clusters.")
    stability: int = borrowed("stability")
    seed: int = borrowed("seed")
    device: str = borrowed("device")


class TaggerUse(Base):
    """Of `lc-ray tagger eval`."""

    column: Annotated[str | None, BeforeValidator(number_as_text)] = setting(
        None, "NAME|N", "The tags: a CoNLL-U column such as upos, or a CoNLL column counted from 1."
    )
    labels: PathText | None = setting(None, "FILE", "The tags, parallel to a FILE of split text.")
    encoding: str = borrowed("encoding")
    trust_remote_code: bool = borrowed("trust_remote_code")
    device: str = borrowed("device")


class TaggerSettings(TaggerUse):
    """Of `lc-ray tagger train`."""

    dev: PathText | None = setting(None, "FILE", "Picks the best epoch. Without it, a tenth of FILE is held out.")
    dev_labels: PathText | None = setting(None, "FILE", "As --labels, for --dev.")
    model: str = borrowed("model")
    revision: str | None = borrowed("revision")
    fine_tune: bool = setting(False, None, "Train the whole model, not only a head on it. Slow without a GPU.")
    layers: Layers = setting(
        None, "4,8", "The layers that the head reads; by default those at 1/3 and 2/3, or the last if fine-tuning."
    )
    epochs: Count | None = setting(None, "N", "By default 8, or 3 if fine-tuning.")
    learning_rate: float | None = setting(
        None, "RATE", "The peak; by default 1e-3, or 5e-5 if fine-tuning.", gt=0, le=1
    )
    seed: int = borrowed("seed")
    engine: EngineName = borrowed("engine")
    address: str | None = borrowed("address")
    workers: Count | None = setting(None, "N", "Ray Train's workers.")


class CompareSettings(Base):
    """Of `lc-ray compare`."""

    overlap: float = setting(0.5, "JACCARD", "Concepts of two models that overlap this much are shared.", gt=0, le=1)
    stable: float = setting(0.75, "SCORE", "A concept needs this stability to be called particular.", ge=0, le=1)
    stability: Count = setting(5, "N", "Subsamples, for a run that has no stability scores of its own.")
    seed: int = borrowed("seed")
    device: str = borrowed("device")


def flag(name: str) -> str:
    return "-k" if name == "k" else "--" + name.replace("_", "-")


def checked(values: Mapping[str, Any], kind: type[Kind]) -> Kind:
    try:
        return kind.model_validate(dict(values))
    except ValidationError as errors:
        raise InputError(" ".join(_explain(error, values, kind) for error in errors.errors())) from None


def resolve(given: Mapping[str, Any], saved: Mapping[str, Any]) -> Settings:
    return layered(Settings, PRESETS, given, saved)


def layered(kind: type[Kind], presets: Mapping[str, Any], given: Mapping[str, Any], saved: Mapping[str, Any]) -> Kind:
    """Defaults, under an earlier pass's settings, under a preset named now, under the settings given now."""
    named = checked(given, kind).model_dump(include=set(given))
    named = presets.get(named.get("preset") or "", {}) | named
    inherited = {name: value for name, value in saved.items() if name not in NOT_INHERITED}
    if named.get("model", saved.get("model")) != saved.get("model"):
        inherited.pop("revision", None)
    return checked(inherited | named, kind)


def _explain(error: Any, values: Mapping[str, Any], kind: type[Base]) -> str:
    name = str(error["loc"][0])
    if error["type"] == "extra_forbidden":
        near = difflib.get_close_matches(name, kind.model_fields, 1)
        return f"There is no setting {name!r}. " + (f"Did you mean {near[0]!r}?" if near else "See --help.")
    reason = error["msg"].removeprefix("Value error, ").split(", unable to parse")[0].replace("Input should", "it must")
    return f"{flag(name)} is {values[name]!r:.80}: {reason}."


class OnEngine(Base):
    engine: EngineName = borrowed("engine")
    address: str | None = borrowed("address")
    workers: Count | None = borrowed("workers")
    device: str = borrowed("device")
