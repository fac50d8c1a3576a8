"""Tagging a batch of occurrences, as a table with a row for each tag that an occurrence has."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from lc_ray.tags.batch import OccurrenceBatch
from lc_ray.tags.coarse import coarse
from lc_ray.tags.rules import all_rules
from lc_ray.tags.tag_set import TagSet, tags_in

# These are the functions that tag a batch, by the name of their rule.
RULES = {rule.name: rule.apply for rule in all_rules() if rule.apply}


def tag(batch: OccurrenceBatch, tagset: TagSet, first_token: int) -> pa.Table:
    """Tag a batch by a tag set's rule. The columns are `token_id`, which starts at `first_token`, and `tag`."""
    apply = RULES[tagset.rule]
    return _table(apply(batch, tagset), tagset, first_token)


def from_labels(labels: Iterable[str | None], tagset: TagSet, first_token: int) -> pa.Table:
    """Make the same table as `tag` from a label for each occurrence, as a file or a tagger gives them."""
    return _table(map(tags_in, labels), tagset, first_token)


def _table(by_occurrence: Iterable[list[str]], tagset: TagSet, first_token: int) -> pa.Table:
    tag_lists = list(by_occurrence)
    if tagset.coarse:
        tag_lists = [sorted(set(map(coarse, tags))) for tags in tag_lists]
    token_ids = np.repeat(np.arange(len(tag_lists)) + first_token, [len(tags) for tags in tag_lists])
    all_tags = [name for tags in tag_lists for name in tags]
    return pa.table({"token_id": token_ids, "tag": pa.array(all_tags, pa.string())})
