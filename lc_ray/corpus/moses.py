"""The words that sacremoses gives, many times as fast.

The rules and the abbreviations are that library's own. It tries each rule on the whole text. Here the rules for commas
and apostrophes see only the characters beside those marks, and their answers are remembered.
"""

import re
from collections.abc import Callable
from functools import lru_cache, partial

from sacremoses import MosesTokenizer

Rule = tuple[re.Pattern[str], str]
CONTROL = re.compile("[\x00-\x1f]")
_ASCII_SYMBOL = re.compile(r"([^A-Za-z0-9 .'`,-])")
# `re` looks a character up in a table, unless its class has characters beyond 16 bits. Those it tries one by one.
_BEYOND_16_BITS = re.compile("[\U00010000-\U0010ffff]")
_DOTS = re.compile(r"(\.\.+)")
_MAYBE_IN_NUMBER = re.compile(r",[^\x00-/:-\x7f]")
# This matches a single dot at a word's end. Its group is the next word's first character.
_FINAL_DOT = re.compile(r"\.(?<!\.\.)(?= +(\S)| *$)")
_REMEMBERED = 2**14


class Moses:
    """Splits a sentence as `MosesTokenizer(language).tokenize(text, escape=False)` does."""

    _APOSTROPHES = "'"

    def __init__(self, language: str) -> None:
        library = MosesTokenizer(language)
        self._letters = frozenset(library.IsAlpha)
        self._small_letters = frozenset(library.IsLower)
        self._before_numbers = frozenset(library.NUMERIC_ONLY_PREFIXES)
        self._abbreviations = frozenset(library.NONBREAKING_PREFIXES) - self._before_numbers
        self._symbol, _ = library.PAD_NOT_ISALNUM
        self._symbol_in_16_bits = re.compile(_BEYOND_16_BITS.sub("", self._symbol.pattern))
        commas = [library.COMMA_SEPARATE_1, library.COMMA_SEPARATE_2, library.COMMA_SEPARATE_3]
        romance = library.FR_IT_SPECIFIC_APOSTROPHE
        by_language = {"en": library.ENGLISH_SPECIFIC_APOSTROPHE, "fr": romance, "it": romance}
        apostrophes = by_language.get(language, [library.NON_SPECIFIC_APOSTROPHE])
        self._with_commas_apart = _near_marks(",", partial(self._spaced, commas))
        self._with_apostrophes_apart = _near_marks(self._APOSTROPHES, partial(self._spaced, apostrophes))

    def __call__(self, text: str) -> list[str]:
        return self.with_words_apart(text).split()

    def with_words_apart(self, text: str) -> str:
        """Write a sentence with one space or more between each word and the next."""
        if "  " in text or not text.isprintable():
            text = self._without_controls(" ".join(text.split()))
        text = text.strip()
        is_ascii = text.isascii()
        text = " ".join(_ASCII_SYMBOL.split(text)) if is_ascii else self._with_symbols_apart(text)
        if ".." in text:
            text = " ".join(_DOTS.split(text))
        text = self._with_commas_apart(text) if _MAYBE_IN_NUMBER.search(text) else text.replace(",", " , ")
        if "'" in text or not is_ascii:
            text = self._with_apostrophes_apart(text)
        text = _FINAL_DOT.sub(self._spaced_dot, text).rstrip()
        return text[:-2] + " . '" if text.endswith(".'") else text

    def _without_controls(self, text: str) -> str:
        return CONTROL.sub("", text)

    def _with_symbols_apart(self, text: str) -> str:
        """Put spaces around all but letters, digits, dots, commas, apostrophes and hyphens."""
        symbol = self._symbol if _BEYOND_16_BITS.search(text) else self._symbol_in_16_bits
        return " ".join(symbol.split(text))

    def _spaced(self, rules: list[Rule], stretch: str) -> str:
        """Apply some of the library's rules, which only add spaces, to a few characters."""
        for pattern, replacement in rules:
            stretch = pattern.sub(replacement, stretch)
        return stretch

    def _spaced_dot(self, dot: re.Match[str]) -> str:
        """Write a word's final dot, with a space before it unless it is part of an abbreviation."""
        stem = dot.string[dot.string.rfind(" ", 0, dot.start()) + 1 : dot.start()]
        next_letter = dot[1] or ""
        if stem in self._abbreviations or next_letter in self._small_letters:
            return "."
        has_initials = "." in stem and not self._letters.isdisjoint(stem)
        return "." if has_initials or (stem in self._before_numbers and "0" <= next_letter <= "9") else " ."


def _near_marks(marks: str, spaced: Callable[[str], str]) -> Callable[[str], str]:
    """Make a function that applies `spaced` to each of some marks in a text, with a character on either side.

    A rule looks no further, so only marks that share such a character must be taken together.
    """
    group_of_marks = re.compile(f"[{marks}](?:[^{marks}]?[{marks}])*[^{marks}]?")
    remembered = lru_cache(_REMEMBERED)(spaced)

    def replacement(found: re.Match[str]) -> str:
        start = found.start()
        return remembered(found.string[start - 1] + found[0])[1:] if start else remembered(found[0])

    return partial(group_of_marks.sub, replacement)
