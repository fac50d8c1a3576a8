"""Scoring whether a text is on a concept's topic, from the words alone. The steering direction plays no part.

A judge turns a text, and each concept's commonest words, into vectors. A text's score is the share of the layer's other
concepts that are less similar to it than this one, so a text that merely has more nouns gains nothing.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy import stats

from lc_ray.corpus.select import closed_class_spellings
from lc_ray.encode.model import ModelSource, loading
from lc_ray.encode.whole import WholeModel

# A judge takes some lists of words, and gives a vector for each.
Judge = Callable[[list[list[str]]], np.ndarray]

# A concept is described to a judge by so many of its words.
DESCRIBING_WORDS = 20
_WEIGHT_OF_OTHER_WORDS = 0.1
_PIECES_IN_MEAN = 4096
_TEXTS_AT_ONCE = 256
_FUNCTION_WORDS = frozenset(closed_class_spellings())


def is_content_word(word: str) -> bool:
    """Tell a word that can name a topic from a function word, a number or punctuation."""
    return word not in _FUNCTION_WORDS and word[:1].isalpha()


class Topics:
    """Scores texts against the concepts of one layer."""

    def __init__(self, judge: Judge, descriptions: list[list[str]]) -> None:
        """Have the judge read `descriptions`, which has the commonest words of each concept."""
        self._judge = judge
        vectors = _unit(judge(descriptions))
        # What all concepts share says nothing of any one's topic.
        self._concepts = _unit(vectors - vectors.mean(0))

    def scores(self, texts: list[list[str]], concept: int) -> np.ndarray:
        """Score each text, given as its words, from 0 to 1. A concept that is drawn at random gets 0.5 on average."""
        similarities = self._judge(texts) @ self._concepts.T
        if len(self._concepts) == 1:
            return np.full(len(texts), 0.5)
        return (stats.rankdata(similarities, axis=1)[:, concept] - 1) / (len(self._concepts) - 1)


def own_judge(model: WholeModel) -> Judge:
    """Make a judge of the model's table of input embeddings, which needs no other model."""
    embed = model.module.get_input_embeddings()
    spread = np.unique(np.linspace(0, len(model.tokenizer) - 1, _PIECES_IN_MEAN).astype(np.int64))

    def embeddings_of(pieces: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return embed(torch.tensor(pieces, device=model.device)).float().cpu().numpy()

    usual = embeddings_of(spread).mean(0)

    def judge(texts: list[list[str]]) -> np.ndarray:
        vectors = np.zeros((len(texts), len(usual)), np.float32)
        for row, words in enumerate(texts):
            # A word counts once, so that a text gains nothing by repeating it.
            distinct = list(dict.fromkeys(words))
            pieces, counts = model.reader.splitter.split(distinct)
            of_words = np.zeros((len(distinct), len(usual)), np.float32)
            np.add.at(of_words, np.repeat(np.arange(len(distinct)), counts), embeddings_of(pieces) - usual)
            weights = [1 if is_content_word(word) else _WEIGHT_OF_OTHER_WORDS for word in distinct]
            vectors[row] = np.array(weights, np.float32) @ _unit(of_words)
        return vectors

    return judge


def outside_judge(source: ModelSource, device: str) -> Judge:
    """Make a judge of a Sentence Transformers model."""
    from sentence_transformers import SentenceTransformer

    with loading(source.spec.name):
        embedder = SentenceTransformer(source.place, device=device, **source.options())
    encode = partial(embedder.encode, batch_size=_TEXTS_AT_ONCE, show_progress_bar=False)
    return lambda texts: np.asarray(encode([" ".join(words) for words in texts]), np.float32)


def _unit(vectors: np.ndarray) -> np.ndarray:
    """Give each row the length 1, but leave a row of zeros."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.finfo(np.float32).tiny)
