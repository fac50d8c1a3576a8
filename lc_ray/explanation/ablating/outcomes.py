"""A decoder's behaviour as an outcome: the log-odds that it follows a text with one continuation and not another."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from lc_ray.corpus.chat import FOR_REPLY, MESSAGES, Chat
from lc_ray.corpus.delimited import column_key
from lc_ray.corpus.text import composed
from lc_ray.corpus.words import UNSPACED
from lc_ray.encode.pieces import Splitter
from lc_ray.encode.tasks import Task
from lc_ray.errors import InputError
from lc_ray.explanation.settings import AblateSettings
from lc_ray.explanation.subject import Subject
from lc_ray.stages.sources import Source

_OF_COLUMN = "column:"
# A continuation that begins with one of these follows its text without a space.
_JOINED = tuple(".,;:!?)]}%'’")
_CACHED_CONTINUATIONS = 10_000


@dataclass(frozen=True)
class Continuation:
    """What may follow each text: one string for them all, or the cell in a column of the corpus."""

    text: str
    is_column: bool = False

    def of_rows(self, table: pa.Table) -> list[str]:
        """Give the continuation of each row. An empty cell gives an empty string."""
        if not self.is_column:
            return [self.text] * len(table)
        return ["" if cell is None else str(cell) for cell in table[self.text].to_pylist()]

    def __str__(self) -> str:
        return f"the column {self.text}" if self.is_column else repr(self.text)


# The continuation whose odds are measured, and the one that it is set against.
Outcome = tuple[Continuation, Continuation]


def find_outcome(subject: Subject, settings: AblateSettings, sources: list[Source]) -> Outcome | None:
    """Check --outcome and --against, and find any columns that they name. None means that neither is given."""
    if settings.outcome is None and settings.against is None:
        return None
    if subject.task is not Task.CAUSAL:
        raise InputError(
            f"--outcome is for decoders, and {subject.source.spec.name} is a {subject.task.value}. "
            "For a classifier, --target names a class."
        )
    if not (settings.outcome or "").strip() or not (settings.against or "").strip():
        raise InputError("Give both --outcome and --against: two continuations, such as `she` and `he`.")
    assert settings.outcome and settings.against
    outcome = (_continuation(settings.outcome, sources), _continuation(settings.against, sources))
    if outcome[0] == outcome[1]:
        raise InputError("--outcome and --against are the same. Give two continuations that differ.")
    return outcome


def _continuation(given: str, sources: list[Source]) -> Continuation:
    if not given.startswith(_OF_COLUMN):
        return Continuation(composed(given))
    name = given.removeprefix(_OF_COLUMN)
    columns = [
        {column for column in source.file.columns if column not in source.word_columns}
        for source in sources
        if source.file
    ]
    shared = sorted(set.intersection(*columns))
    for column in sorted(shared, key=lambda column: column != name):
        if column_key(column) == column_key(name):
            return Continuation(column, is_column=True)
    others = f"Beside its text it has {', '.join(shared):.300}." if shared else "Give a table, such as a CSV file."
    raise InputError(f"The corpus has no column {name!r:.60} in every file. {others}")


def awaiting_replies(table: pa.Table) -> pa.Table:
    """Make any conversations end where the assistant is about to speak, since that is where a continuation goes."""
    if MESSAGES not in table.column_names:
        return table
    chats = map(Chat.parse, table[MESSAGES].to_pylist())
    opened = [Chat(chat.messages, chat.arguments | {FOR_REPLY: True}).to_json() for chat in chats]
    return table.drop_columns(MESSAGES).append_column(MESSAGES, [opened])


class ContinuationPieces:
    """Splits a continuation into the pieces that it has after a text."""

    def __init__(self, splitter: Splitter) -> None:
        self._splitter = splitter
        self._after = lru_cache(_CACHED_CONTINUATIONS)(self._pieces_after)

    def __call__(self, continuation: str, last_piece: int) -> list[int]:
        """Give the pieces of a continuation that follows `last_piece`. A blank one has none.

        It gets a space before it where a person would type one.
        """
        if not continuation.strip():
            return []
        if self._splitter.tokenizer.decode([last_piece])[-1:].isspace():
            return self._after("\n", continuation)
        is_joined = continuation[0].isspace() or continuation.startswith(_JOINED) or UNSPACED.match(continuation)
        return self._after("the", continuation if is_joined else f" {continuation}")

    def _pieces_after(self, beginning: str, continuation: str) -> list[int]:
        """Tokenise a continuation after some other text, since a tokenizer may mark the start of a text."""
        found = self._splitter.split_texts([beginning, beginning + continuation], [[], []], has_special_pieces=False)
        alone, together = (pieces.tolist() for pieces in np.split(found.ids, [found.bounds[1]]))
        pieces = together[len(alone) :]
        if together[: len(alone)] != alone or self._splitter.unknown_id in pieces or not pieces:
            raise InputError(f"The model's tokenizer can't write the continuation {continuation!r:.60}. Give another.")
        return pieces


def continued(texts: np.ndarray, continuations: list[list[int]], width: int) -> tuple[np.ndarray, np.ndarray]:
    """Put each row's continuation after its text, in rows of `width` pieces, which must have room for them.

    Returns:
        The rows, without a continuation's last piece, which is only predicted; and for each place the piece of the
        continuation that is predicted there, or -1.
    """
    end = texts.shape[1]
    rows = np.pad(texts, ((0, 0), (0, width - end)), "edge")
    predicted = np.full_like(rows, -1)
    for row, pieces in enumerate(continuations):
        if pieces:
            rows[row, end : end + len(pieces) - 1] = pieces[:-1]
            predicted[row, end - 1 : end - 1 + len(pieces)] = pieces
    return rows, predicted
