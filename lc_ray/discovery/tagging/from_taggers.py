"""Tags from taggers: one pass over the sentences for each encoder, or none where the run has the vectors."""

from collections import defaultdict
from functools import partial

import numpy as np

from lc_ray.encode.words import Words
from lc_ray.engine.base import Advance
from lc_ray.run.records import Result, Slot
from lc_ray.run.tables import read_vectors
from lc_ray.stages import shards
from lc_ray.stages.context import Context
from lc_ray.store.folder import Folder
from lc_ray.tagger.predict import Heads, Predictor
from lc_ray.tagger.spec import TaggerSpec
from lc_ray.tags.catalogue import TagSet
from lc_ray.tags.tagging import from_labels

Vectors = dict[int, Result]


def predict(
    context: Context,
    taggers: dict[str, TaggerSpec],
    tagsets: dict[str, TagSet],
    slots: dict[str, Slot],
    sentences: Result,
    occurrences: Result,
    dtype: str,
    stored: dict[tuple[str, str], Vectors],
) -> None:
    """Write the parts that these taggers' slots lack. `stored` has the run's vectors, by `TaggerSpec.shares`."""
    groups: dict[tuple[tuple[str, str], bool], dict[str, TaggerSpec]] = defaultdict(dict)
    for name, tagger in taggers.items():
        groups[tagger.shares, bool(tagger.head) and tagger.shares in stored][name] = tagger
    engine, trust = context.engine, context.settings.trust_remote_code
    sentence_id, position = shards.places(context.folder, occurrences)
    for (shares, has_vectors), group in groups.items():
        row_bytes = 4 * sum(len(tagger.layers) * tagger.encoder.width for tagger in group.values())
        size = shards.shard_size(engine.device, engine.workers, len(np.unique(sentence_id)), len(position) * row_bytes)
        jobs = shards.plan(
            {name: slots[name] for name in group}, sentences, sentence_id, position, context.settings.shard_size or size
        )
        build = (
            partial(_FromVectors, context.folder, group, tagsets, trust, stored[shares])
            if has_vectors
            else partial(_FromText, context.folder, group, tagsets, trust, dtype)
        )
        total = sum(len(job.sentence_ids) for job in jobs)
        with context.reporter.task(f"Tagging {', '.join(group)}", total, "sentences") as advance:
            for _ in engine.pool(build, jobs, advance) if jobs else ():
                pass


class _FromText:
    def __init__(
        self,
        folder: Folder,
        taggers: dict[str, TaggerSpec],
        tagsets: dict[str, TagSet],
        trust: bool,
        dtype: str,
        device: str,
    ) -> None:
        self._read = partial(folder.get_table, columns=["words"])
        self._predictor, self._tagsets = Predictor(taggers, trust, dtype, device), tagsets

    def __call__(self, job: shards.Job[str], advance: Advance) -> None:
        words = Words(job.sentences(self._read)["words"].combine_chunks(), job.sentence, job.position)
        for name, tags in self._predictor(list(job.slots), words, advance).items():
            table = from_labels(tags, self._tagsets[name], job.start)
            job.slots[name].add_part(job.start, job.stop, table, erased=tags.count(None))

    def close(self) -> None:
        self._predictor.encoder.cancelled.set()


class _FromVectors:
    def __init__(
        self,
        folder: Folder,
        taggers: dict[str, TaggerSpec],
        tagsets: dict[str, TagSet],
        trust: bool,
        vectors: Vectors,
        device: str,
    ) -> None:
        self._folder, self._heads, self._tagsets, self._vectors = (
            folder,
            Heads(taggers, trust, device),
            tagsets,
            vectors,
        )

    def __call__(self, job: shards.Job[str], advance: Advance) -> None:
        vectors = {layer: self._rows(layer, job.start, job.stop) for layer in self._heads.layers(list(job.slots))}
        for name, slot in job.slots.items():
            slot.add_part(
                job.start, job.stop, from_labels(self._heads.tags(name, vectors), self._tagsets[name], job.start)
            )
        advance(len(job.sentence_ids))

    def close(self) -> None:
        """A job takes a moment, so there is nothing to abandon."""

    def _rows(self, layer: int, start: int, stop: int) -> np.ndarray:
        parts = self._vectors[layer].covering(start, stop)
        return read_vectors(self._folder, parts)[start - parts[0].start : stop - parts[0].start]
