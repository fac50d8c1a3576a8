"""Tags that are a classifier's predictions: the class of the sentence, or of each word."""

import threading
from functools import partial

import torch

from lc_ray.corpus.pairs import Partner
from lc_ray.corpus.written import WRITTEN
from lc_ray.devices import BUSY
from lc_ray.discovery.tagging.shard_tags import occurrences_of
from lc_ray.encode.model import ModelSource
from lc_ray.encode.predicting import predict_sentences, predict_words
from lc_ray.encode.reading import Reading
from lc_ray.encode.tasks import Task
from lc_ray.encode.whole import WholeModel
from lc_ray.encode.words import Words
from lc_ray.engine.base import Advance
from lc_ray.stages.shards import ShardJob
from lc_ray.store.folder import Folder
from lc_ray.tags.tag_set import TagSet


class PredictionTagger:
    """A worker that tags each shard with a model's predictions, and stores the tags."""

    def __init__(
        self,
        folder: Folder,
        source: ModelSource,
        tagset: TagSet,
        reading: Reading,
        partners: list[Partner],
        dtype: str,
        device: str,
    ) -> None:
        self._read = partial(folder.get_table, columns=["words", *WRITTEN, *(partner.column for partner in partners)])
        self._partners = partners
        self._model = WholeModel(source, Task.SEQUENCE if tagset.of_sentences else Task.TOKEN, dtype, device, reading)
        self._tagset = tagset
        self._unit = reading.unit
        self._lock = threading.Lock()
        self._threads = torch.get_num_threads()

    def __call__(self, job: ShardJob[str], advance: Advance) -> None:
        sentences = job.sentences(self._read)
        occurrences = occurrences_of(job, sentences, self._unit)
        word_lists = sentences["words"].combine_chunks()
        with self._lock, BUSY.working():
            torch.set_num_threads(self._threads)
            if self._tagset.of_sentences:
                predicted = predict_sentences(self._model, sentences, self._partners, advance)
                table = occurrences.from_sentences(predicted.classes)
            else:
                words = Words(word_lists, occurrences.sentence, occurrences.position).written_as(sentences)
                predicted = predict_words(self._model, words, advance)
                table = occurrences.from_labels(map("|||".join, predicted.classes), self._tagset)
        job.slots[self._tagset.name].add_part(job.start, job.stop, table, **predicted.counts)

    def close(self) -> None:
        """Abandon the shard under way."""
        self._model.cancelled.set()
