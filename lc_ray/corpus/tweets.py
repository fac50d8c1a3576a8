"""Cleaning tweets, after appendix C of Schuster and Hegelich."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

FEWEST_WORDS = 3
STEPS = {
    "replies": "replies dropped",
    "retweets": "had a retweet's mark removed",
    "urls": "had URLs removed",
    "sequences": "had runs of hashtags and mentions removed",
    "characters": "had a repeated character cut to three",
    "words": "had a repeated word cut to three",
    "short": f"dropped for having under {FEWEST_WORDS} words",
    "foreign": "dropped as not English",
    "duplicates": "duplicates dropped",
}
_EDITS = {
    "retweets": (re.compile(r"^(RT @\w+ ?:? ?)+"), ""),
    "urls": (re.compile(r"(?i)\b(https?://|www\.|pic\.twitter\.com/)\S*"), " "),
    "sequences": (re.compile(r"(?<!\S)[#@]\w+( [#@]\w+)+"), " "),
    "characters": (re.compile(r"(\D)\1{3,}"), r"\1\1\1"),  # not digits, or 10000 would change
    "words": (re.compile(r"(?i)(?<!\S)((\S+)(?: \2){2})(?: \2)+(?!\S)"), r"\1"),
}
# A tweet is short, so the guess at its language is often wrong. It stays unless English is this unlikely.
_SURELY_FOREIGN = 0.01


def clean(text: str, counts: Counter[str]) -> str | None:
    """The cleaned tweet, or None if it is dropped. Duplicates are the caller's to find."""
    if text.startswith("@"):
        counts["replies"] += 1
        return None
    for step, (pattern, replacement) in _EDITS.items():
        text, edits = pattern.subn(replacement, text)
        text, counts[step] = " ".join(text.split()), counts[step] + bool(edits)
    if not long_enough(text.split()):
        counts["short"] += 1
        return None
    likelihoods = dict(_identifier().rank(re.sub(r"[#@]\w+", "", text).lower()))
    if likelihoods["en"] < _SURELY_FOREIGN * max(likelihoods.values()):
        counts["foreign"] += 1
        return None
    return text


def is_word(word: str) -> bool:
    return any(map(str.isalnum, word))


def long_enough(words: Sequence[str]) -> bool:
    return sum(map(is_word, words)) >= FEWEST_WORDS


def sentence_around(words: Sequence[str], start: int, stop: int) -> tuple[int, int]:
    """The words of the sentence that holds words start..stop-1, with its closing marks."""
    closes = [bool(re.fullmatch(r"[.!?…]+", word)) for word in words]
    ends = [i + 1 for i, mark in enumerate(closes) if mark and not any(closes[i + 1 : i + 2])]
    return max((end for end in ends if end <= start), default=0), min(
        (end for end in ends if end >= stop), default=len(words)
    )


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
