"""The Find page: the node of each layer's tree that best fits a list of words, as `lc-ray find` gives it."""

import re

from pydantic import BaseModel

from lc_ray.corpus.units import PHRASE
from lc_ray.errors import InputError
from lc_ray.explorer.messages import notes_for_page
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.slow_answers import SlowAnswers
from lc_ray.explorer.typed_text import TypedIn
from lc_ray.explorer.views import Json, Views

# The names of the two lists, as the notes and the errors will have them.
_FIRST = "List 1"
_SECOND = "List 2"
# The comma in 1,000 separates nothing.
_SEPARATOR = re.compile(r"[\n\t;]|(?<!\d),|,(?!\d)")
_MARKED_WORD = re.compile(r"\[[^\[\]]+\]")


class Hypothesis(BaseModel, frozen=True):
    """One list as it was typed, and perhaps a second to set against it."""

    words: TypedIn
    against: TypedIn = ""
    any_case: bool = False


class Finder:
    """Tests the hypotheses that readers type."""

    def __init__(self, settings: ServeSettings) -> None:
        self._settings = settings
        self._answers = SlowAnswers()

    def find(self, views: Views, asked: Hypothesis) -> Json:
        """Give each list's best node in each layer with its near misses, and how well two lists are separated."""
        # Examples get their concepts from a classifier, which may be trained while the explorer runs.
        key = (views.edition, views.classifiers(), asked)
        return self._answers.answer(key, lambda: self._search(views, asked))

    def _search(self, views: Views, asked: Hypothesis) -> Json:
        from lc_ray.hypotheses.finding import find

        typed = {name: text for name, text in ((_FIRST, asked.words), (_SECOND, asked.against)) if text.strip()}
        are_examples = {bool(_MARKED_WORD.search(text)) for text in typed.values()}
        if len(are_examples) > 1:
            raise InputError("One list has sentences with a [marked] word, and the other has words. Give one kind.")
        words = None
        examples = None
        if True in are_examples:
            examples = {name: text.splitlines() for name, text in typed.items()}
        else:
            words = {name: _entries(text, views.stored.unit == PHRASE) for name, text in typed.items()}
        found = find(
            views.stored.folder.url,
            words,
            examples,
            model=self._settings.model,
            progress=False,
            ignore_case=asked.any_case,
            device=self._settings.device,
            trust_remote_code=self._settings.trust_remote_code,
        )
        tables = {name: getattr(found, name).to_pylist() for name in ("lists", "fits", "near_misses", "separation")}
        about = {"shuffles": found.shuffles, "areExamples": examples is not None}
        return tables | about | {"notes": notes_for_page(found.notes)}


def _entries(text: str, has_phrases: bool) -> list[str]:
    """Split a typed list at its commas, semicolons and line ends. Spaces split it too, unless phrases were meant."""
    entries = [entry for entry in _SEPARATOR.split(text) if entry.strip()]
    if has_phrases and len(entries) > 1:
        return entries
    return [word for entry in entries for word in entry.split()]
