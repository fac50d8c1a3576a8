"""The settings of `lc-ray explain`, `ablate` and `steer`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from lc_ray.run.settings import RunSettings
from lc_ray.settings import OnEngine, ReadSettings, borrowed
from lc_ray.settings.effects import NO_RESULT, WRITTEN_ANEW, Indirect, always
from lc_ray.settings.fields import (
    Base,
    Count,
    Layer,
    PathText,
    Real,
    Whole,
    number_as_text,
    parse_concepts,
    setting,
    word_for_none,
)

Assign = Literal["classifier", "nearest"]
Precision = Literal["auto", "float32", "float16", "bfloat16"]
Name = Annotated[str | None, BeforeValidator(number_as_text)]
_TRIALS = always("trials")


class SubjectSettings(Base):
    """How the run's model is loaded again."""

    model: PathText | None = setting(
        None, "DIR", "Where the run's model is now, if it has moved. It must be unchanged.", affects=NO_RESULT
    )
    dtype: Precision = setting(
        "auto",
        None,
        "The model's precision. auto is float32 on a CPU, and the checkpoint's own on a GPU.",
        affects=WRITTEN_ANEW,
        absent="float32",
    )
    trust_remote_code: bool = borrowed("trust_remote_code")
    gpus_per_model: int = borrowed("gpus_per_model")


class _Texts(OnEngine, ReadSettings):
    """Which new sentences are read, and how their words get concepts."""

    pretokenized: bool | None = setting(
        None,
        None,
        "Split at spaces instead of with Moses. Default: a file as the run's, and one text with Moses.",
        affects=Indirect("sentences"),
    )
    sample: Annotated[Count | None, word_for_none("all")] = borrowed("sample")
    pair_column: Annotated[Name, word_for_none("auto")] = borrowed("pair_column", RunSettings, Indirect("trials"))
    words: Literal["known", "all"] = setting(
        "known",
        None,
        "all gives a concept even to a word unlike any that was clustered.",
        affects=Indirect("trials"),
        absent="all",
    )


class ExplainSettings(_Texts, SubjectSettings):
    """The settings of `lc-ray explain`. No pass reuses what another wrote."""

    layer: Layer = setting(None, "N|last", "The layer of the concepts; by default the last that has a classifier.")
    assign: Assign = setting(
        "classifier", None, "Give a word its concept by the classifier of `bcn train`, or by the nearest centroid."
    )
    pair: Name = setting(None, "TEXT", "A second text, which a classifier reads together with the one given.")
    target: Name = setting(None, "CLASS", "Explain this class instead of the predicted one.")
    position: Whole | None = setting(None, "N", "For a token classifier, the word whose tag is explained, from 0.")
    label_column: Name = setting(None, "NAME|none", "A file's column of right answers. Default: the one that fits.")
    top: Count = setting(5, "N", "How many of a text's words count as those that drove it.")
    steps: Annotated[Annotated[Count, Field(ge=2, le=1000)] | None, word_for_none("auto")] = setting(
        None, "N|auto", "The steps of integrated gradients. auto adds steps until they converge.", absent=32
    )
    seed: int = borrowed("seed")


class AblateSettings(_Texts, SubjectSettings):
    """The settings of `lc-ray ablate`."""

    layer: Layer = setting(None, "N", "The layer whose concepts are taken out.", affects=Indirect("trials"))
    concepts: Annotated[list[Whole] | None, BeforeValidator(parse_concepts)] = setting(
        None, "all|3,7", "The concepts to test. Ranges such as 0-20 work too.", affects="trials"
    )
    assign: Assign = borrowed("assign", ExplainSettings, affects=_TRIALS)
    measure: Literal["probability", "log-odds"] = setting(
        "probability", None, "A classifier's output to measure. A language model's is its loss.", affects=_TRIALS
    )
    target: Name = setting(None, "CLASS", "Follow this class instead of the predicted one.", affects="trials")
    fdr: Real = setting(0.05, "SHARE", "The false discovery rate to allow.", affects=WRITTEN_ANEW, gt=0, lt=1)
    seed: int = borrowed("seed", affects=_TRIALS)
    dtype: Precision = borrowed("dtype", SubjectSettings, affects=Indirect("trials"))
    shard_size: Count | None = setting(None, "SENTENCES", "How much is tested and saved at once.", affects=NO_RESULT)


class PromoteSettings(SubjectSettings):
    """The settings of `lc_ray.promoted_words`."""

    device: str = borrowed("device")


class SteerSettings(PromoteSettings):
    """The settings of `lc-ray steer`. It stores nothing."""

    layer: Layer = setting(None, "N|last", "The concept's layer; by default the run's last.")
    concept: Whole | None = setting(None, "N", "The concept to steer toward.")
    strength: Real = setting(
        1.0, "S", "How many times the concept's direction is added. Below 0 steers away.", ge=-1000, le=1000
    )
    samples: Annotated[Count, Field(ge=2, le=200)] = setting(20, "N", "Continuations, and random directions.")
    length: Annotated[Count, Field(le=1000)] = setting(30, "PIECES", "The length of a continuation.")
    seed: int = borrowed("seed")
