"""Renaming a label or an annotator in all of a run's answers. A new name that is in use merges the two."""

import difflib
import re
import shlex
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from lc_ray.errors import InputError
from lc_ray.labels.answers import CONSOLIDATED, Answer, clean_annotator, clean_label, clean_labels
from lc_ray.labels.history import RENAME, Change
from lc_ray.labels.store import LabelStore

_SHOWN = 8


def rename_label(store: LabelStore, old: str, new: str, change: Change | None = None) -> dict[str, Any]:
    """Rename a label, and all below it, in people's answers. Letter case counts, so `sem` can become `SEM`."""
    old = clean_label(old)
    new = clean_label(new)
    _check_differ(old, new)
    with store.lock:
        answers = store.answers()
        carrying = [answer for answer in answers if any(_is_below(label, old) for label in answer.labels)]
        by_people = [answer for answer in carrying if not answer.model]
        in_use = label_uses(answers)
        if not by_people:
            raise InputError(f"Nobody has used the label {old}.{_nearest(old, in_use)}")
        renamed = []
        for answer in by_people:
            labels = [new + label[len(old) :] if _is_below(label, old) else label for label in answer.labels]
            renamed.append(replace(answer, labels=clean_labels(labels, answer.answer), given=answer.since))
        text = f"Merged the label {old} into {new}" if new in in_use else f"Renamed the label {old} to {new}"
        store.add(renamed, replace(change or Change(), kind=RENAME, text=text))
    by_models = len(carrying) - len(by_people)
    notes = [f"{by_models:,} model-labelled answer(s) keep the label, which their scores are for."] if by_models else []
    return {"done": text, "answers": len(renamed), "notes": notes}


def rename_annotator(store: LabelStore, old: str, new: str, change: Change | None = None) -> dict[str, Any]:
    """Give a person's answers another name. Where both names have answered a question, the later answer stands."""
    old = clean_annotator(old)
    new = clean_annotator(new)
    _check_differ(old, new)
    if CONSOLIDATED in (old, new):
        raise InputError(f"The name {CONSOLIDATED} is kept for the agreed answers. Give two people's names.")
    with store.lock:
        answers = store.answers()
        standing = {answer.key: answer for answer in answers}
        theirs = [answer for answer in answers if answer.is_independent and answer.annotator == old]
        in_use = annotator_uses(answers)
        if not theirs:
            raise InputError(f"Nobody has answered as {old}.{_nearest(old, in_use)}")
        stored = []
        differing = 0
        for answer in theirs:
            moved = replace(answer, annotator=new, given=answer.since)
            # Names that differ only in letter case share a key, so such an answer simply replaces itself.
            is_respelled = moved.key == answer.key
            other = None if is_respelled else standing.get(moved.key)
            if not is_respelled:
                stored.append(replace(answer, answer=None, labels=(), given=None))
            if other is None or other.since < answer.since:
                stored.append(moved)
            if other and not answer.says_the_same(other):
                differing += 1
        text = f"Merged the annotator {old} into {new}" if new in in_use else f"Renamed the annotator {old} to {new}"
        store.add(stored, replace(change or Change(), kind=RENAME, text=text))
    notes = [f"The two differ on {differing:,} question(s), where the later answer stands."] if differing else []
    return {"done": text, "answers": len(theirs), "notes": notes}


def label_uses(answers: Iterable[Answer]) -> Counter[str]:
    """Count people's answers under each label and under each level above one, such as SEM and SEM:time."""
    uses: Counter[str] = Counter()
    for answer in answers:
        if not answer.model:
            uses.update({path for label in answer.labels for path in _paths(label)})
    return uses


def annotator_uses(answers: Iterable[Answer]) -> Counter[str]:
    """Count the answers under each spelling of a person's name."""
    return Counter(answer.annotator for answer in answers if answer.is_independent)


def likely_merges(answers: list[Answer]) -> list[dict[str, str]]:
    """Find labels and annotators that differ only in letter case, spaces, dots, hyphens or underscores.

    Returns:
        For each, its `kind`, its `old` spelling, and as `new` the spelling that is used most.
    """
    merges = []
    for kind, uses in (("label", label_uses(answers)), ("annotator", annotator_uses(answers))):
        spellings = defaultdict(list)
        for name in sorted(uses, key=lambda name: (-uses[name], name)):
            # Only a label's last level is folded. The levels above it get offers of their own.
            above, _, last = name.rpartition(":") if kind == "label" else ("", "", name)
            spellings[above, _folded(last)].append(name)
        for commonest, *others in spellings.values():
            merges += [{"kind": kind, "old": other, "new": commonest} for other in others]
    return merges


def merge_notes(run: str, answers: list[Answer]) -> list[str]:
    """Write a note for each likely merge, with the command that makes it."""
    notes = []
    for merge in likely_merges(answers)[:_SHOWN]:
        flag = ["--annotator"] if merge["kind"] == "annotator" else []
        command = shlex.join(["lc-ray", "labels", "rename", run, merge["old"], merge["new"], *flag])
        notes.append(f"The {merge['kind']}s {merge['old']} and {merge['new']} look alike. `{command}` merges them.")
    return notes


def _check_differ(old: str, new: str) -> None:
    if old == new:
        raise InputError(f"The old name and the new one are both {old}. Give another.")


def _is_below(label: str, path: str) -> bool:
    return f"{label}:".startswith(f"{path}:")


def _paths(label: str) -> list[str]:
    levels = label.split(":")
    return [":".join(levels[:depth]) for depth in range(1, len(levels) + 1)]


def _folded(name: str) -> str:
    """Spell a name without what people vary by accident. One that is only punctuation, as a tag may be, stays."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_.-]+", "", plain) or name


def _nearest(name: str, in_use: Iterable[str]) -> str:
    """Write a sentence with the names in use that are most like `name`, or nothing if none is."""
    by_lower_case = {other.lower(): other for other in in_use}
    alike = difflib.get_close_matches(name.lower(), by_lower_case, 3)
    return f" Did you mean {' or '.join(by_lower_case[other] for other in alike)}?" if alike else ""
