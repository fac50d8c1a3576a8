"""The tag sets that a run can ask for. The built-in ones are those that the modules of `rules` declare."""

from dataclasses import replace

from lc_ray.tags import sentence_label
from lc_ray.tags.rules import all_rules, lexicon
from lc_ray.tags.tag_set import TagSet

BUILT_IN = {
    rule.name: TagSet(rule.name, rule.description, rule.name, rule.needs) for rule in all_rules() if rule.built_in
}
AFFIX_SETS = tuple(rule.name for rule in all_rules() if rule.takes_affixes)
LEXICONS = (lexicon.DICTIONARY.name, lexicon.TABLE.name)
# These columns of CoNLL-U, and the column that parallel files give, are tag sets by default.
DEFAULT_COLUMNS = ("upos", "xpos")
LABEL = "label"
# Each of these names both a tag set that can be asked for, and its rule.
PREDICTION = "prediction"
SOURCE = sentence_label.FILE
# This is the rule of a tag set of a sparse autoencoder's features.
AUTOENCODER = "sae"


def from_column(name: str, column: str) -> TagSet:
    """Describe a tag set that is read from a column of the corpus."""
    return TagSet(name, f"The corpus's own {column} column", "column", content=column)


def from_sentence_column(name: str, column: str) -> TagSet:
    """Describe a tag set that is read from a column with one value for each sentence."""
    description = f"The sentence's {column.removeprefix('corpus_')} column"
    return TagSet(name, description, sentence_label.COLUMN, content=column, of_sentences=True)


def from_files(name: str, folder: str) -> TagSet:
    """Describe a tag set of the names of the corpus's files, which all begin with `folder`."""
    return TagSet(name, "The file that the sentence is from", SOURCE, source=folder, of_sentences=True)


def coarsened(name: str, fine: TagSet) -> TagSet:
    """Describe a tag set that merges the parts of speech of `fine` into nine classes."""
    return replace(fine, name=name, description=f"{fine.name}, merged into 9 classes", coarse=True)
