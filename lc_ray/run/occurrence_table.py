"""One wide table of a run's occurrences: each with its sentence, the corpus's columns, and its tags."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.align.counts import JOINER, combinations
from lc_ray.corpus.spans import Spans
from lc_ray.run import tables
from lc_ray.run.stored import Stored
from lc_ray.tags.tag_set import NGRAM

# An occurrence's tags are joined as in a label file.
_BETWEEN_TAGS = "|||"
_NOT_COPIED = ("sentence_id", "words")


def occurrence_table(stored: Stored, tokens: pa.Table, of_concepts: dict[str, Any]) -> pa.Table:
    """Make the table that `Run.occurrences` returns. `of_concepts` has the columns that depend on the layer."""
    own = dict(zip(tokens.column_names, tokens.columns, strict=True))
    of_run = of_concepts | _tag_columns(stored, len(tokens))
    of_corpus = {}
    for name, values in _corpus_columns(stored, tokens).items():
        of_corpus[f"corpus_{name}" if name in own or name in of_run else name] = values
    return pa.table(own | of_corpus | of_run)


def _corpus_columns(stored: Stored, tokens: pa.Table) -> dict[str, pa.Array]:
    """Give each occurrence its `sentence` as text, that sentence's source and line, and the corpus's other columns.

    From a column with a value for each word, an occurrence gets the values of its own words, joined by spaces.
    """
    sentence_ids, sentence = np.unique(tokens["sentence_id"].to_numpy(), return_inverse=True)
    sentences = tables.take_rows(stored.folder.get_table, stored["sentences"].parts, sentence_ids)
    position = tokens["position"].to_numpy()
    length = tokens["length"].to_numpy() if "length" in tokens.column_names else np.ones_like(position)
    # Repeated for each word, the sentences of a large run are more than a plain column of strings can hold.
    columns = {"sentence": sentences["text"].cast(pa.large_string()).take(sentence)}
    for name in sentences.drop_columns([*_NOT_COPIED, "text"]).column_names:
        values = sentences[name].combine_chunks()
        shown = "corpus_sentence" if name == "sentence" else name
        if pa.types.is_list(values.type):
            columns[shown] = _of_own_words(values, Spans(sentence, position, length))
        else:
            columns[shown] = values.take(sentence)
    return columns


def _of_own_words(lists: pa.ListArray, spans: Spans) -> pa.Array:
    """Pick each span's values from a list for each sentence. A sentence without a list gives null."""
    has_list = lists.is_valid().to_numpy(zero_copy_only=False)[spans.sentence]
    texts = Spans(spans.sentence, spans.position, spans.length * has_list).texts(lists)
    return pc.if_else(has_list, texts, None)


def _tag_columns(stored: Stored, count: int) -> dict[str, pa.Array]:
    """Give each of `count` occurrences its tags in a column `tag_NAME` for each tag set, or null if it has none."""
    columns = {}
    for name in stored.tagsets:
        if name == NGRAM:
            continue
        token_ids, joined = combinations(tables.read_table(stored.folder, stored[f"tags/{name}"].parts))
        rows = np.full(count, -1)
        rows[token_ids] = np.arange(len(token_ids))
        columns[f"tag_{name}"] = pc.replace_substring(joined, JOINER, _BETWEEN_TAGS).take(pa.array(rows, mask=rows < 0))
    return columns
