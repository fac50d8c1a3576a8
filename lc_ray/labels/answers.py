"""An answer to one of the paper's two questions, and the rules that it must meet."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace

from lc_ray.errors import InputError

QUESTIONS = ("q1", "q2")  # Is the concept meaningful? Do it and its sibling form a meaningful group?
ANSWERS = ("yes", "no", "unsure")
# What people write for each answer, in lower case and with a straight apostrophe.
ANSWER_WORDS = {
    **dict.fromkeys(("y", "yes"), "yes"),
    **dict.fromkeys(("n", "no", "not meaningful"), "no"),
    **dict.fromkeys(("c", "?", "unsure", "not sure", "don't know", "dont know", "n/a"), "unsure"),
    **{f"can{mark}t judge": "unsure" for mark in ("'", "", "no", " no")},
}
CONSOLIDATED = "consolidated"
LONGEST_NAME = 100
LONGEST_LABEL = 200
MOST_LABELS = 20

Item = tuple[int, str, str, int]  # layer, clustering, question, and the concept or the lower of two siblings
Key = tuple[Item, str, bool]  # the item, the annotator in lower case, and whether a model answered


@dataclass(frozen=True)
class Answer:
    """What one annotator or language model says about a concept (q1), or about a concept and its sibling (q2)."""

    layer: int
    clustering: str
    concept: int
    annotator: str
    question: str
    answer: str | None  # None takes back an earlier one
    labels: tuple[str, ...] = ()
    sibling: int | None = None  # for q2
    model: str | None = None  # set where a language model answered
    prompt: str | None = None
    score: float | None = None  # how well the model could tell members from others by its label
    asked_with: str | None = None  # a hash of where the model is, and of the seed
    time: int = 0  # microseconds since 1970, but always later than every answer that its writer had seen
    given: int | None = None  # see `since`

    @property
    def since(self) -> int:
        """When the opinion was formed. That is before `time` if the answer was only respelled or restored then.

        A consolidated answer settles the annotators' answers up to this moment, and no later one.
        """
        return self.time if self.given is None else self.given

    @property
    def text(self) -> str:
        """The answer and its labels, for a message."""
        return " ".join([self.answer or "no answer", "; ".join(self.labels)]).strip()

    @property
    def concepts(self) -> tuple[int, ...]:
        """The concept that the answer is about, and for q2 its sibling too."""
        return (self.concept,) if self.sibling is None else (self.concept, self.sibling)

    @property
    def item(self) -> Item:
        """What was asked. Two siblings share one item for q2."""
        return self.layer, self.clustering, self.question, min(self.concepts)

    @property
    def key(self) -> Key:
        """What was asked, and of whom. Of several answers with one key the latest stands.

        A model's answer never shares a key with a person's.
        """
        return self.item, self.annotator.casefold(), self.model is not None

    @property
    def is_independent(self) -> bool:
        """Whether this is one person's own view, and neither a model's nor the consolidated one."""
        return self.model is None and self.annotator != CONSOLIDATED

    @property
    def withdrawn(self) -> "Answer":
        """The answer that takes this one back."""
        return replace(self, answer=None, labels=(), given=None)

    def says_the_same(self, other: "Answer | None") -> bool:
        """Tell whether `other` gives the same answer and the same labels, in any order."""
        return other is not None and (self.answer, set(self.labels)) == (other.answer, set(other.labels))


def are_alike(first: Answer | None, second: Answer | None) -> bool:
    """Tell whether two answers say the same. One that takes an answer back says the same as none."""
    if first and first.answer:
        return first.says_the_same(second)
    return not (second and second.answer)


def clean_annotator(text: str) -> str:
    """Tidy the spaces and Unicode of an annotator's name. Raise InputError if it is empty or too long."""
    name = _clean(text)
    if not 0 < len(name) <= LONGEST_NAME:
        raise InputError(f"An annotator needs a name of 1 to {LONGEST_NAME} characters; got {text!r:.60}.")
    return CONSOLIDATED if name.casefold() == CONSOLIDATED else name


def clean_label(text: str) -> str:
    """Tidy a label, which is a path such as SEM:origin:europe. Raise InputError if the text is not one label.

    Spaces around the colons don't count.
    """
    if re.search(r"[,\n]\s*\w+\s*:\s*\w", text.partition(":")[2]):
        raise InputError(f"{text!r:.80} looks like several labels. Put semicolons between labels.")
    levels = [_clean(level) for level in text.strip().rstrip(":").split(":")]
    if not all(levels) or ";" in text or len(text) > LONGEST_LABEL:
        raise InputError(
            f"{text!r:.80} is not a label. Give levels joined by colons, such as SEM:origin:europe, with none empty, "
            f"no semicolon, and at most {LONGEST_LABEL} characters."
        )
    return ":".join(levels)


def clean_labels(texts: Iterable[str], answer: str | None) -> tuple[str, ...]:
    """Tidy an answer's labels and drop repeats. Raise InputError if there are too many, or the answer isn't yes."""
    labels = tuple(dict.fromkeys(clean_label(text) for text in texts if text.strip()))
    if labels and answer != "yes":
        raise InputError(f"The answer is {answer}, and only a yes takes labels. Change one or the other.")
    if len(labels) > MOST_LABELS:
        raise InputError(f"An answer takes at most {MOST_LABELS} labels; got {len(labels)}.")
    return labels


def answer_meant(text: str) -> str | None:
    """Tell which of the `ANSWERS` some typed text stands for, if any."""
    words = text.lower().replace("’", "'").replace("_", " ").split()
    return ANSWER_WORDS.get(" ".join(words).rstrip(".!"))


def refuse_answers_as_labels(labels: Iterable[str]) -> None:
    """Raise InputError for a new label such as `n`, which was meant as an answer. Stored labels are not checked."""
    for label in labels:
        # A lone capital is a tag in many tag sets, as N is for nouns.
        if answer_meant(label) and not (len(label) == 1 and label.isupper()):
            raise InputError(f"“{label}” is an answer, and can't be a label. Take it out, or write it as LEX:{label}.")


def is_under(label: str, prefix: str) -> bool:
    """Tell whether a label is `prefix` or lies below it, in any letter case.

    Whole levels are compared, so SEM:origin holds SEM:origin:europe and not SEM:original.
    """
    return f"{label}:".casefold().startswith(f"{prefix}:".casefold())


def _clean(text: str) -> str:
    """Compose Unicode and collapse spaces. Raise InputError for a control character."""
    cleaned = " ".join(unicodedata.normalize("NFC", text).split())
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in cleaned):
        raise InputError(f"{text!a:.80} holds a control character. Remove it.")
    return cleaned
