"""Describing the concepts of a layer at another K than the run's, without storing anything."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.cluster.tree import siblings
from lc_ray.run.concepts import summarise
from lc_ray.run.stored import Stored
from lc_ray.run.tables import read_table

_ALIGNED = pa.schema({"concept": pa.int32(), "tagset": pa.string(), "tag": pa.string()})
_UNIONS = pa.schema({"concept": pa.int32(), "tagset": pa.string(), "tags": pa.list_(pa.string())})


def summarise_cut(stored: Stored, tokens: pa.Table, tree: np.ndarray, assignment: np.ndarray) -> pa.Table:
    """Make the table of `Run.summary` for one cut of a layer's tree, which `assignment` gives."""
    tokens = tokens.append_column("concept", [assignment])
    sizes = np.bincount(assignment)
    types = np.bincount(tokens.group_by(["concept", "word"]).aggregate([])["concept"].to_numpy())
    sibling = siblings(tree, len(sizes))
    about = {
        "concept": np.arange(len(sizes), dtype=np.int32),
        "size": sizes,
        "types": types,
        "sibling": pa.array(sibling, pa.int32(), mask=sibling < 0),
    }
    vocabulary = stored.table("occurrences", "vocabulary")
    aligned = _aligned(stored, assignment, sizes, types)
    return summarise(pa.table(about), tokens, vocabulary, aligned, _UNIONS.empty_table(), None, stored.unit)


def _aligned(stored: Stored, assignment: np.ndarray, sizes: np.ndarray, types: np.ndarray) -> pa.Table:
    """List the tags that each concept aligns with by the run's threshold, sorted by concept."""
    settings = stored.settings
    found = [_ALIGNED.empty_table()]
    for tagset in stored.tagsets:
        if tagset == "ngram":  # n-grams belong to concepts, so no occurrence has them
            continue
        tags = read_table(stored.folder, stored[f"tags/{tagset}"].parts)
        pairs = pa.table({"concept": assignment[tags["token_id"].to_numpy()], "tag": tags["tag"]})
        counts = pairs.group_by(["concept", "tag"]).aggregate([([], "count_all")]).sort_by("tag")
        concepts = counts["concept"].to_numpy()
        shares = counts["count_all"].to_numpy() / sizes[concepts]
        counts = counts.filter((shares >= settings.threshold) & (types[concepts] >= settings.min_types))
        columns = {"concept": counts["concept"], "tagset": pa.repeat(tagset, len(counts)), "tag": counts["tag"]}
        found.append(pa.table(columns, _ALIGNED))
    joined = pa.concat_tables(found)
    return joined.take(pc.sort_indices(joined["concept"]))
