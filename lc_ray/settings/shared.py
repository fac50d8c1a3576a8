"""The settings that several features have: those of the shared stages, and those that choose an engine."""

import copy
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from lc_ray.devices import known_device
from lc_ray.settings.effects import NO_RESULT, Affects, Effect, Indirect, InKey, always, as_effects
from lc_ray.settings.fields import (
    Base,
    Count,
    Dtype,
    EngineName,
    Layers,
    PathText,
    Whole,
    known_encoding,
    language_code,
    number_as_text,
    setting,
    word_for_none,
)


def _known_format(name: str | None) -> str | None:
    """Refuse a name that no format of corpus has."""
    if name is None:
        return None
    from lc_ray.corpus.formats import all_formats

    if name not in all_formats():
        raise ValueError(f"give auto, or one of {', '.join(sorted(all_formats()))}")
    return name


class ReadSettings(Base):
    """How a corpus is read."""

    encoding: Annotated[str, AfterValidator(known_encoding)] = setting(
        "utf-8", "NAME", "The corpus files' text encoding.", affects=always("corpus")
    )
    # The key holds what the settings below come to for the reader, which depends on the language too.
    text_column: Annotated[str | None, word_for_none("auto"), BeforeValidator(number_as_text)] = setting(
        None,
        "NAME|auto",
        "The text's column in a table, or the number of the words' column in CoNLL.",
        affects=Indirect("corpus"),
    )
    read_as: Annotated[str | None, word_for_none("auto"), AfterValidator(_known_format)] = setting(
        None, "FORMAT|auto", "Read every file as text, conll, conllu, csv or json.", affects=Indirect("corpus")
    )
    quoting: Literal["auto", "csv", "none"] = setting(
        "auto",
        None,
        "In CSV and TSV, double quotes enclose cells (csv) or are text (none).",
        affects=Indirect("corpus"),
    )
    split_sentences: bool = setting(
        False, None, "The text is prose, and not a sentence a line or a row.", affects=Indirect("corpus")
    )
    skip_long_lines: bool = setting(
        False, None, "Skip and count the lines that are over the limits.", affects=Indirect("corpus")
    )


class SentenceSettings(Base):
    """Which sentences are used, and how they are split into words."""

    pretokenized: bool = setting(False, None, "Split at spaces instead of with Moses.", affects=always("sentences"))
    language: Annotated[str, AfterValidator(language_code)] = setting(
        "en",
        "CODE",
        "The corpus's language, such as de or zh: for splitting, and for which tag sets apply.",
        affects=InKey("sentences", when=lambda settings: not settings.pretokenized),
    )
    word_splitter: Literal["unicode", "simple", "icu"] = setting(
        "unicode",
        None,
        "unicode finds words and sentences in any script. simple and icu split as version 0.1 did.",
        affects=InKey("sentences", when=lambda settings: not settings.pretokenized),
        absent="simple",
    )
    sample: Annotated[Count | None, word_for_none("all")] = setting(
        None, "N|all", "Use this many sentences, chosen by a seeded hash of their text.", affects=Indirect("sentences")
    )
    seed: Whole = setting(0, "N", "Seeds every random choice.", affects=Indirect("sentences"))


class ModelSettings(Base):
    """Which model gives the vectors, and how."""

    model: PathText = setting(
        "google-bert/bert-base-cased", "NAME|DIR", "A Hugging Face model.", affects=Indirect("vectors")
    )
    revision: str | None = setting(
        None, "REF", "The model's branch, tag or commit on the hub.", affects=Indirect("vectors")
    )
    layers: Layers = setting(
        None,
        "all|0,6,12",
        "Layers to study; 0 is the embeddings. Ranges such as 9-12 work too.",
        affects=Indirect("vectors"),
    )
    dtype: Dtype = setting(
        "auto",
        None,
        "The model's precision. auto is float32 on a CPU; on a GPU it is bfloat16 for a model that was made in that, "
        "and otherwise float16. int16 is for x86 CPUs.",
        affects=Indirect("vectors"),
    )
    store_dtype: Literal["float16", "float32"] = setting(
        "float16",
        None,
        "The stored vectors' type. Those beyond float16 are stored in float32.",
        affects=always("vectors"),
    )
    pooling: Literal["mean", "first", "last"] = setting(
        "mean", None, "Which pieces give a word's vector.", affects=always("vectors")
    )
    trust_remote_code: bool = setting(False, None, "Run Python code that comes with the model.", affects=NO_RESULT)


class WorkerSettings(Base):
    """Where the work is done, and in what shares."""

    engine: EngineName = setting(
        "auto", None, "auto is Ray with --address, in a Ray job or with several GPUs.", affects=NO_RESULT
    )
    address: str | None = setting(None, "HOST:PORT", "A Ray cluster to join.", affects=NO_RESULT)
    workers: Count | None = setting(None, "N", "Ray actors; in process, threads for CPU stages.", affects=NO_RESULT)
    workers_per_gpu: Annotated[Count, Field(le=64)] = setting(
        1, "N", "On Ray, how many copies of the model share a GPU.", affects=NO_RESULT
    )
    gpus_per_model: Annotated[Count, Field(le=64)] = setting(
        1, "N", "Spread each copy of the model over so many GPUs of a machine.", affects=NO_RESULT
    )
    shard_size: Count | None = setting(None, "SENTENCES", "How much is extracted and saved at once.", affects=NO_RESULT)
    device: Annotated[str, AfterValidator(known_device)] = setting(
        "auto", "auto|cpu|cuda[:N]|mps", "Where the model and clustering run.", affects=NO_RESULT
    )


class SharedSettings(WorkerSettings, ModelSettings, SentenceSettings, ReadSettings):
    """All that the stages in `lc_ray.stages` read."""


def borrowed(name: str, source: type[Base] = SharedSettings, affects: Affects | None = None) -> Any:
    """Copy a setting's field, with its default, help and checks, for another command.

    `source` is the class that has the field. `affects`, if given, replaces what the field declares.
    """
    field = copy.deepcopy(source.model_fields[name])
    if affects is not None:
        checks = [item for item in field.metadata if not isinstance(item, Effect)]
        field.metadata = [*checks, *as_effects(affects)]
    return field


class OnEngine(Base):
    """The settings that choose an engine, for a command that needs no more of `WorkerSettings`."""

    engine: EngineName = borrowed("engine")
    address: str | None = borrowed("address")
    workers: Count | None = borrowed("workers")
    device: str = borrowed("device")
