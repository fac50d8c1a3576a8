"""The sentences of a shard, and the documents that they make up."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.corpus.documents import first_sentences
from lc_ray.corpus.sample import copy_hashes
from lc_ray.store.folder import Folder

Rows = Literal["sentences", "documents"]


@dataclass(frozen=True)
class Texts:
    """A shard's sentences, or its documents.

    Attributes:
        sentences: The shard's table of sentences.
        ids: Each text's sentence_id or document_id, in ascending order.
        edges: The row in `sentences` at which each text begins, and last the number of rows.
    """

    sentences: pa.Table
    ids: np.ndarray
    edges: np.ndarray

    @classmethod
    def read(cls, folder: Folder, shard: LabelledShard) -> dict[Rows, "Texts"]:
        """Read a shard as sentences and as documents. Where each document is one sentence, the two are one object."""
        table = folder.get_table(shard.sentences)
        sentence_ids = table["sentence_id"].to_numpy()
        sentences = cls(table, sentence_ids, np.arange(len(table) + 1))
        if "document_id" in table.column_names:
            ids, first_rows = np.unique(table["document_id"].to_numpy(), return_index=True)
        else:
            # A BCN of the first release has no documents of its own, but its sentences know their lines.
            first_rows = first_sentences(table["line"].to_numpy())
            ids = sentence_ids[first_rows]
        if np.array_equal(ids, sentence_ids):
            return {"sentences": sentences, "documents": sentences}
        return {"sentences": sentences, "documents": cls(table, ids, np.append(first_rows, len(table)))}

    def __len__(self) -> int:
        return len(self.ids)

    def holding(self, sentence_ids: np.ndarray) -> np.ndarray:
        """Find the text that each of some sentences is in, as a place in `ids`."""
        return np.searchsorted(self.ids, sentence_ids, "right") - 1

    def sentences_of(self, place: int) -> pa.Table:
        """Give the sentences of one text."""
        return self.sentences[self.edges[place] : self.edges[place + 1]]

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of words in each text."""
        of_sentences = pc.list_value_length(self.sentences["words"]).to_numpy()
        return np.diff(np.concatenate([[0], np.cumsum(of_sentences)])[self.edges])

    @cached_property
    def hashes(self) -> np.ndarray:
        """A hash of each text that its copies share, however they are spaced and whatever their letter case."""
        parts = pa.ListArray.from_arrays(self.edges.astype(np.int32), self.sentences["text"].combine_chunks())
        return copy_hashes(pa.chunked_array([pc.binary_join(parts, "")]))
