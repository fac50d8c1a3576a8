"""Tags that belong to a whole sentence, and so to each of its occurrences: a column's value, or the source file."""

import pyarrow as pa

from lc_ray.tags.tag_set import TagSet

COLUMN = "sentence_column"
FILE = "source"
RULES = (COLUMN, FILE)


def tag_sentences(sentences: pa.Table, tagset: TagSet) -> list[list[str]]:
    """List each sentence's tags, for a tag set that has one of these rules."""
    if tagset.rule == FILE:
        # The tag set's source is the folder that all the files are in.
        labels = [name.removeprefix(tagset.source) for name in sentences["source"].to_pylist()]
    elif tagset.content in sentences.column_names:
        labels = sentences[tagset.content].to_pylist()
    else:
        # In a corpus of several files, these sentences may be from one that lacks the column.
        labels = [None] * len(sentences)
    return [sentence_tags(label) for label in labels]


def sentence_tags(label: str | None) -> list[str]:
    """Split a sentence's label into its tags: `a|||b` is two tags, and an empty cell is none."""
    tags = (" ".join(tag.split()) for tag in (label or "").split("|||"))
    return list(dict.fromkeys(tag for tag in tags if tag))
