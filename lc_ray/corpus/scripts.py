"""Splitting words in any script: Moses's rules, with Unicode's characters and ICU's dictionaries.

sacremoses has lists of letters that lack whole scripts and most marks, and it cuts a word at whatever they lack. Here
the characters' properties decide. The script of each stretch of text chooses its treatment, so no language is needed.
"""

import re

import regex
from icu4py.breakers import WordBreaker

from lc_ray.corpus.moses import CONTROL, Moses, Rule

# A mark or a joiner belongs to the character before it.
_MARK = r"\p{M}\u200c\u200d"
_LETTER = rf"\p{{Alphabetic}}{_MARK}"
_IN_WORD = rf"{_LETTER}\p{{Nd}}"
# These stand for ' where they are inside a word. Elsewhere they are quotes or accents.
_TYPOGRAPHIC = "’‘´＇"
# These are part of a word that goes on after them: the soft hyphen and other invisible signs, Hebrew's mark of an
# acronym, Armenian's marks of tone, and the separators in Arabic numbers.
_INSIDE = r"\p{Word_Break=Format}\u05f4\u055b\u055c\u055e\u066b\u066c"
# This matches what a reader takes for one symbol. It begins with a plain class, which `regex` finds fastest.
_SYMBOL = regex.compile(
    rf"""(
        [^\p{{Alphabetic}}\p{{Nd}}\ .'`,\-]
        (?<! [{_IN_WORD}\u05f3] [{_MARK}\u05f3] )                  # a word's mark, or Hebrew's geresh
        (?! (?<= [{_IN_WORD}] [{_INSIDE}] ) [{_IN_WORD}] )
        (?! (?<= [{_IN_WORD}] [{_TYPOGRAPHIC}] ) \p{{L}} )
        (?! (?<= [lL]· ) [lL] )                                    # as in Catalan
        (?: (?<= \p{{Regional_Indicator}} ) \p{{Regional_Indicator}} )?   # a flag
        (?: \u200d \p{{Extended_Pictographic}} | [\p{{Word_Break=Extend}}\u200d] )*   # skin tones, and joined emoji
    )""",
    regex.VERBOSE,
)
# A keycap begins with a digit, and is still no part of a word.
_KEYCAP = re.compile("[0-9]\ufe0f?\u20e3")
_IS_LETTER = regex.compile(f"[{_LETTER}]")
# These are the letters for which ICU has dictionaries. The last few, which lengthen or voice kana, are of no script.
_UNSPACED = (
    r"[\p{Alphabetic}&&[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]\u30fc\uff70\uff9e\uff9f"
)
_UNSPACED_RUN = regex.compile(f"[{_UNSPACED}][{_UNSPACED}{_MARK}]*", regex.VERSION1)
_MAYBE_UNSPACED = re.compile("[\u0e00-\u17ff\u2e80-\uffdf\U00020000-\U0003ffff]")


class AnyScript(Moses):
    """Splits a sentence as Moses does, but keeps whole what a reader takes for one word or one symbol.

    The words are always pieces of the text, in its own spelling.
    """

    _APOSTROPHES = "'" + _TYPOGRAPHIC

    def _without_controls(self, text: str) -> str:
        # Moses joins what is on the two sides, which gives a word that the text doesn't have.
        return CONTROL.sub(" ", text)

    def _with_symbols_apart(self, text: str) -> str:
        if _MAYBE_UNSPACED.search(text):
            text = _UNSPACED_RUN.sub(_by_dictionary, text)
        if "\u20e3" in text:
            text = _KEYCAP.sub(r" \g<0> ", text)
        return " ".join(_SYMBOL.split(text))

    def _spaced(self, rules: list[Rule], stretch: str) -> str:
        """Apply the rules to characters that they know, and then put the stretch's own characters back."""
        spaced = super()._spaced(rules, "".join(map(_stand_in, stretch)))
        own = iter(stretch.replace(" ", ""))
        return "".join(character if character == " " else next(own) for character in spaced)


def _by_dictionary(run: regex.Match[str]) -> str:
    """Put spaces around the words of a run of letters. ICU chooses a dictionary by the script, whatever the locale."""
    return f" {' '.join(WordBreaker(run[0], 'und'))} "


def _stand_in(character: str) -> str:
    """Choose a character that Moses's rules treat as they should treat this one."""
    if character.isascii():
        return character
    if character in _TYPOGRAPHIC:
        return "'"
    if character.isdecimal():
        return "0"
    return "a" if _IS_LETTER.match(character) else character
