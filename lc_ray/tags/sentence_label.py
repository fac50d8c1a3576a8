"""Tags that belong to a whole sentence, and so to each of its occurrences: a column's value, or the source file."""

from collections.abc import Mapping

import pyarrow as pa

from lc_ray.corpus.letter_case import lowered
from lc_ray.tags.tag_set import TagSet

COLUMN = "sentence_column"
FILE = "source"
# Under this rule, labels that differ only in letter case are different tags.
CASED_COLUMN = "cased_sentence_column"
RULES = (COLUMN, CASED_COLUMN, FILE)


def tag_sentences(sentences: pa.Table, tagset: TagSet, respelled: Mapping[str, str]) -> list[list[str]]:
    """List each sentence's tags, for a tag set that has one of these rules. `respelled` is from `respellings`."""
    if tagset.rule == FILE:
        # The tag set's source is the folder that all the files are in.
        labels = [name.removeprefix(tagset.source) for name in sentences["source"].to_pylist()]
    elif tagset.content in sentences.column_names:
        labels = sentences[tagset.content].to_pylist()
    else:
        # In a corpus of several files, these sentences may be from one that lacks the column.
        labels = [None] * len(sentences)
    return [list(dict.fromkeys(respelled.get(tag, tag) for tag in sentence_tags(label))) for label in labels]


def respellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each tag that has a commoner spelling in another letter case to that one. A tie goes to lower case."""
    # Labels need not be in the corpus's language, so I is read as in Turkish only where another label bears that out.
    turkish = {lowered(tag, "tr") for tag in counts if "ı" in tag}
    small = {tag: lowered(tag, "tr" if lowered(tag, "tr") in turkish else "en") for tag in counts}
    commonest = {small[tag]: tag for tag in sorted(counts, key=lambda tag: (counts[tag], tag.islower(), tag))}
    return {tag: commonest[small[tag]] for tag in sorted(counts) if tag != commonest[small[tag]]}


def sentence_tags(label: str | None) -> list[str]:
    """Split a sentence's label into its tags: `a|||b` is two tags, and an empty cell is none."""
    tags = (" ".join(tag.split()) for tag in (label or "").split("|||"))
    return list(dict.fromkeys(tag for tag in tags if tag))
