"""Reading a label or an annotator's name that may have been renamed since somebody typed it."""

from dataclasses import replace

from lc_ray.labels.answers import Answer
from lc_ray.labels.history import History


class Names:
    """The names in a run's answers. One that was renamed after `as_of`, and is out of use, means its new name."""

    def __init__(self, history: History, as_of: int = 0) -> None:
        self._renames = history.renames_after(as_of)
        answers = [answer for answer in history.standing() if not answer.model] if self._renames else []
        self._labels_in_use = {label for answer in answers for label in answer.labels}
        self._people = {answer.annotator.casefold() for answer in answers}

    def annotator(self, name: str) -> str:
        """Spell an annotator's name as it is now."""
        renamed = name
        for rename in self._renames:
            renamed = rename.annotator(renamed)
        is_taken_again = name.casefold() in self._people and renamed.casefold() != name.casefold()
        return name if is_taken_again else renamed

    def label(self, label: str) -> str:
        """Spell a label as it is now."""
        if label not in self._labels_in_use:
            for rename in self._renames:
                label = rename.label(label)
        return label

    def answer(self, answer: Answer) -> Answer:
        """Spell a person's answer with the names as they are now."""
        if answer.model or not self._renames:
            return answer
        labels = tuple(dict.fromkeys(map(self.label, answer.labels)))
        return replace(answer, annotator=self.annotator(answer.annotator), labels=labels)
