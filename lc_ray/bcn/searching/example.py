"""Running the model on the example that --like gives. Only this part of a search needs torch."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.classifier.candidates import probabilities_of
from lc_ray.corpus.text import composed
from lc_ray.corpus.units import SENTENCE
from lc_ray.corpus.written import word_spans
from lc_ray.encode.words import Words
from lc_ray.errors import InputError

_MARK = re.compile(r"\[\[((?:(?!\[\[).)*?)\]\]")
_MOST_WORDS = 256


def without_marks(example: str) -> tuple[str, list[tuple[int, int]]]:
    """Take the brackets out of an example, and give the text and where each marked stretch of it starts and stops.

    Raises:
        InputError: The example is empty, or its brackets don't pair up.
    """
    text = ""
    marked = []
    # Every second part is the inside of a mark.
    for number, part in enumerate(_MARK.split(" ".join(composed(example).split()))):
        if "[[" in part or "]]" in part or (number % 2 and not part.strip()):
            raise InputError(f"--like is {example!r:.100}. Put a word between each [[ and its ]].")
        if number % 2:
            marked.append((len(text), len(text) + len(part)))
        text += part
    if not text.strip():
        raise InputError('--like is empty. Give a sentence, such as "We flew to [[Oslo]] today."')
    return text, marked


def read_example(
    bcn: Bcn, example: str, model: Any, tokenizer: Any, trust_remote_code: bool
) -> tuple[list[str], csr_array]:
    """List an example's marked words, or else all its words, with a matrix of their concepts' probabilities.

    Raises:
        InputError: The example can't be used, or the BCN's model can't be found.
    """
    text, marked = without_marks(example)
    reading = bcn.spec.reading
    blocks = list(reading.split_typed([text]))
    if not blocks or not blocks[0]["words"][0].as_py():
        raise InputError(f"--like is {example!r:.100}, which has no word.")
    if marked and reading.unit == SENTENCE:
        raise InputError(f"The concepts of {bcn.folder.url} are of whole sentences. Give --like without [[ ]].")

    from lc_ray.bcn.classifier.assigner import Assigner
    from lc_ray.bcn.classifier.typed_text import TypedText
    from lc_ray.bcn.packs.pack import recall_for_pack
    from lc_ray.encode.model import recall

    assigner = Assigner.of_classifier(bcn.folder, bcn.spec)
    words = reading.units(blocks[0], assigner.phrases)
    if marked:
        words = words.take(_marked_rows(text, marked, words))
    if len(words.position) > _MOST_WORDS:
        raise InputError(f"--like has {len(words.position):,} words. Give at most {_MOST_WORDS}, or [[mark]] some.")
    find_model = recall_for_pack if bcn.pins.pack else recall
    source = find_model(bcn.spec.model, model or bcn.state.settings.get("model"), tokenizer, trust_remote_code)
    assigned = TypedText(assigner, source, bcn.pins.dtype, "cpu").assign(words, lambda _: None)
    if not len(assigned.rows):
        raise InputError(
            f"The model gives no vector for the words asked for in {example!r:.100}. Its tokenizer erases them, or "
            "the run left out each sentence's first word. Choose another word."
        )
    unknown = assigned.words.texts.filter(~assigned.known).to_pylist()
    if unknown:
        bcn.notes.append(f"Nothing that was clustered is like {', '.join(unknown):.200}, so the matches may be poor.")
    table = pa.table({"concept": assigned.concept, "confidence": assigned.confidence, **assigned.others})
    return assigned.words.texts.to_pylist(), probabilities_of(table, bcn.spec.k)


def _marked_rows(text: str, marked: list[tuple[int, int]], words: Words) -> np.ndarray:
    """Find the chosen words of one sentence that a mark touches, and the phrases that have only such words."""
    spans = np.array(word_spans(text, words.sentences[0].as_py()) or [], np.int64).reshape(-1, 2)
    starts, stops = np.array(marked).T
    is_marked = ((spans[:, :1] < stops) & (spans[:, 1:] > starts)).any(1)
    if not is_marked.any():
        raise InputError(f"The marked words can't be found among the words of {text!r:.100}.")
    marked_before = np.concatenate([[0], np.cumsum(is_marked)])
    length = words.spans.length
    return np.flatnonzero(marked_before[words.position + length] - marked_before[words.position] == length)
