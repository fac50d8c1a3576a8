"""The corpus's own columns in a data set, such as a document's id and URL."""

from dataclasses import dataclass

import pyarrow as pa

from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.settings import ExportSettings
from lc_ray.corpus.delimited import column_key
from lc_ray.corpus.words import WORDS
from lc_ray.errors import InputError

# A data set has columns of these names itself. The corpus's get `corpus_` in front.
_OURS = (
    *("position", "word", "concept", "confidence", "length", "layer", "labels", "label_source", "offset"),
    *("document_id", "start", "end", "text_hash", "label_confidences"),
)


@dataclass(frozen=True)
class Columns:
    """The columns that an export keeps, each with its kind as `CorpusFile.columns` has it."""

    kinds: dict[str, str]

    @classmethod
    def chosen(cls, bcn: Bcn, settings: ExportSettings) -> "Columns":
        """Settle --columns. Raises InputError if it names one that the BCN lacks."""
        kinds: dict[str, str] = {}
        for file in bcn.files if bcn.pins.keeps_documents else []:
            kinds |= {name: kind for name, kind in file.columns.items() if kinds.get(name) != "long"}
        if settings.columns == ["all"] or (settings.columns is None and settings.text):
            return cls(kinds)
        names = [column_key(name) for name in settings.columns or []]
        for name in names:
            if name not in kinds:
                known = f"Its corpus has {', '.join(kinds):.400}" if kinds else "It keeps no columns"
                raise InputError(f"--columns names {name!r:.60}, which {bcn.folder.url} lacks. {known}.")
        return cls({name: kinds[name] for name in names})

    @property
    def names(self) -> list[str]:
        """The columns' names in the data set."""
        return list(map(self._exported, self.kinds))

    def of(self, documents: pa.Table, only_short: bool = False) -> dict[str, pa.Array | pa.ChunkedArray]:
        """Take the columns from a BCN's documents, by their names in the data set. One that a file lacks is null."""
        columns = {}
        for name, kind in self.kinds.items():
            stored = "corpus_document_id" if name == "document_id" else name
            if only_short and kind != "short":
                continue
            if stored in documents.column_names:
                columns[self._exported(name)] = documents[stored]
            else:
                columns[self._exported(name)] = pa.nulls(len(documents), WORDS if kind == "words" else pa.string())
        return columns

    def _exported(self, name: str) -> str:
        exported = name
        while exported in _OURS or (exported != name and exported in self.kinds):
            exported = f"corpus_{exported}"
        return exported
