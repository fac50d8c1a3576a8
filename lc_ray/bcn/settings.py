"""The settings of the `bcn` commands."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from lc_ray.settings import OnEngine, ReadSettings, borrowed
from lc_ray.settings.fields import (
    Base,
    Count,
    Dtype,
    Layer,
    Layers,
    Many,
    PathText,
    Real,
    Whole,
    listed,
    setting,
)

DEFAULT_THRESHOLD = 0.97


def _moved_model() -> Any:
    return setting(None, "DIR", "Where the run's model is now, if it has moved. It must be unchanged.")


def _moved_run() -> Any:
    return setting(None, "RUN", "Where the run is now, if it has moved.")


class TrainSettings(OnEngine):
    layer: Layer = setting(None, "N|last", "The layer whose concepts are learned; by default the run's last.")
    threshold: Real | None = setting(
        None, "P", f"The least confidence to keep. Default: {DEFAULT_THRESHOLD}.", ge=0, le=1
    )
    precision: Real | None = setting(None, "SHARE", "Pick the threshold that gives this precision.", gt=0, lt=1)
    penalty: Real = setting(1.0, "L2", "On the squared weights: 1/C in scikit-learn.", ge=1e-4, le=1e6)
    seed: int = borrowed("seed")


class BuildSettings(OnEngine, ReadSettings):
    layer: Layer = setting(None, "N|last", "Whose classifier to use; by default the last layer that has one.")
    threshold: Real | None = setting(
        None, "P", "The least confidence to keep; by default the classifier's.", ge=0, le=1
    )
    words: Literal["all", "similar", "selected"] = setting(
        "all", None, "Every word; or those that the run's selection kept, with or without those too rare for it."
    )
    include_training: bool = setting(False, None, "Label the run's own sentences too.")
    pretokenized: bool | None = setting(
        None, None, "Split these files at spaces, or with Moses; by default as the run."
    )
    dtype: Dtype = setting("auto", None, "The model's precision; auto is the run's setting.")
    model: PathText | None = _moved_model()
    trust_remote_code: bool = borrowed("trust_remote_code")
    drop_unfinished: bool = setting(False, None, "Forget the files added since the last build that ended.")
    workers_per_gpu: int = borrowed("workers_per_gpu")
    shard_size: Count | None = setting(None, "SENTENCES", "How much is labelled and saved at once.")


def _percentages(value: Any) -> Any:
    values = listed(value.replace("/", ",") if isinstance(value, str) else value)
    try:
        shares = [float(share) for share in values]
    except (TypeError, ValueError):
        shares = []
    if len(shares) != 3 or min(shares) < 0 or not any(abs(sum(shares) - whole) < 1e-6 for whole in (1, 100)):
        raise ValueError("give three percentages that add up to 100, such as 80,10,10")
    return [100 * share / round(sum(shares)) for share in shares]


class _Labelled(Base):
    run: PathText | None = _moved_run()
    suggestions: bool = setting(False, None, "Use a language model's label where there is no consolidated one.")


class ExportSettings(_Labelled):
    format: Annotated[list[Literal["parquet", "jsonl", "parallel"]], Field(min_length=1), BeforeValidator(listed)] = (
        setting(["parquet"], "parquet,jsonl,parallel", "One or several.")
    )
    label: Many = setting(
        [], "PREFIX", "Keep only this label and those below it, such as SEM:origin:europe. Repeat the flag."
    )
    labelled_only: bool = setting(False, None, "Leave out the concepts that nobody has labelled.")
    splits: Annotated[list[float], BeforeValidator(_percentages)] = setting(
        [80, 10, 10], "TRAIN,VALIDATION,TEST", "Percentages of the sentences, by a hash of their text."
    )
    max_per_word: Count | None = setting(None, "N", "Keep at most this many instances of a word type.")
    text: bool = setting(True, None, "--no-text leaves out the sentences and words, and says where they stand.")
    audit: Whole = setting(5, "N", "Instances of each concept in audit.csv, for people to check.")
    seed: int = borrowed("seed")


class NeuronSettings(_Labelled, OnEngine):
    label: str | None = setting(None, "PREFIX", "Find the neurons of this label and those below it.")
    concept: Whole | None = setting(None, "N", "Or of this concept.")
    tag: str | None = setting(None, "TAGSET:TAG", "Or of this tag, among the run's own occurrences.")
    layers: Layers = setting(None, "all|0,6,12", "The layers whose neurons are ranked.")
    size: Annotated[Count, Field(ge=20, le=50_000)] = setting(
        2000, "N", "The most instances; as many others are drawn."
    )
    max_per_word: Count = setting(20, "N", "The most instances of one word type, on either side.")
    margin: Real = setting(0.01, "SHARE", "The accuracy that the fewest neurons may lose.", ge=0, le=0.5)
    l1: Real = setting(0.01, "L1", "The probe's penalty on absolute weights, beside its mean loss.", ge=0, le=1)
    l2: Real = setting(0.01, "L2", "Its penalty on squared weights.", gt=0, le=100)
    seed: int = borrowed("seed")
    model: PathText | None = _moved_model()
    trust_remote_code: bool = borrowed("trust_remote_code")
