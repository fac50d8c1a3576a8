"""The counts and other small facts that each stage stores with a result. `Stage.facts` reads them.

A field's default stands for a result that didn't record it.
"""

from dataclasses import dataclass, field, fields
from typing import Any, NotRequired, Self, TypedDict


@dataclass(frozen=True)
class Facts:
    """The base of the records, and all that a stage without facts has."""

    @classmethod
    def parse(cls, info: dict[str, Any]) -> Self:
        """Make the record from a result's stored JSON. Names that it lacks are ignored."""
        return cls(**{item.name: info[item.name] for item in fields(cls) if item.name in info})

    def places_needed(self) -> set[str]:
        """List the other results, as STAGE/KEY, without which this one can't be used."""
        return set()

    def clusterings_needed(self) -> set[str]:
        """List the ids of the clusterings that this result is about."""
        return set()


class Tally(TypedDict):
    """How many occurrences some words have, with a few of the words."""

    occurrences: int
    examples: NotRequired[list[str]]


class PhraseCount(TypedDict):
    """How many different phrases there are, with their occurrences or a few of them."""

    types: int
    occurrences: NotRequired[int]
    examples: NotRequired[list[str]]


@dataclass(frozen=True)
class CorpusFacts(Facts):
    """How one source was read."""

    source: str
    word_columns: list[str]
    left_out: dict[str, int] = field(default_factory=dict)  # lines, by the reason
    guessed_column: str | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class LanguageFacts(Facts):
    """How many sentences each language has in the corpus."""

    counts: dict[str, int]


@dataclass(frozen=True)
class SentenceFacts(Facts):
    """The size of the sample of sentences."""

    sentences: int = 0
    words: int = 0
    unsplit: int = 0
    raw: int | None = None  # the sentences that came as text, and not as words
    languages: dict[str, int] = field(default_factory=dict)  # sentences by language, if there are several


@dataclass(frozen=True)
class OccurrenceFacts(Facts):
    """How many occurrences were chosen, and which words were not."""

    occurrences: int = 0
    word_types: int = 0
    unit: str | None = None  # None where every occurrence is one word
    erased: Tally | None = None  # by the tokenizer
    unknown: Tally | None = None  # to the tokenizer
    hidden: int = 0  # the words that the chat template doesn't show
    absent: list[str] = field(default_factory=list)  # the listed words that never occur
    phrases: PhraseCount | None = None
    absent_phrases: PhraseCount | None = None


@dataclass(frozen=True)
class VectorFacts(Facts):
    """The width of imported vectors. Extracted ones have only `Result.counts`."""

    width: int = 0


@dataclass(frozen=True)
class ClusterFacts(Facts):
    """Where a layer's variance lies; see `Moments.concentration`. An approximate tree has its `Audit` and cell size."""

    dimensions: int
    in_dimensions: float
    first_words: float
    in_first_words: float
    audit: dict[str, float] | None = None


@dataclass(frozen=True)
class ConceptFacts(Facts):
    """How many concepts a layer has, and how many of them are very large or have few words."""

    k: int
    large: int = 0
    narrow: int = 0


@dataclass(frozen=True)
class ChanceFacts(Facts):
    """The shuffles behind a result's chance levels, from version 2 on. Its figures go whole into summaries."""

    shuffles: int
    shuffled_by: str


@dataclass(frozen=True)
class LeafFacts(Facts):
    """How many distinct points a tree has."""

    distinct: int


@dataclass(frozen=True)
class ImportFacts(Facts):
    """What another tool's files held. A layer's number is text here, as JSON has it."""

    sentences: int
    vectors: dict[str, str]  # each layer's STAGE/KEY
    clusters: list[int]  # the layers that have some
    labels: dict[str, str]  # the name that each column of labels came with
    annotations: dict[str, dict[str, str]]  # by layer, and then by cluster
    labelled_by: str | None
    notes: list[str]

    def places_needed(self) -> set[str]:
        """List the imported vectors."""
        return set(self.vectors.values())


@dataclass(frozen=True)
class FitFacts(Facts):
    """How the training of a classifier went."""

    passes: int
    converged: bool
    resumed_after: int
    temperature: float
    unlearned: int  # the concepts that have no training occurrence
    loss: float | None = None


@dataclass(frozen=True)
class ClassifierFacts(Facts):
    """A finished classifier."""

    spec: dict[str, Any]  # as `ClassifierSpec.parse` reads it
    fit: str  # STAGE/KEY
    figures: dict[str, dict[str, Any]]  # by the group of occurrences that was tested
    notes: list[str]
    threshold_from: str | None = None  # how --precision chose the threshold

    def places_needed(self) -> set[str]:
        """List the fit, and the occurrences whose phrases the classifier looks for."""
        phrases = self.spec.get("phrases")
        return {self.fit, phrases["path"].rpartition("/")[0]} if phrases else {self.fit}

    def clusterings_needed(self) -> set[str]:
        """Name the clustering that was learned."""
        return {self.spec["clustering"]}


@dataclass(frozen=True)
class CleaningFacts(Facts):
    """How many tweets each step of cleaning took out, and how many are left."""

    steps: dict[str, int]
    kept: int


@dataclass(frozen=True)
class InstanceFacts(Facts):
    """How many instances a study has. Extraction reads `occurrences`, which is the same number."""

    instances: int
    occurrences: int
    by_mask: dict[str, int]
    counts: dict[str, int]  # of what was left out, by the reason


@dataclass(frozen=True)
class StructureFacts(Facts):
    """The clusters and components of one layer of a study."""

    silhouettes: dict[str, float]  # by k
    sampled: int | None  # the instances that the silhouettes are of, if not all
    targets: list[str]  # the features that vary enough to be probed
    best_k: int
    variance: list[float]  # each component's share
    examples: dict[str, list[list[int]]]  # groups of instances, by feature


@dataclass(frozen=True)
class SearchFacts(Facts):
    """The trials of one search for a probe's sizes and learning rate."""

    trials: list[Any]


@dataclass(frozen=True)
class ProbeFacts(Facts):
    """A probe's scores by split, on its targets and on shuffled ones."""

    real: dict[str, float]
    control: dict[str, float]
    budget: dict[str, Any]
