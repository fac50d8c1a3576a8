"""Answering, and editing sheets, as people do on layer 3 of a run."""

import csv

import lc_ray
from lc_ray.explorer.answering import GivenAnswer, store_answer
from lc_ray.explorer.consolidation import consolidation
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.site import Site
from lc_ray.labels.store import LabelStore
from lc_ray.run.stored import open_finished
from lc_ray.store.folder import Folder


def answer(run, annotator, concept, said, *labels, **more):
    """Answer as the explorer does."""
    views = Site(open_finished(run)).views()
    about = {"layer": 3, "clustering": views.layer(3).clustering.id, "concept": concept, "question": "q1"}
    return store_answer(views, GivenAnswer(**about, annotator=annotator, answer=said, labels=labels, **more))


def standing(run):
    return {(a.annotator, a.concept): a.text for a in LabelStore(Folder(run)).answers()}


def verdicts(run):
    page = consolidation(Site(open_finished(run)).views(), ServeSettings(), 3, "", "")
    return {question["concept"]: question["verdict"] for question in page["questions"]}


def exported(run, without=()):
    rows = lc_ray.export_labels(run)["rows"]
    return [{name: cell for name, cell in row.items() if name not in without} for row in rows]


def edit(rows, annotator, concept, /, **cells):
    next(row for row in rows if (row["annotator"], row["concept"]) == (annotator, str(concept))).update(cells)


def saved(rows, path):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path
