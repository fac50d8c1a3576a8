"""Reading a layer's alignment, which is stored by tag set, as one table for all tag sets."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.run.stored import Stored

PAIRS = pa.schema(
    {
        "layer": pa.int32(),
        "concept": pa.int32(),
        "tagset": pa.string(),
        "tag": pa.string(),
        "share": pa.float64(),
    }
)
UNIONS = PAIRS.set(PAIRS.get_field_index("tag"), pa.field("tags", pa.list_(pa.string())))


def aligned_pairs(stored: Stored, layer: int, tagsets: Sequence[str] | None = None) -> pa.Table:
    """Read each pair of a layer's concept and a tag that it aligns with, sorted by concept.

    The tags are from the named `tagsets`, or else from all of the run's.
    """
    return _of_tagsets(stored, layer, tagsets, "pairs", PAIRS)


def aligned_unions(stored: Stored, layer: int, tagsets: Sequence[str] | None = None) -> pa.Table:
    """Read the unions of those of a layer's concepts that align with no single tag, sorted by concept."""
    unions = _of_tagsets(stored, layer, tagsets, "unions", UNIONS)
    has_single_tag = pc.is_in(unions["concept"], aligned_pairs(stored, layer, tagsets)["concept"].unique())
    return unions.filter(pc.invert(has_single_tag))


def explanations(table: pa.Table, column: str) -> dict[int, list[list[Any]]]:
    """Group a layer's aligned pairs or unions by concept, each as [tag set, `column`, share].

    A concept without rows gives an empty list.
    """
    grouped = defaultdict(list)
    for row in table.to_pylist():
        grouped[row["concept"]].append([row["tagset"], row[column], round(row["share"], 3)])
    return grouped


def _of_tagsets(stored: Stored, layer: int, tagsets: Sequence[str] | None, table: str, schema: pa.Schema) -> pa.Table:
    tables = [schema.empty_table()]
    for tagset in stored.tagsets if tagsets is None else tagsets:
        file = stored[f"alignment/{layer}/{tagset}"].tables.get(table)
        if file is None:
            continue
        rows = stored.folder.get_table(file)
        columns = {"layer": pa.repeat(layer, rows.num_rows), "tagset": pa.repeat(tagset, rows.num_rows)}
        columns |= {name: rows[name] for name in rows.column_names}
        tables.append(pa.table(columns, schema))
    joined = pa.concat_tables(tables)
    # The sort is stable, so the tag sets keep their order.
    return joined.take(pc.sort_indices(joined["concept"]))
