"""Labels that are kept in a spreadsheet, and found again by their concepts' words.

Clustering the same text on other hardware gives somewhat different concepts with other numbers. So a row of the sheet
holds a concept's commonest words, and its labels go to the new concepts whose words are most like those.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.metrics.pairwise import cosine_similarity

from lc_ray.bcn.packs.record import PackedConcept
from lc_ray.corpus.delimited import read_rows
from lc_ray.errors import InputError
from lc_ray.labels.answers import ANSWERS, CONSOLIDATED, clean_annotator, clean_labels
from lc_ray.labels.consolidated import AUTOMATIC, MODEL
from lc_ray.spreadsheet import as_typed, csv_bytes, kept_as_text

LEAST_SIMILARITY = 0.4
_REQUIRED = ("labels", "model", "words")
_COLUMNS = ("concept", "meaningful", *_REQUIRED)
_MODEL_LABELLED = "model-labelled by "
_WORD_SEPARATOR = " | "


@dataclass(frozen=True)
class KeptRow:
    """One row of the sheet. A row without labels keeps its concept from taking those of a similar one."""

    labels: tuple[str, ...]
    meaningful: str | None
    model: str | None  # The language model that gave the labels, or None if people did.
    counts: dict[str, int]  # By word.

    def is_answer_of(self, concept: PackedConcept) -> bool:
        """Tell whether a concept has this row's labels, or else its answer."""
        return set(self.labels) == set(concept.labels) and bool(self.labels or self.meaningful == concept.meaningful)


def sheet_bytes(concepts: Sequence[PackedConcept]) -> bytes:
    """Write the concepts as the sheet that `read_kept_labels` reads."""
    rows = []
    for number, concept in enumerate(concepts):
        words = [f"{word} {count}" for word, count in zip(concept.words, concept.counts, strict=True)]
        is_by_model = concept.made_by.startswith(_MODEL_LABELLED)
        rows.append(
            {
                "concept": number,
                "meaningful": concept.meaningful,
                "labels": kept_as_text("; ".join(concept.labels)),
                "model": concept.made_by.removeprefix(_MODEL_LABELLED) if is_by_model else None,
                "words": kept_as_text(_WORD_SEPARATOR.join(words)),
            }
        )
    return csv_bytes(rows, _COLUMNS)


def read_kept_labels(url: str, encoding: str) -> list[KeptRow]:
    """Read a sheet of kept labels. Raises InputError for a bad row, or if there is none."""
    rows = []
    for line, cells in _rows_of(url, encoding):
        try:
            rows.append(_parse_row({name: as_typed(cell) for name, cell in cells.items()}))
        except InputError as error:
            raise InputError(f"{url}, line {line}: {error}") from None
    if not rows:
        raise InputError(f"{url} has no rows. Give a sheet that `lc-ray bcn pack --sheet` wrote.")
    return rows


def check_rewritable(url: str, encoding: str, concepts: Sequence[PackedConcept]) -> None:
    """Raise InputError if writing the concepts over a sheet of kept labels would lose anything that was typed in it."""
    columns = {name for _, cells in _rows_of(url, encoding) for name, cell in cells.items() if cell}
    own_columns = sorted(columns - set(_COLUMNS))
    if own_columns:
        raise InputError(f"Rewriting {url} would lose the columns {', '.join(own_columns)}. Name a new --sheet.")
    rows = read_kept_labels(url, encoding)
    kept = set()
    for concept, match in zip(concepts, match_rows(concepts, rows), strict=True):
        if match is not None and rows[match].is_answer_of(concept):
            kept.add(match)
    lost = [number for number, row in enumerate(rows) if row.meaningful and number not in kept]
    if lost:
        raise InputError(
            f"Rewriting {url} would lose {len(lost):,} of its answers, which match no concept or give way to the "
            "run's. Name a new --sheet."
        )


def _rows_of(url: str, encoding: str) -> Iterator[tuple[int, dict[str, str]]]:
    return read_rows(url, encoding, set(_REQUIRED).issubset, f"the columns {', '.join(_REQUIRED)}")


def _parse_row(cells: dict[str, str]) -> KeptRow:
    meaningful = cells.get("meaningful", "").lower() or None
    if meaningful not in (None, *ANSWERS):
        raise InputError(f"`meaningful` is {meaningful!r:.40}. Give {' or '.join(ANSWERS)}, or nothing.")
    labels = clean_labels(cells["labels"].split(";"), meaningful or "yes")
    model = clean_annotator(cells["model"]) if cells["model"] else None
    return KeptRow(labels, "yes" if labels else meaningful, model, _parse_counts(cells["words"]))


def _parse_counts(text: str) -> dict[str, int]:
    """Read a cell such as "Paris 7 | Rome 5"."""
    counts = {}
    # A separator follows a count, which tells it from a word that is itself a bar.
    for item in re.split(r"(?<=\d) \| ", text) if text else []:
        word, _, count = item.rpartition(" ")
        if not word or not count.isdecimal() or len(count) > 15:
            raise InputError(f"`words` has {item!r:.60}. Give words with their counts, such as Paris 7 | Rome 5.")
        counts[word] = int(count)
    if not counts:
        raise InputError("`words` is empty, so the row's concept can't be found.")
    return counts


def match_rows(concepts: Sequence[PackedConcept], rows: Sequence[KeptRow]) -> list[int | None]:
    """Find each concept's row: the one whose word counts have the highest cosine with the concept's.

    A concept has None if no row reaches LEAST_SIMILARITY. The parts of a concept that has split share its row.
    Of rows with the same words, such as two senses of one word have, it takes that of the most similar size, and then
    that of its own number.
    """
    of_concepts = [dict(zip(concept.words, concept.counts, strict=True)) for concept in concepts]
    counts = DictVectorizer().fit_transform([*of_concepts, *(row.counts for row in rows)])
    similarity = cosine_similarity(counts[: len(concepts)], counts[len(concepts) :], dense_output=False).tocoo()
    sizes = np.log1p(np.asarray(counts.sum(1)).ravel())
    difference = np.abs(sizes[similarity.row] - sizes[len(concepts) + similarity.col])
    similarity.data -= 1e-9 * difference + 1e-13 * (similarity.row != similarity.col)
    best_rows = np.asarray(similarity.argmax(1)).ravel().tolist()
    best_similarities = similarity.max(1).toarray().ravel()
    return [row if value >= LEAST_SIMILARITY else None for row, value in zip(best_rows, best_similarities, strict=True)]


def with_kept_labels(concept: PackedConcept, row: KeptRow) -> PackedConcept:
    """Give a concept the answer in a row of the sheet."""
    source = MODEL if row.model else CONSOLIDATED
    answer = {
        "labels": list(row.labels),
        "label_source": source if row.labels else AUTOMATIC,
        "made_by": f"{_MODEL_LABELLED}{row.model}" if row.model else CONSOLIDATED,
        "meaningful": row.meaningful,
    }
    return concept.model_copy(update=answer) if row.labels or row.meaningful else concept
