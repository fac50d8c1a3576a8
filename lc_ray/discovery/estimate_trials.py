"""The trials of `lc-ray run --dry-run`: small runs of the real stages, and clustering a few thousand vectors."""

import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lc_ray.cluster.methods import cluster
from lc_ray.cluster.ward import cells, memory_needed
from lc_ray.cluster.ward.cells.levels import SHARE_LEFT, TOP_CELLS
from lc_ray.discovery.clustering import load_layer
from lc_ray.discovery.clustering_plan import auto_k, value_bytes
from lc_ray.discovery.context import RunContext
from lc_ray.discovery.discover import Inputs, run_stages
from lc_ray.discovery.report import report_page
from lc_ray.discovery.start import Start
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.catalogue import SENTENCES
from lc_ray.run.context import Context
from lc_ray.run.manifest import REPORT
from lc_ray.run.resolved import RunResolved
from lc_ray.run.settings import RunSettings
from lc_ray.run.stored import Stored
from lc_ray.stages import shards
from lc_ray.stages.estimating import CorpusSample, bytes_under, peak_memory
from lc_ray.stages.ingest import ingest
from lc_ray.stages.languages import count_languages
from lc_ray.stages.sentences import split_sentences
from lc_ray.store.folder import Folder

# From this many vectors on, comparing all pairs is a good part of the work.
TIMED_VECTORS = {"cpu": 16_000, "cuda": 200_000}
_SMALLER_BY = 4


@dataclass(frozen=True)
class SmallRun:
    """What one small run took, by stage, and how large it was.

    Attributes:
        stored: Its results.
        seconds: The time of each stage.
        bytes: What each stage stored.
        sentences: Its sentences.
        encoded: Those of them that hold an occurrence.
        occurrences: Its occurrences.
        memory: The process's peak RAM so far.
    """

    stored: Stored
    seconds: Counter[str]
    bytes: Counter[str]
    sentences: int
    encoded: int
    occurrences: int
    memory: int

    def vectors(self) -> np.ndarray:
        """Read the vectors of its one layer, as they would be clustered."""
        layer = self.stored.layers[0]
        return load_layer(self.stored.folder, self.stored.vectors(layer), self.stored.normalize(layer))


class SmallRuns:
    """Makes small runs with the settings of `context`, each in a new folder under `scratch`.

    Attributes:
        left_out: The tag sets that a part of the corpus can't have.
    """

    def __init__(
        self, context: RunContext, inputs: Inputs, sample: CorpusSample, scratch: Path, advance: Callable[[int], None]
    ) -> None:
        self._context = context
        self._sample = sample
        self._scratch = scratch
        self._advance = advance
        self.left_out = [tagset.name for tagset in inputs.tagsets if tagset.rule == "labels"]
        tagsets = [tagset for tagset in inputs.tagsets if tagset.name not in self.left_out]
        self._inputs = replace(inputs, tagsets=tagsets, layers=inputs.layers[-1:])

    def selection(self, sentences: int, may_be_empty: bool = False) -> SmallRun:
        """Choose the occurrences of so many sentences, and stop there."""
        context, inputs = self._begin(sentences)
        with context:
            corpus = ingest(context, inputs.sources)
            split = split_sentences(context, corpus, count_languages(context, corpus, inputs.file_languages))
            try:
                inputs.start.occurrences(split, inputs.listed, inputs.model)
            except InputError:
                if not may_be_empty:
                    raise
        return self._measured(context)

    def whole(self, sentences: int) -> SmallRun:
        """Take every occurrence of so many sentences through all the stages, at the last layer."""
        context, inputs = self._begin(
            sentences, keep_all=True, k=None, stability=0, backend="auto", method="ward", approximate=False
        )
        with context:
            run_stages(context, inputs)
            began = time.monotonic()
            context.folder.put(REPORT, report_page(Stored(context.folder, context.state)))
            context.state.timings["report"] = time.monotonic() - began
        return self._measured(context)

    def _begin(self, sentences: int, **changes: Any) -> tuple[RunContext, Inputs]:
        checked = self._context
        folder = Folder(tempfile.mkdtemp(dir=self._scratch))
        settings = checked.settings.model_copy(update={"sample": None, **changes})
        context: RunContext = Context(folder, RunResolved, settings, Reporter(quiet=True))
        context.previous = checked.previous
        resolved = checked.state.resolved
        tagsets = {name: text for name, text in (resolved.tagsets or {}).items() if name not in self.left_out}
        context.state.resolved = replace(resolved, tagsets=tagsets)
        sources = self._sample.sources(folder, max(1, sentences))
        languages = self._inputs.file_languages and self._sample.of_each_file(self._inputs.file_languages)
        return context, replace(self._inputs, start=Start(context), sources=sources, file_languages=languages)

    def _measured(self, context: RunContext) -> SmallRun:
        self._advance(1)
        stored = Stored(context.folder, context.state)
        root = Path(context.folder.root)
        sizes = Counter({stage.name: bytes_under(stage) for stage in root.iterdir() if stage.is_dir()})
        sizes["report"] = sum(report.stat().st_size for report in root.glob(REPORT))
        occurrences = stored.find("occurrences")
        sentence_id = shards.places(context.folder, occurrences).sentence_id if occurrences else np.zeros(0)
        return SmallRun(
            stored,
            Counter(context.state.timings),
            sizes,
            SENTENCES.facts(stored["sentences"]).sentences,
            shards.count_sentences(sentence_id),
            len(sentence_id),
            peak_memory(),
        )


class ClusteringCost(NamedTuple):
    """The seconds for each vector, and for each pair of a vector with another one or with a centre."""

    per_vector: float
    per_pair: float
    has_centres: bool
    cell_size: int | None = None  # of an approximate tree

    def seconds(self, n: int, k: int) -> float:
        """Estimate the seconds to put n vectors into k clusters."""
        if self.cell_size and n > TOP_CELLS * self.cell_size:
            # Each level has a share of the points of the one before, and a point meets only those of its cell.
            top = TOP_CELLS * self.cell_size
            in_cells = (n - top) / (1 - SHARE_LEFT)
            return in_cells * (self.per_vector + self.per_pair * self.cell_size) + self.seconds(top, k)
        return n * (self.per_vector + self.per_pair * (k if self.has_centres else n))


def time_clustering(x: np.ndarray, n: int, settings: RunSettings, device: str) -> ClusteringCost:
    """Cluster two samples like the vectors `x`, of at most `n`, and fit the cost to their times."""
    large = min(n, TIMED_VECTORS["cuda" if device.startswith("cuda") else "cpu"])
    small = max(1, large // _SMALLER_BY)
    x = _as_many_as(x, large)
    backend = "auto" if settings.backend == "sharded" else settings.backend
    has_centres = settings.method == "kmeans"

    def per_vector(count: int) -> float:
        began = time.perf_counter()
        cluster(x[:count], auto_k(count), method=settings.method, backend=backend, device=device, seed=settings.seed)
        return (time.perf_counter() - began) / count

    # The first call compiles the kernels.
    quick = min(per_vector(small), per_vector(small))
    slow = per_vector(large)
    few, many = (auto_k(small), auto_k(large)) if has_centres else (small, large)
    # On a busy machine the two times may come out alike, but the pairs are never a small share at this size.
    in_pairs = np.clip((slow - quick) * many / max(many - few, 1), slow / 4, slow)
    cell_size = _cell_size(device) if settings.approximate else None
    return ClusteringCost(slow - float(in_pairs), float(in_pairs) / many, has_centres, cell_size)


def _cell_size(device: str) -> int:
    return cells.CELL_SIZES[device.partition(":")[0]]


def clustering_memory(settings: RunSettings, n: int, width: int, device: str, workers: int = 1) -> int:
    """Estimate the bytes that each of some workers needs on its device, to cluster n vectors."""
    itemsize = value_bytes(settings.store_dtype, settings.normalize)
    if settings.approximate:
        return cells.memory_needed(n, width, device, _cell_size(device))
    if settings.method == "ward":
        return memory_needed(n, width, device, itemsize, workers=workers)
    return n * width * (itemsize + 4) // workers


def _as_many_as(x: np.ndarray, count: int) -> np.ndarray:
    """Draw `count` vectors in a random order. Any that `x` lacks are made by moving one some way towards another."""
    random = np.random.default_rng(0)
    lacking = max(0, count - len(x))
    start, end = (x[random.integers(len(x), size=lacking)] for _ in range(2))
    share = random.uniform(0.1, 0.4, (lacking, 1)).astype(np.float32)
    made = (start * (1 - share) + end * share).astype(x.dtype)
    return random.permutation(np.concatenate([x, made]))[:count]
