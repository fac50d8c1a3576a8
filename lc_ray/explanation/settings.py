"""The settings of `lc-ray explain`, `ablate` and `steer`."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from lc_ray.errors import InputError
from lc_ray.run.settings import RunSettings
from lc_ray.settings import OnEngine, ReadSettings, borrowed
from lc_ray.settings.effects import NO_RESULT, WRITTEN_ANEW, Indirect, always
from lc_ray.settings.fields import (
    Base,
    Count,
    Layer,
    Many,
    PathText,
    Real,
    Whole,
    listed,
    number_as_text,
    parse_concepts,
    parse_layers,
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
    together: bool = setting(False, None, "Take the --concepts out at once.", affects=Indirect("trials"))
    label: Many = setting(
        [],
        "PREFIX",
        "Take out at once all the concepts of this label and of those below it. Repeat the flag.",
        affects=Indirect("trials"),
    )
    outcome: Name = setting(
        None,
        "TEXT|column:NAME",
        "Measure a decoder's log-odds of this continuation of each text, and not its loss.",
        affects="trials",
    )
    against: Name = setting(
        None, "TEXT|column:NAME", "The continuation that --outcome is set against.", affects="trials"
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


def _numbers_or_auto(parse: Callable[[Any], list[int] | None]) -> BeforeValidator:
    """Make a validator that keeps the word auto, and reads anything else with `parse`."""
    return BeforeValidator(lambda value: value if isinstance(value, str) and value == "auto" else parse(value))


def _as_numbers(value: Any) -> Any:
    return [value] if isinstance(value, int | float) else listed(value)


_Strength = Annotated[Real, Field(ge=-1000, le=1000)]
_STEERED = always("steered")
_STEERED_BY_MEANING = Indirect("steered")


class SteerSettings(OnEngine, SubjectSettings):
    """The settings of `lc-ray steer`."""

    layer: Layer = setting(
        None, "N|last", "The concept's layer; by default the run's last.", affects=_STEERED_BY_MEANING
    )
    layers: Annotated[list[Whole] | Literal["auto"] | None, _numbers_or_auto(parse_layers)] = setting(
        "auto", "all|3,6", "Try concepts in each of these layers.", affects=_STEERED_BY_MEANING
    )
    concept: Whole | None = setting(None, "N", "The concept to steer toward.", affects=_STEERED_BY_MEANING)
    concepts: Annotated[list[Whole] | Literal["auto"] | None, _numbers_or_auto(parse_concepts)] = setting(
        "auto", "auto|all|3,7", "The concepts to try. auto draws 30 of content words.", affects=_STEERED_BY_MEANING
    )
    strength: _Strength | None = setting(
        None,
        "S",
        "How many times the direction is added. Below 0 steers away. Default: the best that stays fluent.",
        affects=_STEERED_BY_MEANING,
    )
    strengths: Annotated[list[_Strength] | None, BeforeValidator(_as_numbers)] = setting(
        None, "0.5,1,2", "The strengths that an experiment chooses from.", affects=_STEERED_BY_MEANING, min_length=1
    )
    max_perplexity: Real = setting(
        2.5, "TIMES", "How many times the unsteered perplexity a chosen strength may cost.", affects=_STEERED, ge=1
    )
    direction: Literal["auto", "context", "centroid"] = setting(
        "auto",
        None,
        "Add what surrounds the concept's words, or their centroid. auto is context for a decoder.",
        affects=_STEERED_BY_MEANING,
    )
    judge: PathText | None = setting(
        None,
        "NAME|DIR",
        "A Sentence Transformers model that scores the topics. Default: the steered model's embeddings.",
        affects=_STEERED_BY_MEANING,
    )
    samples: Annotated[Count, Field(ge=1, le=200)] | None = setting(
        None, "N", "Texts for each prompt. Default: 20, or in an experiment enough for 40 in all.", affects=_STEERED
    )
    length: Annotated[Count, Field(le=1000)] = setting(30, "PIECES", "The length of a continuation.", affects=_STEERED)
    fdr: Real = borrowed("fdr", AblateSettings)
    seed: int = borrowed("seed", affects=_STEERED)
    dtype: Precision = borrowed("dtype", SubjectSettings, affects=_STEERED_BY_MEANING)
    encoding: str = borrowed("encoding", affects=_STEERED_BY_MEANING)

    def check_together(self) -> None:
        """Raise InputError if the settings contradict one another."""
        for one in ("layer", "concept", "strength"):
            if getattr(self, one) is not None and self._is_given(f"{one}s"):
                raise InputError(f"Give --{one} or --{one}s, and not both.")
        if self.strengths and min(self.strengths) < 0 < max(self.strengths):
            raise InputError("--strengths mixes steering toward a concept and away from it. Give one sign.")

    def _is_given(self, name: str) -> bool:
        return getattr(self, name) != type(self).model_fields[name].default

    @property
    def names_several(self) -> bool:
        """Whether any of --layers, --concepts and --strengths is given."""
        return any(map(self._is_given, ("layers", "concepts", "strengths")))

    @property
    def chosen_strengths(self) -> list[float]:
        """The strengths that are given, the weakest first."""
        return sorted(set(self.strengths or []), key=abs) if self.strength is None else [self.strength]
