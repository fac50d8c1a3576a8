"""The words that sacremoses gives, several times as fast.

The rules and the abbreviations are that library's own. Here a rule is tried only on a text that has its mark, and the
classes of letters are made into sets once, where the library does so for every full stop.
"""

import re

from sacremoses import MosesTokenizer

Rule = tuple[re.Pattern[str], str]
_MAY_BE_SYMBOL = re.compile(r"[^A-Za-z0-9 .'`,-]")
# `re` looks a character up in a table, unless its class has characters beyond 16 bits. Those it tries one by one.
_BEYOND_16_BITS = re.compile("[\U00010000-\U0010ffff]")
_UNUSUAL = re.compile("[\x00-\x1f\U00010000-\U0010ffff]")


class Moses:
    """Splits a sentence as `MosesTokenizer(language).tokenize(text, escape=False)` does."""

    def __init__(self, language: str) -> None:
        self._library = library = MosesTokenizer(language)
        self._letters = frozenset(library.IsAlpha)
        self._small_letters = frozenset(library.IsLower)
        self._before_numbers = frozenset(library.NUMERIC_ONLY_PREFIXES)
        self._abbreviations = frozenset(library.NONBREAKING_PREFIXES) - self._before_numbers
        self._symbols = _for_usual_text([library.PAD_NOT_ISALNUM])
        self._commas = _for_usual_text([library.COMMA_SEPARATE_1, library.COMMA_SEPARATE_2, library.COMMA_SEPARATE_3])
        romance = library.FR_IT_SPECIFIC_APOSTROPHE
        by_language = {"en": library.ENGLISH_SPECIFIC_APOSTROPHE, "fr": romance, "it": romance}
        self._apostrophes = _for_usual_text(by_language.get(language, [library.NON_SPECIFIC_APOSTROPHE]))

    def __call__(self, text: str) -> list[str]:
        text = " ".join(text.split())
        # These are rare, and left to the library. It hides a run of dots behind that name while it works.
        if ".." in text or "DOTMULTI" in text or _UNUSUAL.search(text):
            return self._library.tokenize(text, escape=False)
        if _MAY_BE_SYMBOL.search(text):
            text = _applied(self._symbols, text)
        if "," in text:
            text = _applied(self._commas, text)
        if "'" in text:
            text = _applied(self._apostrophes, text)
        words = self._with_full_stops_apart(text.split())
        if words and words[-1].endswith(".'"):
            words[-1:] = _applied([self._library.TRAILING_DOT_APOSTROPHE], words[-1]).split()
        return words

    def _with_full_stops_apart(self, words: list[str]) -> list[str]:
        """Make a word of each final dot that is no part of an abbreviation."""
        with_dots = [place for place, word in enumerate(words) if word[-1] == "." and len(word) > 1]
        next_letters = [words[place + 1][0] if place + 1 < len(words) else "" for place in with_dots]
        # Going backwards, an insertion moves none of the words that are still to come.
        for place, next_letter in zip(reversed(with_dots), reversed(next_letters), strict=True):
            stem = words[place][:-1]
            if not self._keeps_its_dot(stem, next_letter):
                words[place : place + 1] = stem, "."
        return words

    def _keeps_its_dot(self, stem: str, next_letter: str) -> bool:
        if stem in self._abbreviations or next_letter in self._small_letters:
            return True
        has_initials = "." in stem and not self._letters.isdisjoint(stem)
        return has_initials or (stem in self._before_numbers and "0" <= next_letter <= "9")


def _for_usual_text(rules: list[Rule]) -> list[Rule]:
    """Take the characters beyond 16 bits out of the rules' classes."""
    return [(re.compile(_BEYOND_16_BITS.sub("", pattern.pattern)), replacement) for pattern, replacement in rules]


def _applied(rules: list[Rule], text: str) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return text
