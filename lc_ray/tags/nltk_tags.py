"""Parts of speech and WordNet classes, from NLTK. Only `download` goes online."""

import threading
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

import nltk

from lc_ray.errors import InputError
from lc_ray.tags.tag_set import NLTK_TAGGER, NLTK_WORDNET, SETUP_COMMAND

_RESOURCES = {
    NLTK_TAGGER: (f"taggers/{NLTK_TAGGER}/",),
    NLTK_WORDNET: ("corpora/wordnet/", "corpora/wordnet.zip"),
}
_WORDNET_POS = {"NN": "n", "VB": "v", "JJ": "a", "RB": "r"}
# The tagger learned the Treebank's spelling of these, and takes a plain quotation mark for a noun.
_TREEBANK = {"“": "``", "”": "''", "‘": "`", "’": "'", "–": "--", "—": "--", "…": "...", "[": "(", "]": ")"}
# NLTK's reader seeks in files that all threads share.
_wordnet_lock = threading.Lock()


def missing(packages: Iterable[str] = tuple(_RESOURCES)) -> list[str]:
    """List those of NLTK's packages that aren't installed on this machine."""
    return [package for package in packages if not any(map(_found, _RESOURCES[package]))]


def download() -> list[str]:
    """Fetch the packages that are missing, into NLTK's usual folder, and return their names."""
    packages = missing()
    for package in packages:
        if not nltk.download(package, quiet=True):
            raise InputError(
                f"NLTK couldn't download {package}. Check the connection, or copy an nltk_data folder "
                "from another machine and set NLTK_DATA to it."
            )
    return packages


def part_of_speech(words: list[str]) -> list[str]:
    """Give each word of a sentence its Penn Treebank tag."""
    respelled = []
    inside_quotes = False
    for word in words:
        if word == '"':
            respelled.append("''" if inside_quotes else "``")
            inside_quotes = not inside_quotes
        else:
            respelled.append(_TREEBANK.get(word, word.replace("’", "'") if word.startswith("’") else word))
    return [tag for _, tag in _tagger().tag(respelled)]


@lru_cache(maxsize=200_000)
def lexicographer_class(word: str, pos: str) -> str | None:
    """Find the class, such as noun.food, of a word's commonest sense as the part of speech `pos`, if it has one."""
    if pos[:2] not in _WORDNET_POS:
        return None
    with _wordnet_lock:
        senses = _wordnet().synsets(word, _WORDNET_POS[pos[:2]])
        # A name takes only a sense that is spelled as a name, so that Bush is no plant.
        if pos.startswith("NNP"):
            spellings = {word, word.removesuffix("s")}
            senses = [sense for sense in senses if spellings & set(sense.lemma_names())]
        return senses[0].lexname() if senses else None


def lexicographer_classes(word: str) -> list[str]:
    """List the classes of all a word's senses, in WordNet's order, which has the nouns first."""
    with _wordnet_lock:
        return [sense.lexname() for sense in _wordnet().synsets(word)]


def sense_keys(synset: str) -> tuple[str, ...]:
    """List the keys by which sense-tagged corpora name the words of a synset, such as person.n.01.

    Raises:
        InputError: If WordNet isn't installed, or has no such synset.
    """
    if missing([NLTK_WORDNET]):
        raise InputError(
            f"Finding {synset} takes WordNet. Run `{SETUP_COMMAND}`, or give a sense key such as person%1:03:00::."
        )
    try:
        with _wordnet_lock:
            return tuple(sorted(lemma.key() for lemma in _wordnet().synset(synset).lemmas()))
    except (ValueError, LookupError, nltk.corpus.reader.wordnet.WordNetError):
        raise InputError(f"WordNet has no synset {synset!r:.60}. Give a name such as person.n.01.") from None


def _found(resource: str) -> bool:
    try:
        nltk.data.find(resource)
    except LookupError:
        return False
    return True


def _require(package: str) -> None:
    if missing([package]):
        raise InputError(f"NLTK's {package} is missing. Run `{SETUP_COMMAND}`, on every node of a cluster.")


@cache
def _tagger() -> Any:
    _require(NLTK_TAGGER)
    return nltk.tag.PerceptronTagger()


@cache
def _wordnet() -> Any:
    _require(NLTK_WORDNET)
    return nltk.corpus.wordnet
