"""Random sequences of all that people do to a run's answers, beside a plain model of docs/labels.md."""

import random
from collections import Counter
from dataclasses import dataclass, field, replace

import pytest
from annotating import answer, exported, saved, standing

import lc_ray
from lc_ray.labels.store import LabelStore
from lc_ray.labels.undoing import undo
from lc_ray.run.clusterings import current_clustering
from lc_ray.run.stored import open_finished
from lc_ray.store.folder import Folder

NONE = ("", frozenset())


@dataclass
class Event:
    """One thing that was done. A key is (clustering, concept, annotator), and a value is (answer, labels)."""

    kind: str
    writes: dict = field(default_factory=dict)  # By key, the value and the number of the opinion.
    rename: tuple = ("", "")
    is_undone: bool = False


@dataclass
class Base:
    """What a row `said`, and the answer that it stood for, which the event at `step` had put in the run."""

    said: tuple
    key: tuple
    value: tuple
    step: int
    imported_at: int | None = None


class Model:
    """The run's answers are whatever the events that weren't undone give, one after another."""

    def __init__(self):
        self.events = []
        self.steps = {}  # By key, the event that last changed it.
        self.imported = []  # (file, the row's key, Base)

    def answers(self):
        answers = {}
        for event in self.events:
            if not event.is_undone:
                by_opinion = sorted((answers | event.writes).items(), key=lambda pair: pair[1][1])
                renamed = [(*spelled(key, value, event.rename), opinion) for key, (value, opinion) in by_opinion]
                answers = {key: (value, opinion) for key, value, opinion in renamed if value != NONE}
        return answers

    def do(self, event, undoing=None):
        before = self.answers()
        if undoing:
            undoing.is_undone = True
        self.events.append(event)
        after = self.answers()
        changed = {key for key in before | after if before.get(key) != after.get(key)}
        self.steps |= dict.fromkeys(changed | set(event.writes), len(self.events) - 1)

    def spelled_now(self, key, value, step):
        for event in self.events[step + 1 :]:
            if not event.is_undone:
                key, value = spelled(key, value, event.rename)
        return key, value

    def base(self, file, key, value, of_export):
        """Give what the row said at this file's last import, or at any that said the same, or else at its export."""
        known = [
            (name, base)
            for name, other, base in self.imported
            if other == key
            and base.step > of_export.step
            and not (self.events[base.step].is_undone or self.events[base.imported_at].is_undone)
        ]
        own = [base for name, base in known if name == file]
        alike = sorted((base for _, base in known if base.said == value), key=lambda base: base.step)
        return (own or alike or [of_export])[-1]

    def load(self, file, rows, export, conflicts):
        """Import rows, given as values by key. Return how many had each outcome, or None if the import stops."""
        answers = self.answers()
        step = len(self.events)
        labels_in_use = {label for (_, labels), _ in answers.values() for label in labels}
        bases = {key: self.base(file, key, value, export[key]) for key, value in rows.items()}
        differing = [key for key in rows if rows[key] != export[key].said]
        may_be_a_copy = differing and all(bases[key] is export[key] for key in differing)
        outcomes = Counter()
        writes = {}
        remembered = []
        for row_key, said in rows.items():
            base = bases[row_key]
            key, before = self.spelled_now(base.key, base.value, base.step)
            in_run, opinion = answers.get(key, (NONE, None))
            kept = said[1] & labels_in_use
            renamed = self.spelled_now(key, (said[0], said[1] - kept), export[row_key].step)[1][1]
            value = (said[0], kept | renamed)
            is_doubtful = may_be_a_copy and row_key not in differing
            if said == base.said:
                outcomes["unchanged" if before == in_run else "outdated"] += 1
                remembered += [] if base is export[row_key] else [(row_key, replace(base, imported_at=step))]
            elif value == in_run:
                outcomes["unchanged"] += 1
                if key in self.steps:
                    remembered.append((row_key, Base(said, key, value, self.steps[key], step)))
            else:
                is_conflict = bool(before != in_run or is_doubtful)
                outcomes["conflicts"] += is_conflict
                if not is_conflict or conflicts == "sheet":
                    if writes.get(key, (value,))[0] != value:
                        return None
                    if key not in writes:
                        remembered.append((row_key, Base(said, key, value, step, step)))
                    writes[key] = (value, opinion if value[0] == in_run[0] else (step, len(writes)))
        if outcomes["conflicts"] and conflicts == "stop":
            return None
        self.do(Event("import", writes))
        self.imported += [(file, key, base) for key, base in remembered]
        return outcomes


def spelled(key, value, rename):
    new_names = dict([rename])
    clustering, concept, annotator = key
    labels = frozenset(new_names.get(label, label) for label in value[1])
    return (clustering, concept, new_names.get(annotator, annotator)), (value[0], labels)


def key_of(row):
    return row["clustering"], int(row["concept"]), row["annotator"]


def value_of(row):
    return row["answer"], frozenset(filter(None, row["labels"].split(";")))


class Team:
    """People who do things at random, to a run and to its model alike."""

    def __init__(self, run, folder, seed):
        self.run = run
        self.folder = folder
        self.random = random.Random(seed)
        self.model = Model()
        self.sheets = {}  # By file, its rows and by key what was exported.
        self.offers = []  # Each answer's event, and the id that undoes it.
        self.counts = Counter()

    def fresh(self, prefix):
        self.counts["names"] += 1
        return f"{prefix}{self.counts['names']}"

    def people(self):
        return sorted({annotator for _, _, annotator in self.model.answers()})

    def labels(self):
        return sorted({label for (_, labels), _ in self.model.answers().values() for label in labels})

    def answer(self):
        people = self.people()
        annotator = self.random.choice(people) if len(people) > 1 else self.fresh("person")
        concept = self.random.randrange(3)
        said = self.random.choice(["yes", "yes", "no", None])
        labels = [self.random.choice([*self.labels(), self.fresh("label")])] if said == "yes" else []
        offer = answer(self.run, annotator, concept, said, *labels)["undo"]
        key = (current_clustering(open_finished(self.run), 3).id, concept, annotator)
        self.model.do(Event("answer", {key: ((said or "", frozenset(labels)), (len(self.model.events), 0))}))
        self.offers.append((self.model.events[-1], offer["change"]))

    def undo_answer(self):
        if self.offers:
            event, change = self.offers.pop(self.random.randrange(len(self.offers)))
            undo(LabelStore(Folder(self.run)), change)
            self.model.do(Event("undo"), undoing=event)

    def undo(self):
        done = [
            event for event in self.model.events if event.kind == "rename" or (event.kind == "import" and event.writes)
        ]
        done = [event for event in done if not event.is_undone]
        if not done:
            with pytest.raises(lc_ray.InputError, match="no rename, merge or import"):
                lc_ray.undo_labels(self.run)
            return
        lc_ray.undo_labels(self.run)
        self.model.do(Event("undo"), undoing=done[-1])

    def rename(self):
        kinds = [(self.people(), "person", lc_ray.rename_annotator), (self.labels(), "label", lc_ray.rename_label)]
        names, prefix, rename = self.random.choice(kinds)
        if names:
            old = self.random.choice(names)
            new = self.random.choice([name for name in [*names, self.fresh(prefix)] if name != old])
            rename(self.run, old, new)
            self.model.do(Event("rename", rename=(old, new)))

    def export(self):
        rows = exported(self.run)
        steps = self.model.steps
        bases = {key_of(row): Base(value_of(row), key_of(row), value_of(row), steps[key_of(row)]) for row in rows}
        if rows:
            self.sheets[self.fresh("sheet")] = (rows, bases)

    def lately_used_sheet(self):
        return self.random.choice(list(self.sheets)[-3:])

    def copy(self):
        if self.sheets:
            rows, bases = self.sheets[self.lately_used_sheet()]
            self.sheets[self.fresh("sheet")] = ([dict(row) for row in rows], bases)

    def edit(self):
        if self.sheets:
            rows, bases = self.sheets[self.lately_used_sheet()]
            row = self.random.choice(rows)
            one_more = ("yes", value_of(row)[1] | {self.fresh("label")})
            as_exported = bases[key_of(row)].said
            said, labels = self.random.choice([one_more, as_exported, ("no", frozenset()), NONE])
            row.update(answer=said, labels=";".join(sorted(labels)))

    def load(self):
        if not self.sheets:
            return
        name = self.lately_used_sheet()
        rows, bases = self.sheets[name]
        conflicts = self.random.choice(["stop", "stop", "run", "sheet"])
        file = saved(rows, self.folder / f"{name}.csv")
        expected = self.model.load(name, {key_of(row): value_of(row) for row in rows}, bases, conflicts)
        if expected is None:
            with pytest.raises(lc_ray.InputError, match="Nothing was imported"):
                lc_ray.import_labels(self.run, file, conflicts=conflicts)
            return
        summary = lc_ray.import_labels(self.run, file, conflicts=conflicts)
        assert len(summary["conflicts"]) == expected["conflicts"]
        assert (summary["unchanged"], summary["outdated"]) == (expected["unchanged"], expected["outdated"])
        self.counts.update(expected + Counter(stored=len(self.model.events[-1].writes)))

    def rerun(self):
        k = current_clustering(open_finished(self.run), 3).k
        lc_ray.discover(
            None, self.run, k=self.random.choice([other for other in (5, 8, 12) if other != k]), progress=False
        )
        self.counts["reruns"] += 1

    def collect_garbage(self):
        lc_ray.collect_garbage(self.run)

    def load_a_sheet_that_names_no_clustering(self):
        if self.counts["reruns"]:
            row = {"layer": 3, "concept": 0, "annotator": "typist", "question": "q1", "answer": "no", "labels": ""}
            with pytest.raises(lc_ray.InputError, match="clustered in several ways"):
                lc_ray.import_labels(self.run, saved([row], self.folder / "typed.csv"))

    def work(self, steps):
        """Do so many things, with two reruns among them, and compare the run with the model after each."""
        weights = {self.answer: 8, self.export: 2, self.copy: 2, self.edit: 10, self.load: 10, self.rename: 2}
        weights |= {self.undo: 2, self.undo_answer: 2, self.collect_garbage: 1}
        weights |= {self.load_a_sheet_that_names_no_clustering: 1}
        plan = self.random.choices(list(weights), list(weights.values()), k=steps - 2)
        for _ in range(2):
            plan.insert(self.random.randrange(len(plan)), self.rerun)
        for step, action in enumerate(plan):
            action()
            expected = {key: value for key, (value, _) in self.model.answers().items()}
            assert {key_of(row): value_of(row) for row in exported(self.run)} == expected, (step, action.__name__)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 40))])
def test_the_run_follows_the_model(own_run, tmp_path, seed):
    team = Team(own_run, tmp_path, seed)
    team.work(steps=150)
    assert team.counts["stored"]
    assert team.counts["outdated"]


@pytest.mark.parametrize("is_typed", [False, True])
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))])
def test_the_run_follows_a_sheet_that_is_all_that_changes(own_run, tmp_path, seed, is_typed):
    chance = random.Random(seed)
    file = tmp_path / "sheet.csv"
    blank = {"layer": "3", "annotator": "ann", "question": "q1", "answer": "no", "labels": ""}
    rows = [blank | {"concept": str(concept)} for concept in range(3)]
    lc_ray.import_labels(own_run, saved(rows, file))
    rows = rows if is_typed else exported(own_run)
    for _ in range(60):
        before = standing(own_run)
        # The first row keeps its answer, by which a typed sheet is recognised.
        row = chance.choice(rows[1:])
        taken = {(other["annotator"], other["concept"]) for other in rows}
        elsewhere = row | chance.choice([{"annotator": name} for name in "abc"] + [{"concept": n} for n in "0123"])
        action = chance.choice(["answer", "correct", "correct", "copy"])
        if action == "answer":
            said, labels = chance.choice([("yes", "A"), ("yes", "B"), ("no", ""), ("", "")])
            row.update(answer=said, labels=labels)
        elif row["answer"] and (elsewhere["annotator"], elsewhere["concept"]) not in taken:
            if action == "copy":
                rows.append(elsewhere)
            else:
                row.update(elsewhere)
        answered = [row for row in rows if row["answer"]]
        expected = {
            (row["annotator"], int(row["concept"])): f"{row['answer']} {row['labels']}".strip() for row in answered
        }

        lc_ray.import_labels(own_run, saved(rows, file))
        assert standing(own_run) == expected
        if expected != before and chance.random() < 0.3:
            lc_ray.undo_labels(own_run)
            assert standing(own_run) == before
            lc_ray.import_labels(own_run, file)
            assert standing(own_run) == expected
