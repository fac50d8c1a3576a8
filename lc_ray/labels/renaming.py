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
from lc_ray.labels.answers import (
    CONSOLIDATED,
    Answer,
    Key,
    clean_annotator,
    clean_label,
    clean_labels,
    refuse_answers_as_labels,
)
from lc_ray.labels.changes import ANNOTATOR, LABEL, RENAME, Change, Rename, is_below
from lc_ray.labels.store import LabelStore

_SHOWN = 8


def rename_label(store: LabelStore, old: str, new: str, change: Change | None = None) -> dict[str, Any]:
    """Rename a label, and all below it, in people's answers. Letter case counts, so `sem` can become `SEM`."""
    old = clean_label(old)
    new = clean_label(new)
    refuse_answers_as_labels([new])
    _check_differ(old, new)
    with store.lock:
        answers = store.answers()
        in_use = label_uses(answers)
        if old not in in_use:
            raise InputError(f"Nobody has used the label {old}.{_nearest(old, in_use)}")
        # If POS:verb is merged into POS:verb:past, neither that nor POS:verb:present is to move.
        rename = Rename(LABEL, old, new, with_those_below=not (new in in_use and is_below(new, old)))
        carrying = [answer for answer in answers if any(rename.label(label) != label for label in answer.labels)]
        renamed = _changed_by(rename, answers)
        if not renamed:
            raise InputError(f"Nobody has used the label {old} itself, and those below it stay where they are.")
        for answer in renamed:
            clean_labels(answer.labels, answer.answer)
        text = f"Merged the label {old} into {new}" if new in in_use else f"Renamed the label {old} to {new}"
        store.add(renamed, replace(change or Change(), kind=RENAME, text=text, rename=rename))
    by_models = len(carrying) - len(renamed)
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
        in_use = annotator_uses(answers)
        if old not in in_use:
            raise InputError(f"Nobody has answered as {old}.{_nearest(old, in_use)}")
        namesakes = [name for name in in_use if name.casefold() == new.casefold() != old.casefold()]
        if namesakes and new not in namesakes:
            raise InputError(
                f"{new} and {namesakes[0]} would be one annotator, since letter case doesn't tell names apart. "
                f"Give {namesakes[0]} to merge {old} into them, or else another name."
            )
        rename = Rename(ANNOTATOR, old, new)
        text = f"Merged the annotator {old} into {new}" if new in in_use else f"Renamed the annotator {old} to {new}"
        store.add(_changed_by(rename, answers), replace(change or Change(), kind=RENAME, text=text, rename=rename))
    theirs = [answer for answer in answers if rename.applied_to(answer) != answer]
    return {"done": text, "answers": len(theirs), "notes": _notes_on_replaced(answers, rename)}


def after_rename(answers: Iterable[Answer], rename: Rename) -> dict[Key, Answer]:
    """Work out which answers stand after a rename. Of two that come to share a key, the later opinion does."""
    renamed = map(rename.applied_to, sorted(answers, key=lambda answer: answer.since))
    return {answer.key: answer for answer in renamed}


def differences(before: dict[Key, Answer], after: dict[Key, Answer]) -> list[Answer]:
    """List the answers to store so that those of `after` stand in place of `before`. Each keeps its `since`."""

    def content(answer: Answer | None) -> tuple[Any, ...]:
        return (answer.annotator, answer.answer, answer.labels, answer.since) if answer else ()

    withdrawn = [answer.withdrawn for key, answer in before.items() if key not in after]
    changed = [answer for key, answer in after.items() if content(answer) != content(before.get(key))]
    return withdrawn + [replace(answer, given=answer.since) for answer in changed]


def _changed_by(rename: Rename, answers: list[Answer]) -> list[Answer]:
    """List the answers to store for a rename, given those that stand."""
    return differences({answer.key: answer for answer in answers}, after_rename(answers, rename))


def _notes_on_replaced(answers: list[Answer], rename: Rename) -> list[str]:
    """Say whose answers a merge of two annotators replaces with different ones."""
    merged = after_rename(answers, rename)
    replaced = [answer for answer in answers if not answer.says_the_same(merged[rename.applied_to(answer).key])]
    if not replaced:
        return []
    whose = " and ".join(f"{count:,} of {name}'s" for name, count in annotator_uses(replaced).most_common())
    return [f"The two differ on {len(replaced):,} question(s), where the later answer stands. That replaces {whose}."]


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
