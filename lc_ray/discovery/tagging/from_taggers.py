"""Tags from taggers. Each encoder reads the sentences once, or not at all where the run has its vectors."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from lc_ray.devices import BUSY
from lc_ray.discovery.context import RunContext
from lc_ray.discovery.tagging.shard_tags import occurrences_of, tag_in_pool
from lc_ray.encode.words import Words
from lc_ray.engine.base import Advance, Worker
from lc_ray.run.records import Result, Slot
from lc_ray.run.tables import read_vectors
from lc_ray.stages.shards import ShardJob
from lc_ray.store.folder import Folder
from lc_ray.tagger.predict import Heads, Predictor
from lc_ray.tagger.spec import TaggerSpec
from lc_ray.tags.tag_set import TagSet
from lc_ray.tags.tagging import from_labels

# A model's revision and a pooling, which together decide the vectors. `TaggerSpec.shares` gives a tagger's.
Encoding = tuple[str, str]
VectorsByLayer = dict[int, Result]


def predict(
    context: RunContext,
    taggers: dict[str, TaggerSpec],
    tagsets: dict[str, TagSet],
    slots: dict[str, Slot],
    sentences: Result,
    occurrences: Result,
    dtypes: dict[str, str],
    stored: dict[Encoding, VectorsByLayer],
) -> None:
    """Store the parts that the taggers' slots lack. `stored` has the run's vectors, and the rest go by tag set."""
    # The taggers of one group read the same vectors, and get them in the same way.
    groups: dict[tuple[Encoding, str, bool], dict[str, TaggerSpec]] = defaultdict(dict)
    for name, tagger in taggers.items():
        reads_stored = tagger.head is not None and tagger.shares in stored
        groups[tagger.shares, dtypes[name], reads_stored][name] = tagger

    for (encoding, dtype, reads_stored), group in groups.items():
        task = _Task(context.folder, group, tagsets, context.settings.trust_remote_code, context.settings.unit)
        make_worker: Callable[[str], Worker] = partial(_FromText, task, dtype)
        if reads_stored:
            make_worker = partial(_FromVectors, task, stored[encoding])
        row_bytes = 4 * sum(len(tagger.layers) * tagger.encoder.width for tagger in group.values())
        group_slots = {name: slots[name] for name in group}
        tag_in_pool(context, group_slots, sentences, occurrences, make_worker, row_bytes)


@dataclass(frozen=True)
class _Task:
    """What a worker needs for one group of taggers. The dictionaries go by tag set."""

    folder: Folder
    taggers: dict[str, TaggerSpec]
    tagsets: dict[str, TagSet]
    trust_remote_code: bool
    unit: str


class _FromText:
    """A worker that tags a shard by running the taggers' encoder on its sentences."""

    def __init__(self, task: _Task, dtype: str, device: str) -> None:
        self._task = task
        self._predictor = Predictor(task.taggers, task.trust_remote_code, dtype, device)

    def __call__(self, job: ShardJob[str], advance: Advance) -> None:
        sentences = job.sentences(partial(self._task.folder.get_table, columns=["words"]))
        shard = occurrences_of(job, sentences, self._task.unit)
        words = Words(sentences["words"].combine_chunks(), shard.sentence, shard.position)
        for name, tags in self._predictor(list(job.slots), words, advance).items():
            table = shard.from_labels(tags, self._task.tagsets[name])
            job.slots[name].add_part(job.start, job.stop, table, erased=tags.count(None))

    def close(self) -> None:
        """Abandon the shard under way."""
        self._predictor.encoder.cancelled.set()


class _FromVectors:
    """A worker that tags a shard of words by running the taggers' heads on the run's stored vectors."""

    def __init__(self, task: _Task, vectors: VectorsByLayer, device: str) -> None:
        self._task = task
        self._heads = Heads(task.taggers, task.trust_remote_code, device)
        self._vectors = vectors

    def __call__(self, job: ShardJob[str], advance: Advance) -> None:
        layers = self._heads.layers(list(job.slots))
        vectors = {layer: self._read_rows(layer, job.start, job.stop) for layer in layers}
        for name, slot in job.slots.items():
            with BUSY.working():
                tags = self._heads.tags(name, vectors)
            slot.add_part(job.start, job.stop, from_labels(tags, self._task.tagsets[name], job.start))
        advance(len(job.sentence_ids))

    def close(self) -> None:
        """Do nothing: a shard takes only a moment, so there is no need to abandon it."""

    def _read_rows(self, layer: int, start: int, stop: int) -> np.ndarray:
        parts = self._vectors[layer].covering(start, stop)
        first_id = parts[0].start
        return read_vectors(self._task.folder, parts)[start - first_id : stop - first_id]
