"""The tag sets that a run can ask for."""

from dataclasses import dataclass, replace

NGRAM, COARSE_POS = "ngram", "pos_coarse"
LEXICONS = ("dic", "table")
SETUP_COMMAND = "lc-ray setup"
NLTK_TAGGER, NLTK_WORDNET = "averaged_perceptron_tagger_eng", "wordnet"


@dataclass(frozen=True)
class TagSet:
    name: str
    description: str
    rule: str  # an entry of tagging.RULES, `labels` or `tagger`; n-grams belong to concepts and have none
    needs: tuple[str, ...] = ()  # NLTK's packages
    affixes: tuple[str, ...] | None = None
    source: str = ""  # where a lexicon, label file or tagger is
    content: str | None = None  # a hash of that source, or a column's name
    coarse: bool = False


BUILT_IN = {
    name: TagSet(name, description, name, needs)
    for name, description, needs in [
        (NGRAM, "A run of two or more characters that the words share", ()),
        ("prefix", "A prefix from a list", ()),
        ("suffix", "A suffix from a list", ()),
        ("casing", "Title, upper or mixed case", ()),
        ("first_word", "First in its sentence", ()),
        ("last_word", "Last in its sentence, closing punctuation aside", ()),
        ("pos", "Penn Treebank part of speech, by NLTK's tagger", (NLTK_TAGGER,)),
        (COARSE_POS, "Made from whichever tag set is called pos", ()),
        ("wordnet", "WordNet's class for the lemma's commonest sense", (NLTK_TAGGER, NLTK_WORDNET)),
    ]
}
AFFIX_SETS = ("prefix", "suffix")
DEFAULT_COLUMNS = ("upos", "xpos")
LABEL = "label"  # the column of parallel files, which is a tag set by default too


def from_column(name: str, column: str) -> TagSet:
    return TagSet(name, f"The corpus's own {column} column", "column", content=column)


def coarsened(name: str, fine: TagSet) -> TagSet:
    return replace(fine, name=name, description=f"{fine.name}, merged into 9 classes", coarse=True)
