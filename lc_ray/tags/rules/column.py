"""Tags that came with the corpus, in a column that has a label for each word."""

from lc_ray.tags.batch import OccurrenceBatch
from lc_ray.tags.rules import Rule, TagsByOccurrence
from lc_ray.tags.tag_set import TagSet, tags_in


def _tag(batch: OccurrenceBatch, tagset: TagSet) -> TagsByOccurrence:
    # In a corpus of several files, these sentences may be from one that lacks the column.
    if tagset.content not in batch.table.column_names:
        return ([] for _ in batch.places)
    labels = batch.pick(batch.table[tagset.content].to_pylist())
    return map(tags_in, labels)


RULE = Rule("column", "A column of the corpus", _tag, built_in=False)
