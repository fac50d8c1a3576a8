"""Having a language model propose a label, and testing that label on words that the model wasn't shown."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lc_ray.errors import InputError
from lc_ray.labels.answers import clean_label

Chat = Callable[[str, int], str]  # a prompt, and the most pieces that the reply needs
SHOWN_WORDS, SHOWN_SENTENCES, TRIALS = 25, 4, 4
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

_TEST = 'Which word belongs to the category "{label}": "{first}" or "{second}"? Reply with that one word only.'


@dataclass(frozen=True)
class Task:
    concept: int
    words: Sequence[str]
    sentences: Sequence[str]
    trials: Sequence[tuple[str, str]]  # a member that is not shown, and a word of a neighbouring concept


@dataclass(frozen=True)
class Suggestion:
    label: str | None  # None if the reply held none
    prompt: str
    right: int = 0
    unclear: int = 0  # replies that named neither word, or both
    asked: int = 0

    @property
    def score(self) -> float | None:
        """Guessing gives 0.5, and so does an unclear reply."""
        return (self.right + self.unclear / 2) / self.asked if self.asked else None


def suggest(chat: Chat, task: Task) -> Suggestion:
    prompt = _PROPOSE.format(words=", ".join(task.words), sentences="\n".join(task.sentences))
    if (label := read_label(chat(prompt, 24))) is None:
        return Suggestion(None, prompt)
    # Each pair is asked both ways round, so that always taking the first word scores what guessing does.
    picks = [
        _pick(chat(_TEST.format(label=label, first=first, second=second), 10), member, other)
        for member, other in task.trials
        for first, second in ((member, other), (other, member))
    ]
    return Suggestion(label, prompt, picks.count(True), picks.count(None), len(picks))


def read_label(reply: str) -> str | None:
    """A label in the form asked for, wherever it stands in the reply; or else the reply's first line, if short."""
    reply = _without_thoughts(reply)
    formed = re.search(r"\b(SEM|POS|LEX|SYN)( ?: ?[\w'/&-]+( [\w'/&-]+){0,3})+", reply)
    line = formed[0] if formed else re.sub(r"(?i)^\W*label\W*:", "", next(iter(reply.splitlines()), ""))
    line = re.sub(r"\s*:\s*", ":", line.split(";")[0].strip(" \t\"'`*.“”"))
    try:
        return clean_label(re.sub(r"\s+", "_", line)) if len(line) <= _LONGEST_LABEL else None
    except InputError:
        return None


def _without_thoughts(reply: str) -> str:
    return reply.rpartition("</think>")[2].strip()


def _pick(reply: str, member: str, other: str) -> bool | None:
    reply = _without_thoughts(reply).casefold()
    if (bare := reply.strip(" \"'`*.“”")) in (member.casefold(), other.casefold()):
        return bare == member.casefold()
    named = [bool(re.search(rf"(?<!\w){re.escape(word.casefold())}(?!\w)", reply)) for word in (member, other)]
    return named[0] if named[0] != named[1] else None
