"""Looking words up in a lexicon, whose entries may be phrases and may end in the wildcard `*`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from lc_ray.corpus.letter_case import folded, has_dotless_i
from lc_ray.corpus.text import composed
from lc_ray.corpus.words import ENGLISH
from lc_ray.errors import InputError
from lc_ray.tags.lexicon_files import Entry, read_dictionary, read_table

# An entry is held as its words, in lower case.
Phrase = tuple[str, ...]
_UNDERSCORE_BETWEEN_WORDS = re.compile(r"(?<=\w)_(?=\w)")


class Lexicon:
    """Words and phrases with their categories. Case is ignored.

    As in LIWC, a word takes its most specific entry: the exact one, or else the one with the longest stem.

    Attributes:
        entries: The categories of each word or phrase.
        skipped: How many conditional entries the file had, which are not used.
    """

    def __init__(self, entries: Iterable[Entry], skipped: int = 0, language: str = ENGLISH) -> None:
        self.skipped = skipped
        self._language = language
        self._as_given = list(entries)
        self._by_capitals = {has_dotless_i([language]): self}
        self.entries: dict[Phrase, set[str]] = defaultdict(set)
        for text, categories in self._as_given:
            phrase = tuple(_UNDERSCORE_BETWEEN_WORDS.sub(" ", _folded(text, language)).split())
            if phrase and categories:
                self.entries[phrase].update(" ".join(name.split()) for name in categories)
        self._phrases_by_first_word: dict[str, list[Phrase]] = defaultdict(list)
        for phrase in self.entries:
            if len(phrase) > 1:
                self._phrases_by_first_word[phrase[0]].append(phrase)
        self._longest_word = max((len(word) for phrase in self.entries for word in phrase), default=0)
        self._longest_phrase = max(map(len, self.entries), default=1)

    @property
    def categories(self) -> list[str]:
        """The names of all the categories, sorted."""
        return sorted(set().union(*self.entries.values()))

    def for_language(self, language: str) -> "Lexicon":
        """Return the lexicon that ignores case as a language has it."""
        is_dotless = has_dotless_i([language])
        if is_dotless not in self._by_capitals:
            self._by_capitals[is_dotless] = Lexicon(self._as_given, self.skipped, language)
        return self._by_capitals[is_dotless]

    def tags(self, words: Sequence[str], position: int) -> list[str]:
        """List the categories of the word at `position` in a sentence, and of each phrase that the word is part of."""
        found = set(self._categories_of(words[position]))
        if self._phrases_by_first_word:
            for phrase in self._phrases_around(words, position):
                found |= self.entries[phrase]
        return sorted(found)

    def _categories_of(self, word: str) -> Iterable[str]:
        for pattern in self._patterns(word):
            categories = self.entries.get((pattern,))
            if categories:
                return categories
        return ()

    def _phrases_around(self, words: Sequence[str], position: int) -> Iterator[Phrase]:
        """Yield the phrases that match a run of a sentence's words which includes `position`."""
        earliest_start = max(0, position - self._longest_phrase + 1)
        for start in range(earliest_start, position + 1):
            for pattern in self._patterns(words[start]):
                for phrase in self._phrases_by_first_word.get(pattern, ()):
                    stop = start + len(phrase)
                    if position < stop <= len(words) and self._matches(phrase, words[start:stop]):
                        yield phrase

    def _matches(self, phrase: Phrase, words: Sequence[str]) -> bool:
        return all(pattern in self._patterns(word) for pattern, word in zip(phrase, words, strict=True))

    def _patterns(self, word: str) -> list[str]:
        """List the entries that would match a word, from the word itself down to its first letter and `*`."""
        word = _folded(word, self._language)
        stem_lengths = range(min(len(word), self._longest_word), 0, -1)
        return [word, *(word[:length] + "*" for length in stem_lengths)]


def _folded(text: str, language: str) -> str:
    return composed(folded(composed(text), language)).replace("’", "'")


def read_lexicon(url: str, kind: str) -> Lexicon:
    """Read a lexicon from a file whose `kind` is "dic", for LIWC's format, or "table".

    Raises:
        InputError: If the file is malformed or ambiguous, or has no entries.
    """
    if kind == "dic":
        dictionary = read_dictionary(url)
        lexicon = Lexicon(dictionary.entries, dictionary.skipped)
    else:
        lexicon = Lexicon(read_table(url))
    if not lexicon.entries:
        raise InputError(f"{url} holds no word with a category. Check that it is the right file.")
    return lexicon
