"""Tagging words with one or more heads, from one pass of their encoder."""

import threading
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch

from lc_ray.encode.encoder import Encoder
from lc_ray.encode.words import Words
from lc_ray.tagger.features import encode, joined
from lc_ray.tagger.head import best_tags
from lc_ray.tagger.loading import encoder_of, head_of
from lc_ray.tagger.spec import TaggerSpec

_SENTENCES_AT_ONCE = 4096


class Heads:
    def __init__(self, taggers: Mapping[str, TaggerSpec], trust_remote_code: bool, device: str) -> None:
        self.taggers = taggers
        self._heads = {name: head_of(tagger, trust_remote_code).to(device) for name, tagger in taggers.items()}

    def layers(self, names: Sequence[str]) -> list[int]:
        return sorted({layer for name in names for layer in self.taggers[name].layers})

    def tags(self, name: str, vectors: dict[int, np.ndarray]) -> list[str]:
        tagger = self.taggers[name]
        x = joined(vectors, tagger.layers)
        return [tagger.tags[number] for number in best_tags(self._heads[name], x).tolist()]


class Predictor:
    """For taggers that share an encoder. Threads may call it; they queue for the model."""

    def __init__(self, taggers: Mapping[str, TaggerSpec], trust_remote_code: bool, dtype: str, device: str) -> None:
        first = next(iter(taggers.values()))
        self.encoder = Encoder(encoder_of(first, trust_remote_code), dtype, device, first.pooling)
        self._heads, self._turn = Heads(taggers, trust_remote_code, device), threading.Lock()
        self._vector_type = "float16" if first.head else "float32"
        self._threads = torch.get_num_threads()

    def __call__(
        self, names: Sequence[str], words: Words, advance: Callable[[int], None]
    ) -> dict[str, list[str | None]]:
        """Each named tagger's tag for each row; None for a word that the tokenizer erases."""
        readable, kept = words.readable(self.encoder.splitter)
        found = {name: np.full(len(words.sentence), None) for name in names}
        with self._turn:
            torch.set_num_threads(self._threads)
            vectors = encode(self.encoder, readable, self._heads.layers(names), advance, self._vector_type)
            for name in names:
                found[name][kept] = self._heads.tags(name, vectors)
        return {name: tags.tolist() for name, tags in found.items()}

    def sentences(self, name: str, sentences: Sequence[Sequence[str]], advance: Callable[[int], None]) -> list[list]:
        """A tag for every word."""
        tagged = []
        for first in range(0, len(sentences), _SENTENCES_AT_ONCE):
            some = sentences[first : first + _SENTENCES_AT_ONCE]
            tags = iter(self([name], Words.every(some), advance)[name])
            tagged += [[next(tags) for _ in words] for words in some]
        return tagged
