"""Cleaning tweets, after appendix C of Schuster and Hegelich."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any

FEWEST_WORDS = 3
# Each step of the cleaning is counted under its name here, and reported with its description.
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
    # Digits are left alone, or 10000 would change.
    "characters": (re.compile(r"(\D)\1{3,}"), r"\1\1\1"),
    "words": (re.compile(r"(?i)(?<!\S)((\S+)(?: \2){2})(?: \2)+(?!\S)"), r"\1"),
}
# A tweet is short, so the guess at its language is often wrong. It stays unless English is this unlikely.
_SURELY_FOREIGN = 0.01


def clean(text: str, counts: Counter[str]) -> str | None:
    """Clean a tweet, or return None to drop it, and add the steps that applied to `counts`.

    The caller must find the duplicates.
    """
    if text.startswith("@"):
        counts["replies"] += 1
        return None
    for step, (pattern, replacement) in _EDITS.items():
        text, edits = pattern.subn(replacement, text)
        text = " ".join(text.split())
        counts[step] += bool(edits)
    if not long_enough(text.split()):
        counts["short"] += 1
        return None
    without_marks = re.sub(r"[#@]\w+", "", text)
    likelihoods = dict(_identifier().rank(without_marks.lower()))
    if likelihoods["en"] < _SURELY_FOREIGN * max(likelihoods.values()):
        counts["foreign"] += 1
        return None
    return text


def is_word(word: str) -> bool:
    """Tell whether a word has a letter or a digit, and so is more than punctuation."""
    return any(map(str.isalnum, word))


def long_enough(words: Sequence[str]) -> bool:
    """Tell whether a text has `FEWEST_WORDS` words or more, not counting punctuation."""
    return sum(map(is_word, words)) >= FEWEST_WORDS


def sentence_around(words: Sequence[str], start: int, stop: int) -> tuple[int, int]:
    """Find the sentence that holds `words[start:stop]`, and return its start and stop, with its closing marks."""
    is_mark = [bool(re.fullmatch(r"[.!?…]+", word)) for word in words]
    # A sentence ends after the last of a run of closing marks.
    ends = []
    for position, (this, following) in enumerate(pairwise([*is_mark, False])):
        if this and not following:
            ends.append(position + 1)
    sentence_start = max((end for end in ends if end <= start), default=0)
    sentence_stop = min((end for end in ends if end >= stop), default=len(words))
    return sentence_start, sentence_stop


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
