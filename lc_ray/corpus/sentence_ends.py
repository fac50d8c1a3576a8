"""Finding where sentences end, in any script.

A dot is judged by the words on its two sides, much as NLTK's Punkt judges it when it has only a list of abbreviations.
The marks of other scripts end a sentence in any language, so a text may mix them.
"""

import re
from collections.abc import Iterator
from functools import cache

import regex

# This matches a mark with the quotes and brackets that it closes. French puts a space before the quote.
_LATIN_END = re.compile(
    r"""([.?!]) ([\"')\]}’‘”“»«›]*) (?: \s+ [\"')\]}’”“»›]+ (?=\s|$) )?+ (?= \s+ (\S) )""",
    re.VERBOSE,
)
# Unicode lists the Burmese comma among the terminals, and leaves out Tibetan's shad.
_TERMINAL = r"[[\p{Sentence_Terminal}\u0f0d\u0f0e]--[.?!\u104a]]"
_OTHER_END = regex.compile(
    rf"""
    (?:
        {_TERMINAL} (?<! [\u2024\ufe52\uff0e] (?= [\d\p{{Latin}}] ) )   # but no wide dot in a number or a name
      | [;\u037e] (?<= \p{{Greek}} {{2}} [\p{{Pe}}\p{{Pf}}]? . ) (?! \S )   # Greek's question mark
      | : (?<= \p{{Armenian}} . ) (?! \S )                              # Armenian's full stop, as it is often typed
      | \| (?<= [\p{{Devanagari}}\p{{Bengali}}\p{{Gurmukhi}}] \ ? . )   # the same for the danda
      | \u1361\u1361                                                    # and for Ethiopic's full stop
      | [?!] (?= [\p{{Han}}\p{{Hiragana}}\p{{Katakana}}] ) (?<= [\p{{Han}}\p{{Hiragana}}\p{{Katakana}}] [?!]+ )
    )
    (?: \ ? {_TERMINAL} | [.?!|\ufe0f] )*+
    (?: \ ? \d+ \ ? \u0965 )?+                                          # a verse's number
    (?: [\p{{Pe}}\p{{Pf}}"']++ (?! と | って ) | (?! [\p{{Pe}}\p{{Pf}}"'] ) )   # Japanese goes on after a quotation
    """,
    regex.VERBOSE | regex.VERSION1,
)
# A text that has none of these needs no search for the marks of other scripts, which is slower.
_MAYBE_OTHER_SCRIPT = re.compile("[\u0370-\u1fff\u2024\u203c-\u2049\u2cf9-\ufdff\ufe10-\U0001efff]")
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")
_LINE_BREAK = re.compile(r"\n")
# A text with a line of this many characters was not wrapped to fit a page, so each of its lines is a paragraph.
_UNWRAPPED_LINE = 200
# These are abbreviations only before a number.
_BEFORE_NUMBERS = frozenset(["No", "Nos", "Art", "pp", "Fig", "Vol"])
# No abbreviation is longer.
_LOOK_BACK = 40
# This matches what is left of a word without the quotes and brackets before it.
_BARE_WORD = re.compile(r"""(?:[^"'`()\[\]{}:;*@?!‘’“”«»]|(?<=\w)['’](?=[st]$))*$""")
_NUMBER = re.compile(r"-?[.,]?\d[\d,.-]*")
_INITIALS = re.compile(r"(?:[^\W\d]{1,2}\.)+[^\W\d]")
# In these scripts one character may be a whole sentence.
_SYLLABLE = regex.compile(r"[\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}]")
_THAI = re.compile("[\u0e01-\u0e4e]")


def sentence_ends(text: str, language: str) -> Iterator[int]:
    """Yield the offsets at which a text's sentences end, in no order. Its own end may be left out."""
    known = _abbreviations_of_any_script(language)
    for found in _LATIN_END.finditer(text):
        mark, closing, following = found.groups()
        # A quotation or an aside may end inside a sentence, as in `"Why?" she asked.`
        if closing and following.islower():
            continue
        if mark != "." or _is_full_stop(text, found.start(), closing[:1] or following, known):
            yield found.end()
    if not text.isascii() and _MAYBE_OTHER_SCRIPT.search(text):
        yield from (found.end() for found in _OTHER_END.finditer(text))
    if "\n" in text:
        is_wrapped = max(map(len, text.split("\n"))) < _UNWRAPPED_LINE
        yield from (found.end() for found in (_BLANK_LINE if is_wrapped else _LINE_BREAK).finditer(text))


def _is_full_stop(text: str, dot: int, following: str, known: frozenset[str]) -> bool:
    """Tell whether the dot at an offset ends a sentence. `following` is the next character that isn't a space."""
    before = text[max(0, dot - _LOOK_BACK) : dot]
    _, _, word = before.rpartition(" ")
    # Most dots follow a plain word, and need no more than this.
    if len(word) > 1 and word.isascii() and word.isalpha():
        is_before_its_number = following.isdigit() and word in _BEFORE_NUMBERS
        return following != "." and word.lower() not in known and not is_before_its_number
    # These dots are an ellipsis.
    if following == "." or before.endswith((".", ". . ")):
        return False
    if not before or before[-1].isspace():
        return True
    word = before.rsplit(None, 1)[-1].lower()
    if not word.isalpha():
        word = _BARE_WORD.findall(word)[0]
    # Thai has dots only in its abbreviations.
    if word in known or word.rpartition("-")[2] in known or _THAI.match(before[-1]):
        return False
    if word.isalpha():
        return len(word) > 1 or not following.isalpha() or bool(_SYLLABLE.match(word))
    if _NUMBER.fullmatch(word):
        return not following.islower()
    return not (_INITIALS.fullmatch(word) and following.isalnum())


@cache
def abbreviations(language: str) -> frozenset[str]:
    """List a language's abbreviations, in lower case and without their last dots. Most are Moses's."""
    from sacremoses.corpus import NonbreakingPrefixes

    listed = {word.lower() for word in NonbreakingPrefixes().words(language) if "#" not in word}
    return frozenset(listed | {"u.s", "u.k", "u.n", "a.m", "p.m", "inc", "z.b", "d.h"})


@cache
def _abbreviations_of_any_script(language: str) -> frozenset[str]:
    """Add those of the languages that have a script to themselves, which can't be mistaken for another's words."""
    own_scripts = ("bn", "el", "gu", "hi", "kn", "ml", "or", "pa", "ta", "te")
    others = {word for code in own_scripts for word in abbreviations(code) if not word.isascii()}
    return abbreviations(language) | others
