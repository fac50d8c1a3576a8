"""The settings of `lc-ray run`. They are here, and not in `discovery`, since every feature reads those of a run."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from lc_ray.settings import borrowed, layered
from lc_ray.settings.effects import Indirect, always
from lc_ray.settings.fields import (
    Amount,
    Auto,
    Backend,
    Base,
    Count,
    Many,
    Method,
    Normalize,
    PathText,
    Whole,
    not_a_switch,
    number_as_text,
    setting,
    word_for_none,
)
from lc_ray.settings.shared import ModelSettings, ReadSettings, SentenceSettings, WorkerSettings

PRESETS: dict[str, dict[str, Any]] = {
    "dalvi2022": {
        "sample": 250_000,
        "min_count": 2,
        "max_occurrences": 10,
        "drop_above": 10,
        "drop_closed_class": True,
        "keep_all": False,
        "k": 1000,
    },
    "decoder": {"encode": "text", "drop_first_word": True, "normalize": "standardize"},
}


def has_no_tree(settings: Any) -> bool:
    """Tell whether the clustering gives flat clusters for one K, where others give a tree that serves every K."""
    return settings.method == "kmeans" or settings.backend == "cuml"


def backend_matters(settings: Any) -> bool:
    """Tell whether the clusters depend on the back end. Ward's tree is the same on every device."""
    return settings.method != "ward"


def is_kmeans(settings: Any) -> bool:
    """Tell whether the clustering is by k-means, whose result depends on the seed."""
    return settings.method == "kmeans"


def _has_cap(settings: Any) -> bool:
    return settings.max_occurrences is not None


def _joined_by_commas(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


class _Preset(Base):
    preset: Annotated[Literal["dalvi2022", "decoder"] | None, word_for_none("none")] = setting(
        None,
        "dalvi2022|decoder",
        "dalvi2022 is the paper's recipe: 250,000 sentences, rare open-class words, K=1000. decoder reads as "
        "the defaults for a decoder do, and standardises every layer.",
        affects=Indirect("occurrences"),
    )


class SelectionSettings(Base):
    """Which occurrences are studied."""

    unit: Literal["word", "sentence", "phrase"] = setting(
        "word", None, "What is clustered: words, whole sentences, or words and phrases.", affects="occurrences"
    )
    phrases: Annotated[PathText | None, word_for_none("collocations"), BeforeValidator(number_as_text)] = setting(
        None,
        "FILE|COLUMN|collocations",
        "The phrases of --unit phrase: a list with one a line, or a column of BIO tags. By default, collocations.",
        affects=Indirect("occurrences"),
    )
    sentence_pooling: Literal["auto", "first", "last", "mean"] = setting(
        "auto",
        None,
        "Which pieces give the vector of --unit sentence; auto is what the model's head or its own library takes.",
        affects=Indirect("vectors"),
    )
    min_count: Count = setting(2, "N", "Drop words seen fewer times.", affects=always("occurrences"))
    max_occurrences: Annotated[Count | None, word_for_none("all")] = setting(
        10, "N|all", "Keep at most this many occurrences of a word.", affects=always("occurrences")
    )
    drop_above: Annotated[Count | None, word_for_none("none")] = setting(
        None, "N|none", "Drop words seen more often.", affects="occurrences"
    )
    drop_closed_class: bool = setting(False, None, "Drop English function words.", affects=always("occurrences"))
    words: Annotated[PathText | None, word_for_none("none")] = setting(
        None, "FILE|none", "Words to keep whatever their count, one a line.", affects=Indirect("occurrences")
    )
    keep_all: bool = setting(False, None, "Keep every occurrence of every word.", affects=Indirect("occurrences"))
    drop_first_word: bool | None = setting(
        None,
        None,
        "Leave out each sentence's first word. That is the default for a decoder, which keeps a huge vector there.",
        affects=Indirect("occurrences"),
        absent=False,
    )


class EncodingSettings(Base):
    """What the model is given, and where its vectors are read."""

    encode: Annotated[Literal["words", "text"] | None, word_for_none("auto")] = setting(
        None,
        "words|text|auto",
        "Tokenise each word alone, or the text as it was written. auto is text, but for models such as BERT, to "
        "which the two are the same.",
        affects=Indirect("vectors"),
    )
    site: Annotated[str, Field(min_length=1)] = setting(
        "residual",
        "residual|mlp|attention|MODULE",
        "Read each layer's output, what its MLP or attention adds, or a module. Also heads, middle and mlp_input.",
        affects=Indirect("vectors"),
    )


class ClusteringSettings(Base):
    """How a layer is clustered. Keys are made once `k` and `backend` are settled, so they never hold "auto"."""

    k: Auto = setting(
        None,
        "auto|N",
        "Concepts a layer; auto is twice the square root of the occurrences.",
        affects=[always("clusters", when=has_no_tree), always("concepts"), always("stability", when=has_no_tree)],
    )
    normalize: Literal["auto", Normalize] = setting(
        "auto",
        None,
        "Rescale each dimension, or each vector, before clustering. auto standardises the layers whose variance lies "
        "mostly in a few dimensions.",
        affects=[always("clusters"), always("stability")],
        absent="none",
    )
    method: Method = setting("ward", None, "How to cluster.", affects=[always("clusters"), always("stability")])
    approximate: bool = setting(
        False,
        None,
        "Build Ward's tree from cells, in near-linear time. For over about 100,000 vectors.",
        affects=["clusters", "stability"],
    )
    backend: Literal[Backend, "sharded"] = setting(
        "auto",
        None,
        "The library that clusters; sharded spreads Ward or k-means over the workers.",
        affects=[always("clusters", when=backend_matters), always("stability", when=backend_matters)],
    )
    stability: Whole = setting(
        0, "N", "Score each concept by clustering N subsamples.", affects=always("stability", name="rounds")
    )


class AlignmentSettings(Base):
    """Which tags explain the concepts, and by what rule."""

    tagset: Many = setting(
        [],
        "NAME[=SOURCE]",
        "NAME=SOURCE adds a tag set from a tagger, a lexicon, a label file or a column. "
        "sae:DIR is a sparse autoencoder. `prediction` is the model's own, and `source` the file. "
        "Bare names keep only those named. Repeat the flag.",
        affects=Indirect("tags"),
    )
    pair_column: Annotated[str | None, word_for_none("auto"), BeforeValidator(number_as_text)] = setting(
        None,
        "NAME|auto|none",
        "A column whose text a classifier reads together with the corpus's. auto knows the usual names of pairs.",
        affects=Indirect("tags"),
    )
    threshold: Annotated[float, BeforeValidator(not_a_switch)] = setting(
        0.9,
        "SHARE",
        "The share of a concept's occurrences that must carry a tag.",
        affects=always("alignment"),
        gt=0,
        le=1,
    )
    min_types: Count = setting(
        1, "N", "Concepts with fewer word types align with nothing.", affects=always("alignment")
    )
    union: Annotated[Count, Field(le=5)] = setting(
        2, "N", "The most tags of a tag set that may explain a concept together.", affects=always("alignment")
    )
    rules: Literal["lc-ray", "conceptx"] = setting(
        "lc-ray", None, "conceptx counts aligned concepts as the first paper's authors' code does.", affects="alignment"
    )
    shuffles: Annotated[int, Field(ge=19, le=9999)] | None = setting(
        None,
        "N",
        "How many shuffles give each chance level. The default is 99, or 39 above 250,000 occurrences.",
        affects="alignment",
    )


class RunSettings(
    # pydantic takes the fields of the last class first, and --help lists them in that order.
    WorkerSettings,
    AlignmentSettings,
    ClusteringSettings,
    EncodingSettings,
    ModelSettings,
    SelectionSettings,
    SentenceSettings,
    _Preset,
    ReadSettings,
):
    """The settings of `lc-ray run`."""

    languages: Annotated[str, BeforeValidator(_joined_by_commas)] = setting(
        "auto",
        "auto|none|CODE,CODE",
        "Each file's language, in order. auto takes them from a `language` column or from names such as de.txt.",
        affects=Indirect("sentences"),
        absent="none",
    )
    max_words: Amount = setting(
        None, "N|100M|all", "Read the corpus only as far as it has so many words.", affects=Indirect("corpus")
    )
    seed: int = borrowed(
        "seed",
        affects=[
            Indirect("sentences"),
            always("occurrences", when=_has_cap),
            always("clusters", when=is_kmeans),
            always("stability"),
            always("alignment"),
        ],
    )


def run_settings(given: Mapping[str, Any], saved: Mapping[str, Any]) -> RunSettings:
    """Combine the settings `given` for this pass with their preset, and with those `saved` by the pass before."""
    implied = {}
    if given.get("phrases") is not None:
        implied["unit"] = "phrase"
    if "pooling" in given and given.get("unit", saved.get("unit")) == "sentence":
        implied["sentence_pooling"] = given["pooling"]
    return layered(RunSettings, PRESETS, implied | dict(given), saved)
