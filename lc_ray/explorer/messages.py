"""Rewording the library's errors and notes for a page, where there is no flag to give."""

import re
from collections.abc import Iterable

from lc_ray.explorer.settings import ServeSettings

# What the pages call the things that the commands take as flags.
_ON_A_PAGE = {
    "--by": "column",
    "--concept": "the concept",
    "--examples": "a sentence with its word in [brackets]",
    "--ignore-case": "“Any letter case”",
    "--label": "the label",
    "--like": "the example",
    "--phrases": "phrases",
    "--suggestions": "“Model-labelled too”",
}
_OF_SERVE = {f"--{name.replace('_', '-')}" for name in ServeSettings.model_fields}
# A whole command between backticks and a user's text between quotes are matched first, so that they are passed over.
_FLAG = re.compile(r"`[^`]*`|(?<!\w)'[^']*'|\"[^\"]*\"|(?<![\w-])(--[a-z][a-z-]*)")
_BETWEEN_SENTENCES = re.compile(r"(?<=\.)\s+(?=[A-Z`-])")
_ABOUT_ANOTHER_RUN = re.compile(r"[Mm]ake (a|the) run")


def for_page(message: str) -> str:
    """Reword a message so that it advises only the flags of `lc-ray serve`, and those of commands that it spells out.

    A flag becomes the name of the control that stands for it. Advice that a page can't follow is left out. The first
    sentence gives the cause, and so always stays.
    """
    cause, *advice = _BETWEEN_SENTENCES.split(message)
    return " ".join(map(_in_plain_words, [cause, *filter(_can_be_followed, advice)]))


def notes_for_page(notes: Iterable[str]) -> list[str]:
    """Do `for_page` to each of some notes."""
    return list(map(for_page, notes))


def _can_be_followed(sentence: str) -> bool:
    flags = set(_FLAG.findall(sentence)) - {""}
    return bool(_ABOUT_ANOTHER_RUN.search(sentence)) or flags <= _OF_SERVE | _ON_A_PAGE.keys()


def _in_plain_words(sentence: str) -> str:
    def reworded(match: re.Match[str]) -> str:
        flag = match[1]
        if flag is None or (flag in _OF_SERVE and not _ABOUT_ANOTHER_RUN.search(sentence)):
            return match[0]
        words = _ON_A_PAGE.get(flag, flag.removeprefix("--").replace("-", " "))
        return words[0].upper() + words[1:] if match.start() == 0 else words

    return _FLAG.sub(reworded, sentence)
