"""Drawing examples of the differences that are shown: instances from documents taken at random, one from each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lc_ray.bcn.asking.quoting import Piece, by_shard, quote
from lc_ray.bcn.asking.scanning import Scanner
from lc_ray.bcn.differing.counting import Targets
from lc_ray.bcn.differing.documents import Batch, Counted
from lc_ray.corpus.sample import fold, occurrence_hashes
from lc_ray.corpus.select import first_of_each

# The commonest words are counted in this many documents, and the first few of those are quoted.
_DRAWN = 200
_QUOTED = 3
_QUOTED_WORDS = 22
_WORDS = 6


class Examples(NamedTuple):
    """What a target looks like in one group."""

    words: list[str]
    quotations: list[list[Piece]]


@dataclass(frozen=True)
class _Drawer:
    """The work on one batch. `cells` has the pairs of a group and a target to draw for, numbered as in `Sums`."""

    counted: Counted
    targets: Targets
    cells: np.ndarray

    def __call__(self, batch: Batch) -> list[pa.Table]:
        """Draw from a batch. The list has one table, or none if no document there counts."""
        tables = []
        for shard, documents, groups in self.counted.shards(batch):
            matches = self.targets.matches(shard)
            places = documents.holding(matches.sentence_ids)
            cells = groups[places] * len(self.targets) + matches.target
            # Each document gives its surest instance.
            pairs = np.flatnonzero(np.isin(cells, self.cells))
            pairs = pairs[np.argsort(-matches.confidence[pairs], kind="stable")]
            pairs = pairs[np.unique(cells[pairs] * len(documents) + places[pairs], return_index=True)[1]]
            hashes = occurrence_hashes(documents.hashes[places[pairs]], matches.target[pairs])
            drawn = matches.take(pairs).places()
            tables.append(drawn.append_column("cell", [cells[pairs]]).append_column("hash", [hashes]))
        return [fold(tables, _lowest_hashes)] if tables else []


def _lowest_hashes(drawn: pa.Table) -> pa.Table:
    return first_of_each(drawn, _DRAWN, "cell")


def draw_examples(
    counted: Counted, targets: Targets, shown: Sequence[tuple[int, int]], batches: Sequence[Batch], scanner: Scanner
) -> dict[tuple[int, int], Examples]:
    """Draw examples for pairs of a group and a target. A pair without an instance gets none."""
    if not shown:
        return {}
    cells = [group * len(targets) + target for group, target in shown]
    found = scanner.map("Drawing examples", _Drawer(counted, targets, np.array(cells)), batches)
    drawn = fold((table for tables in found for table in tables), _lowest_hashes).sort_by("hash")
    of_cells = {cell: drawn.filter(drawn["cell"].to_numpy() == cell) for cell in cells}

    quoted = [sentence_id for own in of_cells.values() for sentence_id in own["sentence_id"][:_QUOTED].to_pylist()]
    sentences: dict[int, pa.Table] = {}
    for shard, ids in by_shard([job.shard for batch in batches for job in batch.shards], quoted):
        table = counted.folder.get_table(shard.sentences, ["sentence_id", "text", "words"])
        rows = np.searchsorted(table["sentence_id"].to_numpy(), ids)
        sentences |= {sentence_id: table.take([row]) for sentence_id, row in zip(ids, rows, strict=True)}

    examples = {}
    for pair, own in zip(shown, of_cells.values(), strict=True):
        words = [word for word, _ in Counter(own["word"].to_pylist()).most_common(_WORDS)]
        ids = own["sentence_id"][:_QUOTED].to_pylist()
        quotations = [
            quote(sentences[sentence_id], own[row : row + 1], _QUOTED_WORDS) for row, sentence_id in enumerate(ids)
        ]
        examples[pair] = Examples(words, quotations)
    return examples
