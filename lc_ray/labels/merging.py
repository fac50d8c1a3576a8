"""Deciding what each row of a spreadsheet does to a run whose answers may have changed since the sheet was made.

Three answers are compared: the row's, the run's, and the row's base. Only a row that differs from its base was edited,
and it replaces the run's answer only if that is still the base. docs/labels.md states the rule.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

from lc_ray.labels.answers import Answer, are_alike
from lc_ray.labels.bases import Base, Imports, with_bases
from lc_ray.labels.history import History
from lc_ray.labels.names import Names
from lc_ray.labels.sheet import Row


class Outcome(Enum):
    """What a row means for the run."""

    BLANK = auto()  # it has never had an answer
    UNCHANGED = auto()  # the run says the same
    OUTDATED = auto()  # it wasn't edited, and the run has a newer answer
    EDITED = auto()  # it was edited, and the run's answer wasn't
    CONFLICT = auto()  # both were changed, in different ways


@dataclass(frozen=True)
class Compared:
    """A row beside its base and the run's answer.

    Attributes:
        answer: The row's answer, with its names as they are spelled now.
        latest: The newest that the run has stored for that question and annotator, which may take an answer back.
    """

    row: Row
    base: Base | None
    answer: Answer
    latest: Answer | None
    is_edited: bool
    outcome: Outcome

    @property
    def in_run(self) -> Answer | None:
        """The run's answer, if it has one."""
        return self.latest if self.latest and self.latest.answer else None

    @property
    def is_respelled(self) -> bool:
        """Whether the row has a label or an annotator that has been renamed."""
        return (self.answer.key, self.answer.labels) != (self.row.answer.key, self.row.answer.labels)


def compare(rows: list[Row], history: History, imports: Imports) -> list[Compared]:
    """Compare each row of a sheet with the run, in the order of their lines."""
    pairs = with_bases(rows, history, imports)
    names = Names(history, as_of=_age(pairs))
    compared = [_compare_row(row, base, history, names) for row, base in pairs]
    # A name that was corrected in the sheet may have been renamed in the run as well. Nothing is then to take back.
    in_sheet = {one.answer.key for one in compared if not one.row.is_implied}
    compared = [one for one in compared if not (one.row.is_implied and one.answer.key in in_sheet)]
    return sorted(compared, key=lambda one: one.row.line)


def _compare_row(row: Row, base: Base | None, history: History, names: Names) -> Compared:
    """Apply the rule to one row."""
    before = history.respelled(base.stored) if base else None
    is_edited = not (base and row.answer.says_the_same(base.said))
    answer = names.answer(row.answer)
    if before:
        answer = replace(answer, annotator=before.annotator, labels=answer.labels if is_edited else before.labels)
    latest = history.latest(answer.key)

    if not base and not answer.answer:
        outcome = Outcome.BLANK
    elif are_alike(answer, latest):
        outcome = Outcome.UNCHANGED
    elif not is_edited:
        outcome = Outcome.OUTDATED
    elif are_alike(before, latest) and not (base and base.doubt):
        outcome = Outcome.EDITED
    else:
        outcome = Outcome.CONFLICT
    return Compared(row, base, answer, latest, is_edited, outcome)


def _age(pairs: list[tuple[Row, Base | None]]) -> int:
    """Estimate when a sheet was made, on the clock of the run's answers. Its author knew of no later rename."""
    exported = [row.version_time for row, _ in pairs if row.version_time]
    imported = [base.stored.time for _, base in pairs if base]
    return max(exported) if exported else min(imported, default=2**63)
