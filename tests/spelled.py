"""BCNs in which a word's spelling decides its concept, so that a test can plant what it likes.

They are built by `bcn build` from the fixture `trained_run`, which has 12 concepts. Only the classifier's answers are
replaced. `c3x` is surely concept 3, whatever letters follow, and `h3x` a little less surely. A word that starts with
`name` is spread evenly over concepts 4 and 5. Any other word is unsure of its concept, which is 11,
and `strange` is unlike anything that was clustered.
"""

import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

import lc_ray
from lc_ray.bcn.building.ledger import open_bcn
from lc_ray.bcn.classifier.candidates import other_columns
from lc_ray.bcn.classifier.labeller import Labeller

LABELS = {4: "SEM:person:first", 5: "SEM:person:last", 6: "SEM:place:city", 7: "SEM:place:country;<b>odd</b>"}


def probabilities(word):
    """Give the probability of each of a word's likely concepts, from the likeliest down."""
    sure = re.fullmatch(r"([ch])(\d+)[a-z]*", word.lower())
    if sure:
        return {int(sure[2]): 1.0 if sure[1] == "c" else 0.98}
    return {4: 0.5, 5: 0.49} if word.lower().startswith("name") else {11: 0.3}


def _by_spelling(assigned):
    found = [[*probabilities(word).items(), (0, 0)][:2] for word in assigned.words.texts.to_pylist()]
    concepts, shares = np.array(found).reshape(-1, 2, 2).transpose(2, 0, 1)
    others = other_columns(concepts[:, 1:].astype(np.int32), np.rint(shares[:, 1:] * 1000).astype(np.int16))
    known = np.array([word != "strange" for word in assigned.words.texts.to_pylist()], bool)
    first = concepts[:, 0].astype(np.int32)
    return replace(assigned, concept=first, confidence=shares[:, 0].astype(np.float32), others=others, known=known)


def classifier():
    """Make a context in which every classifier in this process goes by spelling."""
    real = Labeller.assign_at_each_layer
    return mock.patch.object(Labeller, "assign_at_each_layer", lambda *given: list(map(_by_spelling, real(*given))))


def build(run, corpus, folder, **settings):
    """Build a BCN of files, and return its folder."""
    with classifier():
        lc_ray.build_bcn(run, corpus, folder, progress=False, **{"threshold": 0.97, "words": "all"} | settings)
    return folder


def go_on_with_an_old_bcn(texts):
    """Unpack the first release's folders here, and add files with these texts to its `bcn`, which keeps its form."""
    zipfile.ZipFile(Path(__file__).parent / "stored/format-1-folders.zip").extractall()
    for name, text in texts.items():
        Path(name).write_text(text)
    with classifier():
        lc_ray.build_bcn(Path(open_bcn("bcn").pins.run).name, list(texts), "bcn", model="model", progress=False)
    assert not Path("bcn/documents").exists()


def write_rows(path, rows):
    """Write dictionaries as JSON Lines."""
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), "utf-8")
    return path


def give_labels(run, labels):
    """Give some of a run's concepts consolidated labels."""
    sheet = run.parent / "labels.csv"
    rows = [f"3,{concept},consolidated,q1,yes,{text}\n" for concept, text in labels.items()]
    sheet.write_text("layer,concept,annotator,question,answer,labels\n" + "".join(rows))
    lc_ray.import_labels(run, sheet)


def confidence(word, concepts):
    """Add up a word's probabilities for some concepts, and give 0 unless that reaches the threshold."""
    total = sum(share for concept, share in probabilities(word).items() if concept in concepts)
    return total if total >= 0.97 else 0
