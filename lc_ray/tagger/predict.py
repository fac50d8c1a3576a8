"""Tagging words with one or more heads, from one pass of their encoder."""

import threading
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch

from lc_ray.devices import BUSY
from lc_ray.encode.encoder import Encoder
from lc_ray.encode.reading import Reading
from lc_ray.encode.words import Words
from lc_ray.tagger.features import encode, join_layers
from lc_ray.tagger.head import best_tags
from lc_ray.tagger.loading import find_encoder, load_head
from lc_ray.tagger.spec import TaggerSpec

_SENTENCES_AT_ONCE = 4096


class Heads:
    """The heads of several taggers, by name, loaded on one device. They tag vectors that are already computed."""

    def __init__(self, taggers: Mapping[str, TaggerSpec], trust_remote_code: bool, device: str) -> None:
        self.taggers = taggers
        self._heads = {name: load_head(tagger, trust_remote_code).to(device) for name, tagger in taggers.items()}

    def layers(self, names: Sequence[str]) -> list[int]:
        """List the layers that any of the named taggers reads."""
        layers: set[int] = set()
        for name in names:
            layers.update(self.taggers[name].layers)
        return sorted(layers)

    def tags(self, name: str, vectors: dict[int, np.ndarray]) -> list[str]:
        """Tag each word with the named tagger. `vectors` holds the words' vectors by layer."""
        tagger = self.taggers[name]
        numbers = best_tags(self._heads[name], join_layers(vectors, tagger.layers))
        return [tagger.tags[number] for number in numbers.tolist()]


class Predictor:
    """An encoder with the heads of the taggers that share it. Several threads may call it, and they take turns."""

    def __init__(self, taggers: Mapping[str, TaggerSpec], trust_remote_code: bool, dtype: str, device: str) -> None:
        first = next(iter(taggers.values()))
        self.encoder = Encoder(find_encoder(first, trust_remote_code), dtype, device, Reading(pooling=first.pooling))
        self._heads = Heads(taggers, trust_remote_code, device)
        self._lock = threading.Lock()
        # Our heads are trained on float16 vectors. The head of a Hugging Face tagger is not.
        self._vector_dtype = "float16" if first.head else "float32"
        self._threads = torch.get_num_threads()

    def __call__(
        self, names: Sequence[str], words: Words, advance: Callable[[int], None]
    ) -> dict[str, list[str | None]]:
        """Return each named tagger's tag for each word, with None for a word that the tokenizer erases."""
        readable, readable_rows = words.readable(self.encoder.reader.splitter)
        tags_by_name = {name: np.full(len(words.sentence), None) for name in names}
        with self._lock, BUSY.working():
            torch.set_num_threads(self._threads)
            vectors = encode(self.encoder, readable, self._heads.layers(names), advance, self._vector_dtype)
            for name in names:
                tags_by_name[name][readable_rows] = self._heads.tags(name, vectors)
        return {name: tags.tolist() for name, tags in tags_by_name.items()}

    def tag_sentences(
        self, name: str, sentences: Sequence[Sequence[str]], advance: Callable[[int], None]
    ) -> list[list[str | None]]:
        """Tag every word of the sentences with the named tagger, and return a list of tags for each sentence."""
        tagged = []
        for first in range(0, len(sentences), _SENTENCES_AT_ONCE):
            block = sentences[first : first + _SENTENCES_AT_ONCE]
            tags = self([name], Words.every(block), advance)[name]
            start = 0
            for words in block:
                tagged.append(tags[start : start + len(words)])
                start += len(words)
        return tagged
