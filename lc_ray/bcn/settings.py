"""The settings of the `bcn` commands."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from lc_ray.settings import OnEngine, ReadSettings, borrowed
from lc_ray.settings.effects import NO_RESULT, PINNED, WRITTEN_ANEW, Indirect, always
from lc_ray.settings.fields import (
    Amount,
    Base,
    Count,
    Dtype,
    EngineName,
    Layer,
    Layers,
    Many,
    PathText,
    Real,
    Whole,
    known_encoding,
    listed,
    parse_concepts,
    parse_layers,
    setting,
)

DEFAULT_THRESHOLD = 0.97
# `bcn neurons` names its folder by a hash of these settings, which serves as its key.
_IN_FOLDER_NAME = always("neurons")


def _moved_model() -> Any:
    """Declare the setting --model, which several commands share."""
    return setting(
        None, "DIR", "Where the run's model is now, if it has moved. It must be unchanged.", affects=NO_RESULT
    )


def _layers_or_all(value: Any) -> Any:
    """Read some layers, and keep "all" apart from None, which means that the flag wasn't given."""
    return value if isinstance(value, str) and value == "all" else parse_layers(value)


class TrainSettings(OnEngine):
    """The settings of `lc-ray bcn train`."""

    layer: Layer = setting(
        None, "N|last", "The layer whose concepts are learned; by default the run's last.", affects=Indirect("splits")
    )
    layers: Annotated[list[Whole] | Literal["all"] | None, BeforeValidator(_layers_or_all)] = setting(
        None, "8,16,24|all", "Several layers, each of which gets its own classifier.", affects=Indirect("splits")
    )
    threshold: Real | None = setting(
        None,
        "P",
        f"The least confidence to keep. Default: {DEFAULT_THRESHOLD}.",
        affects=Indirect("classifier"),
        ge=0,
        le=1,
    )
    precision: Real | None = setting(
        None, "SHARE", "Pick the threshold that gives this precision.", affects="classifier", gt=0, lt=1
    )
    penalty: Real = setting(
        1.0, "L2", "On the squared weights: 1/C in scikit-learn.", affects=always("fit"), ge=1e-4, le=1e6
    )
    seed: int = borrowed("seed", affects=always("splits"))


class BuildSettings(OnEngine, ReadSettings):
    """The settings of `lc-ray bcn build`."""

    layer: Layer = setting(
        None, "N|last", "Whose classifier to use; by default the last layer that has one.", affects=PINNED
    )
    layers: Annotated[list[Whole] | Literal["all"] | None, BeforeValidator(_layers_or_all)] = setting(
        None, "all|8,16,24", "Several layers in one pass of the model; all that have a classifier.", affects=PINNED
    )
    max_words: Amount = setting(
        None, "N|100M|all", "Stop reading once the BCN has so many words. A higher one goes on.", affects=NO_RESULT
    )
    threshold: Real | None = setting(
        None, "P", "The least confidence to keep; by default the classifier's.", affects=PINNED, ge=0, le=1
    )
    words: Literal["known", "all", "similar", "selected"] = setting(
        "known",
        None,
        "known are words like the clustered ones. selected are those that the run's selection kept, and similar also "
        "those too rare for it.",
        affects=PINNED,
        absent="all",
    )
    include_training: bool = setting(False, None, "Label the run's own sentences too.", affects=PINNED)
    pretokenized: bool | None = setting(
        None, None, "Split these files at spaces, or with Moses; by default as the run.", affects=PINNED
    )
    dtype: Dtype = setting("auto", None, "The model's precision; auto is the run's setting.", affects=PINNED)
    model: PathText | None = _moved_model()
    trust_remote_code: bool = borrowed("trust_remote_code")
    drop_unfinished: bool = setting(
        False, None, "Forget the files added since the last build that ended.", affects=NO_RESULT
    )
    workers_per_gpu: int = borrowed("workers_per_gpu")
    gpus_per_model: int = borrowed("gpus_per_model")
    shard_size: Count | None = setting(None, "SENTENCES", "How much is labelled and saved at once.", affects=NO_RESULT)


class PackSettings(Base):
    """The settings of `lc-ray bcn pack`."""

    layer: Layer = borrowed("layer", BuildSettings, affects=WRITTEN_ANEW)
    about: Annotated[str, Field(max_length=4000)] = setting(
        "", "TEXT", "What the pack's card says of it, such as its corpus and licence.", affects=WRITTEN_ANEW
    )
    suggestions: bool = setting(
        False, None, "Use a language model's label where there is no consolidated one.", affects=WRITTEN_ANEW
    )
    all_words: bool = setting(
        False, None, "For public text: also hold words that the model's vocabulary lacks.", affects=WRITTEN_ANEW
    )
    model: PathText | None = _moved_model()
    trust_remote_code: bool = borrowed("trust_remote_code")
    labels: PathText | None = setting(
        None, "FILE.csv", "Labels that --sheet kept, which go to the concepts with similar words.", affects=WRITTEN_ANEW
    )
    encoding: Annotated[str, AfterValidator(known_encoding)] = setting(
        "utf-8", "NAME", "The text encoding of --labels.", affects=WRITTEN_ANEW
    )
    sheet: PathText | None = setting(
        None, "FILE.csv", "Also write each concept's labels and words, to edit and to keep.", affects=WRITTEN_ANEW
    )
    pretokenized: bool | None = setting(
        None, None, "Whether the pack splits new text at spaces; by default as the run.", affects=WRITTEN_ANEW
    )
    dtype: Dtype | None = setting(
        None,
        "DTYPE",
        "The precision for new text, or auto to suit each device; by default the run's.",
        affects=WRITTEN_ANEW,
    )


class ShowSettings(Base):
    """The settings of `lc-ray bcn show`."""

    model: PathText | None = setting(
        None, "DIR", "A copy of the pack's model, if that isn't where the pack says.", affects=NO_RESULT
    )
    words: Literal["known", "all"] = setting(
        "known", None, "all gives a concept even to a word unlike any that was clustered.", affects=NO_RESULT
    )
    trust_remote_code: bool = borrowed("trust_remote_code")
    device: str = borrowed("device")


def _percentages(value: Any) -> Any:
    """Read three shares, such as "80,10,10", "80/10/10" or "0.8,0.1,0.1", as percentages."""
    if isinstance(value, str):
        value = value.replace("/", ",")
    values = listed(value)
    try:
        shares = [float(share) for share in values]
    except (TypeError, ValueError):
        shares = []
    total = sum(shares)
    adds_up = abs(total - 1) < 1e-6 or abs(total - 100) < 1e-6
    if len(shares) != 3 or min(shares) < 0 or not adds_up:
        raise ValueError("give three percentages that add up to 100, such as 80,10,10")
    return [100 * share / round(total) for share in shares]


def _concept_numbers(value: Any) -> Any:
    """Read concepts' numbers. No numbers stand for all."""
    is_empty = isinstance(value, list | tuple) and not value
    return [] if is_empty else parse_concepts(value) or []


def _column_names(value: Any) -> Any:
    return [] if value == "none" else listed(value)


class _ReadsLabels(Base):
    """The settings of the commands that read the labels of a BCN's concepts from its run."""

    run: PathText | None = setting(None, "RUN", "Where the run is now, if it has moved.", affects=NO_RESULT)
    suggestions: bool = setting(
        False, None, "Use a language model's label where there is no consolidated one.", affects=WRITTEN_ANEW
    )


class ExportSettings(_ReadsLabels):
    """The settings of `lc-ray bcn export`."""

    format: Annotated[list[Literal["parquet", "jsonl", "parallel"]], Field(min_length=1), BeforeValidator(listed)] = (
        setting(["parquet"], "parquet,jsonl,parallel", "One or several.", affects=WRITTEN_ANEW)
    )
    rows: Literal["instances", "sentences", "documents"] = setting(
        "instances",
        None,
        "A row for each instance, with its sentence; or for each sentence or document, with lists of its instances.",
        affects=WRITTEN_ANEW,
    )
    columns: Annotated[list[str] | None, BeforeValidator(_column_names)] = setting(
        None,
        "all|none|id,url",
        "The corpus's columns to keep. By default all are, and with --no-text none.",
        affects=WRITTEN_ANEW,
    )
    layer: Layer = setting(None, "N", "Of a BCN of several layers, only this one.", affects=WRITTEN_ANEW)
    label: Many = setting(
        [],
        "PREFIX",
        "Keep only this label and those below it, such as SEM:origin:europe. Repeat the flag.",
        affects=WRITTEN_ANEW,
    )
    concept: Annotated[list[Whole], BeforeValidator(_concept_numbers)] = setting(
        [], "N|3,7", "Keep only the instances of these concepts. Repeat the flag.", affects=WRITTEN_ANEW
    )
    threshold: Real | None = setting(
        None, "P", "The least confidence to keep; by default the build's.", affects=WRITTEN_ANEW, ge=0, le=1
    )
    labelled_only: bool = setting(False, None, "Leave out the concepts that nobody has labelled.", affects=WRITTEN_ANEW)
    splits: Annotated[list[float], BeforeValidator(_percentages)] = setting(
        [80, 10, 10],
        "TRAIN,VALIDATION,TEST",
        "Percentages of the sentences, by a hash of their text.",
        affects=WRITTEN_ANEW,
    )
    max_per_word: Count | None = setting(
        None, "N", "Keep at most this many instances of a word type.", affects=WRITTEN_ANEW
    )
    text: bool = setting(
        True, None, "--no-text leaves out the sentences and words, and says where they stand.", affects=WRITTEN_ANEW
    )
    all_words: bool = setting(
        False,
        None,
        "With --no-text, for public text: let names have words that the model's vocabulary lacks.",
        affects=WRITTEN_ANEW,
    )
    model: PathText | None = _moved_model()
    trust_remote_code: bool = borrowed("trust_remote_code")
    audit: Whole = setting(5, "N", "Instances of each concept in audit.csv, for people to check.", affects=WRITTEN_ANEW)
    seed: int = borrowed("seed", affects=WRITTEN_ANEW)
    engine: EngineName = setting("auto", None, "auto is Ray with --address or in a Ray job.", affects=NO_RESULT)
    address: str | None = borrowed("address")
    workers: Count | None = setting(None, "N", "In process, how many cores write. Ray uses all.", affects=NO_RESULT)


class NeuronSettings(_ReadsLabels, OnEngine):
    """The settings of `lc-ray bcn neurons`."""

    suggestions: bool = borrowed("suggestions", _ReadsLabels, affects=_IN_FOLDER_NAME)
    label: str | None = setting(
        None, "PREFIX", "Find the neurons of this label and those below it.", affects=_IN_FOLDER_NAME
    )
    concept: Whole | None = setting(None, "N", "Find the neurons of this concept.", affects=_IN_FOLDER_NAME)
    layer: Layer = setting(
        None, "N", "In a BCN of several layers, the one that --label or --concept is about.", affects="neurons"
    )
    tag: str | None = setting(
        None, "TAGSET:TAG", "Find the neurons of this tag, among the run's own occurrences.", affects=_IN_FOLDER_NAME
    )
    layers: Layers = setting(None, "all|0,6,12", "The layers whose neurons are ranked.", affects=_IN_FOLDER_NAME)
    size: Annotated[Count, Field(ge=20, le=50_000)] = setting(
        2000, "N", "The most instances; as many others are drawn.", affects=_IN_FOLDER_NAME
    )
    max_per_word: Count = setting(
        20, "N", "The most instances of one word type, on either side.", affects=_IN_FOLDER_NAME
    )
    margin: Real = setting(
        0.01, "SHARE", "The accuracy that the fewest neurons may lose.", affects=_IN_FOLDER_NAME, ge=0, le=0.5
    )
    l1: Real = setting(
        0.01,
        "L1",
        "The probe's penalty on absolute weights, beside its mean loss.",
        affects=_IN_FOLDER_NAME,
        ge=0,
        le=1,
    )
    l2: Real = setting(0.01, "L2", "The probe's penalty on squared weights.", affects=_IN_FOLDER_NAME, gt=0, le=100)
    seed: int = borrowed("seed", affects=_IN_FOLDER_NAME)
    model: PathText | None = _moved_model()
    trust_remote_code: bool = borrowed("trust_remote_code")
