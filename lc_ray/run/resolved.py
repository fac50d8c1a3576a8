"""Typed records of what a pass found out, such as what `auto` and a model's name turned out to mean.

Each kind of folder has a record of its own, which its manifest stores under "resolved". A run's record is here, since
every feature reads runs. The others are in their features' folders.
"""

from dataclasses import MISSING, Field, asdict, dataclass, field, fields
from functools import cache
from typing import Any, ClassVar, TypeVar

from lc_ray.encode.reading import Reading
from lc_ray.encode.spec import ModelSpec
from lc_ray.tags.tag_set import TagSet

Record = TypeVar("Record")


@dataclass
class Resolved:
    """The base of the records. A field that still has its default is one that the pass hasn't come to."""

    # The kind of folder, as its manifest names it.
    KIND: ClassVar[str]

    def to_json(self) -> dict[str, Any]:
        """Give the record as JSON values, without the fields that still have their defaults."""
        values = asdict(self)
        return {item.name: values[item.name] for item in fields(self) if getattr(self, item.name) != _default(item)}


def _default(item: Field[Any]) -> Any:
    """Return a field's default value, or MISSING if it has none."""
    return item.default if item.default_factory is MISSING else item.default_factory()


def parse_record(kind: type[Record], values: dict[str, Any]) -> Record:
    """Make a dataclass, and those nested in it, from JSON values. Names that it lacks are ignored."""
    return _adapter(kind).validate_python(values)  # type: ignore[arg-type]


@cache
def _adapter(kind: type) -> Any:
    # Imported here, so that code which never opens a manifest runs without pydantic.
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


@dataclass
class SharedResolved(Resolved):
    """What the stages in `lc_ray.stages` resolve, for every command that runs them."""

    model: ModelSpec | None = None
    dtype: str | None = None  # the precision that the model ran in
    reading: Reading = field(default_factory=Reading)

    def to_json(self) -> dict[str, Any]:
        """Give the record as JSON values, without the fields that still have their defaults."""
        return super().to_json() | ({"model": self.model.to_record()} if self.model else {})


@dataclass(frozen=True)
class Supplied:
    """The results that were handed to a run which starts at a later stage."""

    result: str  # STAGE/KEY of the result that lists them
    tagsets: list[str]  # the tag sets that came with them
    own_clusters: bool  # whether the user has since asked the run to cluster for itself


@dataclass
class RunResolved(SharedResolved):
    """What a pass of `lc-ray run` resolves."""

    KIND = "concepts"

    imported: Supplied | None = None
    backend: str | None = None  # the library that clustered
    auto_k: dict[str, int] = field(default_factory=dict)  # what `-k auto` became, by the digest of the occurrences
    standardised: list[int] = field(default_factory=list)  # the layers that `--normalize auto` standardises
    lists: dict[str, list[str]] = field(default_factory=dict)  # the words of each word list, by its URL
    sources: dict[str, TagSet] = field(default_factory=dict)  # the tag sets that come from files and taggers
    text_columns: list[str] | None = None  # the columns that the corpus's text came from, which tell its pairs
    tagger_dtypes: dict[str, str] = field(default_factory=dict)  # what `auto` became for other models, by content
    tagsets: dict[str, str] | None = None  # each tag set's description, by its name
    sentence_tagsets: list[str] = field(default_factory=list)  # those whose tags belong to whole sentences
    tagsets_left_out: list[str] | None = None  # for want of NLTK's data
    speaker_tagset: str | None = None  # the tag set that says who spoke, where the corpus holds conversations

    @property
    def without_unions(self) -> list[str]:
        """The tag sets whose few tags cover every word, so that POSITIVE + NEGATIVE would explain anything."""
        return [*self.sentence_tagsets, *([self.speaker_tagset] if self.speaker_tagset else [])]

    def normalize(self, setting: str, layer: int) -> str:
        """Tell what the value `setting` of --normalize means for a layer."""
        if setting != "auto":
            return setting
        return "standardize" if layer in self.standardised else "none"

    def to_json(self) -> dict[str, Any]:
        """Give the record as JSON values. A tag set of words is written as format 1 first had it."""
        values = super().to_json()
        for source in values.get("sources", {}).values():
            if not source["of_sentences"]:
                del source["of_sentences"]
        return values


@dataclass
class FilesResolved(Resolved):
    """The base of the records of folders that hold files for people, which every pass writes anew."""

    files: list[str] = field(default_factory=list)
