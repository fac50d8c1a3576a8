"""What a pack says of itself and of its concepts, which it stores as JSON.

A pack may come from anyone, so every value is checked when it is read.
"""

from dataclasses import asdict
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from lc_ray.bcn.classifier.spec import ClassifierSpec
from lc_ray.corpus.select import closed_class_spellings
from lc_ray.corpus.units import PHRASE, SENTENCE, WORD
from lc_ray.corpus.words import SPLITTERS
from lc_ray.encode.spec import BY_MODULES, OF_SENTENCE
from lc_ray.labels.answers import MOST_LABELS, clean_label
from lc_ray.run.upgrading import upgraded_classifier
from lc_ray.settings.fields import Dtype, language_code

APPLICATION = "lc-ray concept pack"
FORMAT = 2
COMMONEST_WORDS = 30

_Share = Annotated[float, Field(ge=0, le=1)]
_Count = Annotated[int, Field(ge=0, lt=2**53)]
_Label = Annotated[str, AfterValidator(clean_label)]
_POOLINGS = ("mean", "first", "last")


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class PackedConcept(_Record):
    """One concept of a pack. Its number is its place in the pack's list."""

    labels: Annotated[list[_Label], Field(max_length=MOST_LABELS)]
    label_source: Literal["consolidated", "model", "automatic"]  # The last means that the concept has no label.
    made_by: str
    meaningful: Literal["yes", "no", "unsure"] | None
    size: _Count  # How many occurrences the concept had in the run.
    words: list[str]  # The commonest first.
    counts: list[_Count]  # How often each of those words is in the concept.
    name_words: list[str] = []  # The words that set it apart. The commonest make up for any that are lacking.
    held_out_precision: _Share | None
    held_out_recall: _Share | None = None

    @model_validator(mode="after")
    def _check_consistent(self) -> Self:
        if len(self.words) != len(self.counts):
            raise ValueError("it must have a count for each word")
        if bool(self.labels) == (self.label_source == "automatic"):
            raise ValueError("its label_source doesn't fit its labels")
        return self


class Threshold(_Record):
    """What a threshold does to the occurrences that the classifier didn't learn from."""

    threshold: _Share
    kept: _Share | None
    precision: _Share | None
    unseen_kept: _Share | None  # These two are for word types that were hidden from a first fit.
    unseen_precision: _Share | None


class Withheld(_Record):
    """How much a pack leaves out because it is no whole entry of the model's vocabulary."""

    words: _Count  # The concepts' word types.
    left_out_words: _Count
    phrases: _Count
    labels: _Count  # A language model's labels that quote such a word.


class PackRecord(_Record):
    """All of a pack but its weights."""

    application: str = APPLICATION
    format: int = FORMAT
    about: str  # What the pack's maker says of it.
    classifier: dict[str, Any]  # A `ClassifierSpec`. The files that it names are made when the pack is unpacked.
    sentences: _Count  # The size of the run.
    accuracy: _Share | None  # On held-out occurrences, before any threshold.
    thresholds: list[Threshold]
    concepts: list[PackedConcept]
    left_out_words: list[str]  # The word types that the run's selection dropped as frequent or closed-class.
    phrases: list[str] | None  # In a run of phrases, those to look for in new text.
    leaves_out_closed_class: bool = False  # Whether the function words are left out too, although they aren't listed.
    withheld: Withheld | None = None  # None if the pack was made with all its words.
    measures_strangeness: bool = False  # Whether the weights can tell a word that is unlike the clustered ones.

    @property
    def all_left_out_words(self) -> list[str]:
        """The `left_out_words`, with the function words if the run left those out."""
        unlisted = closed_class_spellings() if self.leaves_out_closed_class else set()
        return sorted({*self.left_out_words, *unlisted})

    @property
    def spec(self) -> ClassifierSpec:
        """The classifier's description."""
        return ClassifierSpec.parse(self.classifier)

    @model_validator(mode="after")
    def _check_classifier(self) -> Self:
        spec = self.spec
        known = asdict(spec)
        given = upgraded_classifier(self.classifier)
        unknown = set(given) - set(known)
        for part in ("model", "reading"):
            unknown |= set(given[part]) - set(known[part])
        if unknown:
            raise ValueError(f"its classifier has {min(unknown)!r:.40}, which only a later lc-ray may know")
        reading = spec.reading
        prefix = OF_SENTENCE if reading.unit == SENTENCE else ""
        by_modules = [BY_MODULES] if prefix and reading.embedder else []
        is_valid = {
            "k": spec.k == len(self.concepts) and spec.k > 1,
            "layer": 0 <= spec.layer <= spec.model.depth,
            "threshold": 0 <= spec.threshold <= 1,
            "unit": reading.unit in (WORD, PHRASE, SENTENCE),
            "phrases": (reading.unit == PHRASE) == (self.phrases is not None),
            "pooling": reading.pooling in [*(prefix + pooling for pooling in _POOLINGS), *by_modules],
            "dtype": spec.dtype in get_args(Dtype),
            "word_splitter": reading.word_splitter in SPLITTERS,
            "language": reading.language == language_code(reading.language),
            "model": spec.model.origin in ("hub", "folder", "memory"),
            "base model": spec.model.base is None or len(spec.model.base) == 4,
        }
        for name, valid in is_valid.items():
            if not valid:
                raise ValueError(f"its classifier's {name} is not valid")
        return self
