"""A classifier's predictions, for whole sentences or for chosen words."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch

from lc_ray.corpus.pairs import Partner, paired
from lc_ray.encode.batches import Layout
from lc_ray.encode.reading import Reading
from lc_ray.encode.spec import OF_SENTENCE
from lc_ray.encode.whole import WholeModel
from lc_ray.encode.words import Words


class Predicted(NamedTuple):
    """The classes that a model gives each sentence or word, and the counts that `spec.NOTES` explains."""

    classes: list[list[str]]
    counts: dict[str, int]


def predict_sentences(
    model: WholeModel, sentences: pa.Table, partners: Sequence[Partner], advance: Callable[[int], None]
) -> Predicted:
    """Classify a table's sentences, each with any other text of its pair. Of a long one, the beginning is read."""
    # The words don't matter to a prediction, so the cheapest way of splitting serves.
    sentences = paired(sentences, partners, Reading(pretokenized=True).split)
    layout = model.reader.layout_for_head(Words.of_sentences(sentences), OF_SENTENCE + "first")
    logits = logits_of_rows(model, layout, advance)
    return Predicted(chosen_classes(model, logits), {"cut_short": layout.counts["cut_short"]})


def predict_words(model: WholeModel, words: Words, advance: Callable[[int], None]) -> Predicted:
    """Tag words with a token classifier, each at its first piece. A word that the tokenizer erases gets no class."""
    readable, rows = words.readable(model.reader.splitter)
    classes: list[list[str]] = [[] for _ in words.sentence]
    if not len(rows):
        return Predicted(classes, {"erased": len(classes)})
    logits = logits_of_rows(model, model.reader.layout_for_head(readable, "first"), advance)
    for row, chosen in zip(rows, chosen_classes(model, logits), strict=True):
        classes[row] = chosen
    return Predicted(classes, {"erased": len(classes) - len(rows)})


def logits_of_rows(model: WholeModel, layout: Layout, advance: Callable[[int], None] = lambda _: None) -> np.ndarray:
    """Compute logits for each row of a layout that pools one piece: a text classifier's, or those at that piece."""
    rows = []
    found = []
    with torch.inference_mode():
        for batch in model.batches(layout):
            logits = model.logits(model.upload(batch.inputs))
            if logits.ndim == 3:
                logits = logits.flatten(0, 1)[torch.tensor(batch.pooled, device=model.device)]
            rows.append(batch.rows)
            found.append(logits.cpu().numpy())
            advance(batch.sentences)
    return model.check_finite(np.concatenate(found)[np.argsort(np.concatenate(rows))])


def chosen_classes(model: WholeModel, logits: np.ndarray) -> list[list[str]]:
    """Name each row's likeliest class, or for a multi-label model each class that is likelier than not."""
    if model.is_multi_label:
        return [[model.classes[number] for number in np.flatnonzero(row > 0)] for row in logits]
    return [[model.classes[number]] for number in logits.argmax(1)]
