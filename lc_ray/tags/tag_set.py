"""The record that describes a tag set, and the names that several parts of the package share."""

from dataclasses import dataclass

NGRAM = "ngram"
COARSE_POS = "pos_coarse"
NLTK_TAGGER = "averaged_perceptron_tagger_eng"
NLTK_WORDNET = "wordnet"
SETUP_COMMAND = "lc-ray setup"  # It downloads those two.
_NO_TAG = {"", "O", "_", "N/A"}


@dataclass(frozen=True)
class TagSet:
    """A family of tags, and where they come from.

    Attributes:
        name: What the user calls the tag set.
        description: What its tags say, as a report shows it.
        rule: The name of one of the `rules`, or `labels` for a file of labels, `tagger` for a trained tagger,
            `prediction` for a classifier's predictions, or `sae` for a sparse autoencoder's features.
        needs: The NLTK packages that it takes.
        affixes: The prefixes or suffixes to look for.
        source: Where its lexicon, label file or tagger is.
        content: A hash of that source, or the name of its column.
        coarse: Whether its tags are merged into nine coarse parts of speech.
        of_sentences: Whether all the occurrences of a sentence have the same tags, as with a sentence's label.
    """

    name: str
    description: str
    rule: str
    needs: tuple[str, ...] = ()
    affixes: tuple[str, ...] | None = None
    source: str = ""
    content: str | None = None
    coarse: bool = False
    of_sentences: bool = False


def tags_in(label: str | None) -> list[str]:
    """Split a word's label into its tags: `a|||b` is two tags, and `O`, `N/A` and the like are none."""
    distinct = dict.fromkeys((label or "").split("|||"))
    return [tag for tag in distinct if tag not in _NO_TAG and not tag.endswith("_UNK")]
