"""Having a language model propose a label, and testing that label on words that the model wasn't shown."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lc_ray.corpus.letter_case import loosely_folded
from lc_ray.errors import InputError
from lc_ray.labels.answers import clean_label, refuse_answers_as_labels

Chat = Callable[[str, int], str]  # a prompt, and the most pieces that the reply needs
Likelihoods = Callable[[str, Sequence[str]], list[float]]  # a text's start, and the words that may follow it
SHOWN_WORDS = 25
SHOWN_SENTENCES = 4
TRIALS = 4
_LONGEST_LABEL = 80

_PROPOSE = """A language model treats the words below as one group. Name what they share: a meaning (SEM), a part of \
speech (POS), a spelling (LEX) or a role in the sentence (SYN).

A label goes from general to specific. Examples:
oak, birch, pine, willow -> SEM:plant:tree
quickly, softly, rarely -> POS:adverb:manner
re-run, co-op, e-mail -> LEX:hyphenated

Some of the words in their sentences:
{sentences}

The words: {words}

Reply with one label for these words, and nothing else."""

# A small model copies the examples of an instruction, but can go on with a list.
_LIST = """Each list of words is followed by the name of its category.

Words: oak, birch, pine, willow, maple
Category: trees

Words: quickly, softly, rarely, boldly
Category: adverbs

Words: Ivanov, Petrova, Sokolov, Orlov
Category: Russian surnames

Words: storm, freezing, rained, cloudy
Category: weather

Words: {words}
Category:"""

_TEST = 'Which word belongs to the category "{label}": "{first}" or "{second}"? Reply with that one word only.'
_WITH_LABEL = 'Here are some words in the category "{label}":'
_WITHOUT_LABEL = "Here are some words:"


@dataclass(frozen=True)
class Task:
    """What a language model is shown of one concept, and the pairs of words on which its label is then tested."""

    concept: int
    words: Sequence[str]
    sentences: Sequence[str]
    trials: Sequence[tuple[str, str]]  # a member that is not shown, and a word of a neighbouring concept


@dataclass(frozen=True)
class Suggestion:
    """A proposed label, and how it did in the test."""

    label: str | None  # None if the reply held none
    prompt: str
    right: int = 0
    unclear: int = 0  # replies that named neither word, or both
    asked: int = 0

    @property
    def score(self) -> float | None:
        """The share of the test that was answered rightly. Guessing gives 0.5, and so does an unclear reply."""
        return (self.right + self.unclear / 2) / self.asked if self.asked else None


def suggest(chat: Chat, task: Task, likelihoods: Likelihoods | None = None) -> Suggestion:
    """Ask for a label, and then test whether the model can tell the concept's other words by that label.

    With `likelihoods`, the test reads the model's probabilities, and doesn't need it to follow an instruction.
    """
    prompt = _PROPOSE.format(words=", ".join(task.words), sentences="\n".join(task.sentences))
    label = read_label(chat(prompt, 24))
    if label is None:
        return Suggestion(None, prompt)
    picks = _by_likelihood(likelihoods, label, task) if likelihoods else _by_asking(chat, label, task)
    return _scored(label, prompt, picks)


def suggest_by_list(finish_line: Chat, task: Task, likelihoods: Likelihoods) -> Suggestion:
    """Have the model go on with a list of words and their categories, and test the category that it writes.

    The label is a plain phrase, and not a path from general to specific.
    """
    prompt = _LIST.format(words=", ".join(task.words))
    # A model may go on to list several categories, of which the first is the likeliest.
    label = read_label(finish_line(prompt, 10).split(",")[0])
    if label is None:
        return Suggestion(None, prompt)
    return _scored(label, prompt, _by_likelihood(likelihoods, label, task))


def _scored(label: str, prompt: str, picks: list[bool | None]) -> Suggestion:
    return Suggestion(label, prompt, right=picks.count(True), unclear=picks.count(None), asked=len(picks))


def _by_likelihood(likelihoods: Likelihoods, label: str, task: Task) -> list[bool | None]:
    """Tell for each pair whether naming the label raises the member's probability more than the other word's."""
    if not task.trials:
        return []
    words = [word for pair in task.trials for word in pair]
    in_prose = re.sub(r"^(SEM|POS|LEX|SYN):", "", label).replace(":", ": ").replace("_", " ")
    with_label = likelihoods(_WITH_LABEL.format(label=in_prose), words)
    # Without this, the commoner word would win.
    without_label = likelihoods(_WITHOUT_LABEL, words)
    gains = [after - before for after, before in zip(with_label, without_label, strict=True)]
    return [None if own == other else own > other for own, other in zip(gains[::2], gains[1::2], strict=True)]


def _by_asking(chat: Chat, label: str, task: Task) -> list[bool | None]:
    """Ask which word of each pair has the label, and tell whether each reply names the member."""
    picks = []
    for member, other in task.trials:
        # Each pair is asked both ways round, so that always taking the first word scores what guessing does.
        for first, second in ((member, other), (other, member)):
            reply = chat(_TEST.format(label=label, first=first, second=second), 10)
            picks.append(_pick(reply, member, other))
    return picks


def read_label(reply: str) -> str | None:
    """Find the label in a model's reply, or return None.

    A label in the form that was asked for counts wherever it stands. Otherwise the first line is taken, if it is short.
    """
    reply = _without_thoughts(reply)
    well_formed = re.search(r"\b(SEM|POS|LEX|SYN)( ?: ?[\w'/&-]+( [\w'/&-]+){0,3})+", reply)
    if well_formed:
        text = well_formed[0]
    else:
        first_line = next(iter(reply.splitlines()), "")
        text = re.sub(r"(?i)^\W*label\W*:", "", first_line)
    text = text.split(";")[0].strip(" \t\"'`*.“”")
    text = re.sub(r"\s*:\s*", ":", text)
    if len(text) > _LONGEST_LABEL:
        return None
    try:
        label = clean_label(re.sub(r"\s+", "_", text))
        refuse_answers_as_labels([label])
    except InputError:
        return None
    return label


def _without_thoughts(reply: str) -> str:
    """Drop the reasoning that some models put before their reply, also where it was cut off before its end."""
    return reply.rpartition("</think>")[2].partition("<think>")[0].strip()


def _pick(reply: str, member: str, other: str) -> bool | None:
    """Tell whether a reply names `member` or `other`: True, False, or None if it names both or neither."""
    reply = loosely_folded(_without_thoughts(reply))
    bare_reply = reply.strip(" \"'`*.“”")
    if bare_reply in (loosely_folded(member), loosely_folded(other)):
        return bare_reply == loosely_folded(member)
    names_member = _mentions(reply, member)
    return None if names_member == _mentions(reply, other) else names_member


def _mentions(reply: str, word: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(loosely_folded(word))}(?!\w)", reply))
