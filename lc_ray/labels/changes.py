"""The things that people do to a run's answers, as the store records them."""

import uuid
from dataclasses import dataclass, field, replace

from lc_ray.labels.answers import Answer

# The kinds of change. The first two are made in the explorer, or by `Run.label`.
ANSWER = "answer"
CONSOLIDATION = "consolidation"
IMPORT = "import"
RENAME = "rename"
UNDO = "undo"

# What a rename is of.
LABEL = "label"
ANNOTATOR = "annotator"


@dataclass(frozen=True)
class Rename:
    """A new name for a label or for an annotator.

    Attributes:
        of: LABEL or ANNOTATOR.
        with_those_below: Whether the labels below `old` move with it.
    """

    of: str
    old: str
    new: str
    with_those_below: bool = True

    def label(self, label: str) -> str:
        """Spell a label as it is after the rename."""
        is_moved = is_below(label, self.old) if self.with_those_below else label == self.old
        return self.new + label[len(self.old) :] if self.of == LABEL and is_moved else label

    def annotator(self, name: str) -> str:
        """Spell a person's name as it is after the rename. Names that differ only in letter case are one person."""
        return self.new if self.of == ANNOTATOR and name.casefold() == self.old.casefold() else name

    def applied_to(self, answer: Answer) -> Answer:
        """Spell an answer as it is after the rename. A model's answer stays as the model gave it."""
        labels = tuple(dict.fromkeys(map(self.label, answer.labels)))
        annotator = self.annotator(answer.annotator)
        if answer.model or (labels, annotator) == (answer.labels, answer.annotator):
            return answer
        return replace(answer, annotator=annotator, labels=labels)


@dataclass(frozen=True)
class ImportedRow:
    """What a row of a sheet said when it was imported. The next import tells by this whether it has been edited.

    Attributes:
        line: The row's line, or None if that wasn't recorded. Its version is then unknown too.
        said: The row's answer, in the sheet's own spelling.
        version: The time in the row's `version` cell, or None for a row that was typed.
        stored: The time of the stored answer that the row stands for. None means one that this import stored: such
            rows are in the order of the import's answers.
    """

    line: int | None
    said: Answer
    version: int | None = None
    stored: int | None = None


@dataclass(frozen=True)
class Change:
    """One thing that somebody did, such as giving an answer or renaming a label. Undo takes back one change.

    Attributes:
        kind: One of the kinds above. It is empty for a model's suggestion, and where the stored file gives none.
        by: The name of the person in the explorer, or a hash of where an imported file was.
        text: What was done, for people.
        undoes: The id of the change that this one takes back.
        rename: What a rename renamed.
        rows: An import's rows, but for those that still are as they were exported.
    """

    kind: str = ""
    by: str = ""
    text: str = ""
    undoes: str | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    time: int = 0
    rename: Rename | None = None
    rows: tuple[ImportedRow, ...] = ()


def is_below(label: str, path: str) -> bool:
    """Tell whether a label is `path` or lies below it. Letter case counts."""
    return f"{label}:".startswith(f"{path}:")
