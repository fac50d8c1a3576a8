"""The settings as keywords of the public functions, for editors and type checkers.

The fields in each feature's settings.py say what a setting means, and check its value. A test holds these names and
choices to those fields. A function that takes a loaded model has `model` as an argument of its own.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Literal, TypedDict

from lc_ray.settings.fields import Backend, Dtype, EngineName, Method, Normalize

Location = str | os.PathLike[str]
Names = str | Sequence[str]
Numbers = int | Iterable[int] | Literal["all"] | str | None  # such as 6, [0, 6] or "0,6,9-12"
OneLayer = int | Literal["last"] | None
CountOrAll = int | Literal["all"] | None
CountOrAuto = int | Literal["auto"] | None
_RunFormat = Literal["conceptx", "tcn", "parallel", "neurox", "neurox-json", "atlas"]


class _Workers(TypedDict, total=False):
    engine: EngineName
    address: str | None
    workers: int | None


class _OnEngine(_Workers, total=False):
    device: str


class _Reads(TypedDict, total=False):
    encoding: str
    text_column: str | int | None
    read_as: str | None
    quoting: Literal["auto", "csv", "none"]
    split_sentences: bool
    skip_long_lines: bool


class _Extracts(_Reads, _OnEngine, total=False):
    dtype: Dtype
    trust_remote_code: bool
    workers_per_gpu: int
    shard_size: int | None


class _Studies(_Extracts, total=False):
    pretokenized: bool
    language: str
    word_splitter: Literal["unicode", "simple", "icu"]
    sample: CountOrAll
    seed: int
    revision: str | None
    layers: Numbers
    store_dtype: Literal["float16", "float32"]


class RunOptions(_Studies, total=False):
    """The settings of `discover` and `estimate`."""

    preset: Literal["dalvi2022", "decoder", "none"] | None
    languages: str
    max_words: int | str | None
    approximate: bool
    unit: Literal["word", "sentence", "phrase"]
    phrases: Location | None
    sentence_pooling: Literal["auto", "first", "last", "mean"]
    min_count: int
    max_occurrences: CountOrAll
    drop_above: int | Literal["none"] | None
    drop_closed_class: bool
    words: Location | None
    keep_all: bool
    drop_first_word: bool | None
    pooling: Literal["mean", "first", "last"]
    encode: Literal["words", "text", "auto"] | None
    site: str
    gpus_per_model: int
    k: CountOrAuto
    normalize: Literal["auto", Normalize]
    method: Method
    backend: Backend | Literal["sharded"]
    stability: int
    tagset: Names
    pair_column: str | None
    threshold: float
    min_types: int
    union: int
    rules: Literal["lc-ray", "conceptx"]
    shuffles: int | None


class PovOptions(_Studies, total=False):
    """The settings of `pov`."""

    mask: Names
    balance: bool
    unmasked: bool
    clean: Literal["tweets", "none"] | None
    preset: Literal["schuster2022", "none"] | None
    encode: Literal["auto", "words", "text"]
    max_k: int
    probes: Names
    budget: Literal["quick", "full"]
    search: bool
    trials: int


class ServeOptions(TypedDict, total=False):
    """The settings of `serve`."""

    bcn: Location | None
    port: int
    host: str
    allow_host: Names
    sample: int
    seed: int
    model: Location | None
    trust_remote_code: bool
    device: str


class ImportOptions(TypedDict, total=False):
    """The settings of `import_labels`."""

    clustering: str | None
    model: str | None
    encoding: str
    conflicts: Literal["stop", "run", "sheet"]


class AgreementOptions(TypedDict, total=False):
    """The settings of `label_agreement`."""

    layer: int | None
    clustering: str | None


class SuggestOptions(TypedDict, total=False):
    """The settings of `suggest_labels`."""

    model: Location | None
    endpoint: str | None
    prompt: Literal["auto", "chat", "list"]
    key_variable: str
    concurrency: int
    timeout: float
    layer: OneLayer
    sample: int | None
    seed: int
    device: str


class TrainOptions(_OnEngine, total=False):
    """The settings of `train_classifier`."""

    layer: OneLayer
    layers: Numbers
    threshold: float | None
    precision: float | None
    penalty: float
    seed: int


class PackOptions(TypedDict, total=False):
    """The settings of `pack_concepts`."""

    layer: OneLayer
    about: str
    suggestions: bool
    all_words: bool
    model: Location | None
    trust_remote_code: bool
    labels: Location | None
    encoding: str
    sheet: Location | None
    pretokenized: bool | None
    dtype: Dtype | None


class BuildOptions(_Extracts, total=False):
    """The settings of `build_bcn` and `estimate_bcn`."""

    layer: OneLayer
    layers: Numbers
    max_words: int | str | None
    threshold: float | None
    words: Literal["known", "all", "similar", "selected"]
    include_training: bool
    pretokenized: bool | None
    drop_unfinished: bool
    gpus_per_model: int


class _ReadsBcn(_Workers, total=False):
    run: Location | None
    suggestions: bool
    model: Location | None
    trust_remote_code: bool
    seed: int


class ExportOptions(_ReadsBcn, total=False):
    """The settings of `export_bcn`."""

    format: str | Sequence[Literal["parquet", "jsonl", "parallel"]]
    rows: Literal["instances", "sentences", "documents"]
    columns: Names | None
    layer: OneLayer
    label: Names
    concept: int | str | Sequence[int]
    threshold: float | None
    labelled_only: bool
    splits: str | Sequence[float]
    max_per_word: int | None
    text: bool
    all_words: bool
    audit: int


class _AsksBcn(_Workers, total=False):
    layer: OneLayer
    run: Location | None
    suggestions: bool


class SearchOptions(_AsksBcn, total=False):
    """The settings of `search_bcn`."""

    label: str | None
    concept: int | None
    like: str | None
    top: int
    rows: Literal["sentences", "documents"]
    trust_remote_code: bool


class DiffOptions(_AsksBcn, total=False):
    """The settings of `diff_bcn`."""

    by: str
    group: str | int | Sequence[str | int]
    fdr: float


class NeuronOptions(_ReadsBcn, total=False):
    """The settings of `find_neurons`."""

    device: str
    label: str | None
    concept: int | None
    layer: OneLayer
    tag: str | None
    layers: Numbers
    size: int
    max_per_word: int
    margin: float
    l1: float
    l2: float


class PromoteOptions(TypedDict, total=False):
    """The settings of `promoted_words`."""

    dtype: Literal["auto", "float32", "float16", "bfloat16"]
    trust_remote_code: bool
    gpus_per_model: int
    device: str


class SteerOptions(PromoteOptions, _Workers, total=False):
    """The settings of `steer`."""

    layer: OneLayer
    layers: Numbers | Literal["auto"]
    concept: int | None
    concepts: Numbers | Literal["auto"]
    strength: float | None
    strengths: float | Sequence[float] | str | None
    max_perplexity: float
    direction: Literal["auto", "context", "centroid"]
    judge: Location | None
    samples: int | None
    length: int
    fdr: float
    seed: int
    encoding: str


class _Questions(PromoteOptions, _Reads, _Workers, total=False):
    pretokenized: bool | None
    sample: CountOrAll
    pair_column: str | None
    layer: OneLayer
    assign: Literal["classifier", "nearest"]
    target: str | int | None
    seed: int
    words: Literal["known", "all"]


class ExplainOptions(_Questions, total=False):
    """The settings of `explain`."""

    position: int | None
    label_column: str | None
    top: int
    steps: int | Literal["auto"] | None
    pair: str | None


class AblateOptions(_Questions, total=False):
    """The settings of `ablate`."""

    concepts: Numbers
    together: bool
    label: Names
    outcome: str | None
    against: str | None
    measure: Literal["probability", "log-odds"]
    fdr: float
    shard_size: int | None


class CompareOptions(TypedDict, total=False):
    """The settings of `compare`."""

    overlap: float
    stable: float
    stability: int
    seed: int
    device: str


class FindOptions(TypedDict, total=False):
    """The settings of `find`."""

    layers: Numbers
    ignore_case: bool
    top: int
    shuffles: int | None
    seed: int
    device: str
    trust_remote_code: bool


class AutoencoderOptions(_OnEngine, total=False):
    """The settings of `compare_sae`."""

    layer: int | None
    top: int
    match: float
    min_firings: int
    seed: int
    trust_remote_code: bool
    gpus_per_model: int


class ScoreOptions(_OnEngine, total=False):
    """The settings of `score`."""

    detection: Location | Sequence[Location] | None
    probing: Location | Sequence[Location] | None
    sae: Location | None
    layer: OneLayer
    k: int | None
    text: Location | None
    sentences: int
    sample: CountOrAll
    text_column: str | int | None
    label_column: str | int | None
    encoding: str
    seed: int
    dtype: Literal["auto", "float32", "float16", "bfloat16"]
    trust_remote_code: bool
    gpus_per_model: int


class TaggerUseOptions(TypedDict, total=False):
    """The settings of `evaluate_tagger`."""

    column: str | int | None
    labels: Location | None
    encoding: str
    trust_remote_code: bool
    device: str


class TaggerOptions(TaggerUseOptions, _Workers, total=False):
    """The settings of `train_tagger`."""

    dev: Location | None
    dev_labels: Location | None
    model: Location
    revision: str | None
    fine_tune: bool
    layers: Numbers
    epochs: int | None
    learning_rate: float | None
    seed: int


class RunImportOptions(TypedDict, total=False):
    """The settings of `import_run`."""

    layers: Numbers
    model: Location | None
    labelled_by: str | None
    k: CountOrAuto
    language: str
    encoding: str
    device: str


class RunExportOptions(TypedDict, total=False):
    """The settings of `export_run`."""

    format: str | Sequence[_RunFormat]
    layers: Numbers


class ReproduceOptions(_OnEngine, total=False):
    """The settings of `reproduce`."""

    size: Literal["quick", "full"]
    parts: str | Sequence[Literal["table1", "layers", "bcn", "pack", "pov"]]
    samples: int
    sentences: int | None
    k: int | None
    causes: bool
    pretokenized: bool
    other_news: Location | None
    pmb: Location | None
    conll2000: Location | None
    liwc: Location | None
    treebank: Location | None
    entities: Location | None
    semcor: Location | None
    tweets: Location | None
    model: Location
    second_model: Location | None
    pov_model: Location
    pack: Location
    dtype: Dtype
