"""`lc-ray bench classifier` and `lc-ray bench bcn`: training on many vectors, and labelling many sentences."""

import gzip
import shutil
import tempfile
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lc_ray.bench.harness import OK, Caps, Row, measure
from lc_ray.bench.record import Record
from lc_ray.corpus.text import read_lines
from lc_ray.encode.spec import ModelSpec
from lc_ray.run.catalogue import CLASSIFIER, OCCURRENCES
from lc_ray.run.manifest import Manifest, State
from lc_ray.run.records import Slot
from lc_ray.run.resolved import RunResolved
from lc_ray.run.stored import open_finished
from lc_ray.run.tables import concepts_table, read_table, read_vectors
from lc_ray.store.folder import Folder

WIDTH = 32
K = 20
_SHARD = 2**16
_SENTENCE = 8
_SCORED_AT_ONCE = 4096
_PEER_SENTENCES = 200


def bench_classifier(output: str, sizes: Sequence[int], run: str | None, device: str, caps: Caps) -> dict[str, Any]:
    """Time training on a run's last layer, or on synthetic vectors. Both contenders get the same splits."""
    data = f"{Path(run).name}, its last layer" if run else f"synthetic: {WIDTH} wide, {K} overlapping concepts"
    record = Record("classifier", output, caps, device, "vectors", data)
    if run:
        sizes = [OCCURRENCES.facts(open_finished(run)["occurrences"]).occurrences]
    for n in sorted(sizes):
        with tempfile.TemporaryDirectory(prefix="lc-ray-") as root:
            if run:
                made = shutil.ignore_patterns("splits", "fit", "classifier*")
                shutil.copytree(open_finished(run).folder.root, root, ignore=made, dirs_exist_ok=True)
            else:
                _synthetic_run(Folder(root), n)
            ours = record.add("lc-ray, two fits", n, measure(streaming, caps, root=root, device=device))
            peer = measure(in_memory, caps, root=root) if ours["status"] == OK else {"status": "not run"}
            record.add("scikit-learn, one fit", n, peer)
    return record.finish()


def streaming(root: str, device: str) -> Row:
    """Time the product's training, which reads a shard at a time."""
    from lc_ray.bcn.classifier.stages import train_classifier

    found = train_classifier(root, progress=False, engine="local", device=device)
    accuracy = found["held_out"]["accuracy"]
    return {"seconds": found["seconds"], "accuracy": accuracy, "loss": found["loss"], "passes": found["passes"]}


def in_memory(root: str) -> Row:
    """Time scikit-learn, which holds all the vectors, on the splits that `streaming` has stored."""
    from sklearn.linear_model import LogisticRegression

    from lc_ray.bcn.classifier.splits import HELD_OUT, TRAIN
    from lc_ray.cluster.normalize import normalized

    stored = open_finished(root)
    began = time.perf_counter()
    (key,) = stored.folder.names("splits")
    targets = read_table(stored.folder, Slot(stored.folder, f"splits/{key}").parts())
    y = targets["concept"].to_numpy()
    split = targets["split"].to_numpy()
    x = read_vectors(stored.folder, stored[f"vectors/{stored.layers[-1]}"].parts, np.float32)
    x = normalized(x, stored.settings.normalize)
    x -= x.mean(0, dtype=np.float64)
    fit = LogisticRegression(max_iter=1000).fit(x[split == TRAIN], y[split == TRAIN])
    accuracy = float(fit.score(x[split == HELD_OUT], y[split == HELD_OUT]))
    seconds = time.perf_counter() - began
    loss = _objective(fit, x, y, np.flatnonzero(split == TRAIN))
    return {"seconds": seconds, "accuracy": accuracy, "loss": loss, "passes": int(fit.n_iter_[0])}


def _objective(fit: Any, x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> float:
    """Compute what scikit-learn's fit has minimised on these rows: the summed cross-entropy, plus the penalty."""
    loss = float(np.square(fit.coef_, dtype=np.float64).sum()) / 2
    for block in np.array_split(rows, len(rows) // _SCORED_AT_ONCE + 1):
        probabilities = fit.predict_proba(x[block])
        of_true_concepts = probabilities[np.arange(len(block)), np.searchsorted(fit.classes_, y[block])]
        loss -= float(np.log(of_true_concepts, dtype=np.float64).sum())
    return loss


def _synthetic_run(folder: Folder, n: int) -> None:
    """Write a run of n occurrences, whose vectors lie in K overlapping clouds."""
    random = np.random.default_rng(0)
    vocabulary = pa.array([f"w{i}" for i in range(min(n // 10 + 1, 50_000))])
    concepts = random.integers(K, size=n)
    centres = random.normal(0, 0.6, (K, WIDTH))
    slots = {name: Slot(folder, name) for name in ("sentences", "occurrences", "vectors/0", "concepts/0")}
    vectors = []
    sentences = []
    for start in range(0, n, _SHARD):
        shard_concepts = concepts[start : start + _SHARD]
        x = centres[shard_concepts] + random.standard_normal((len(shard_concepts), WIDTH), np.float32)
        vectors.append(slots["vectors/0"].add_part(start, start + len(shard_concepts), x.astype(np.float16)))
        ids = np.arange(start // _SENTENCE, -(-(start + len(shard_concepts)) // _SENTENCE))
        sentences.append(
            slots["sentences"].add_part(int(ids[0]), int(ids[-1]) + 1, pa.table({"text": ids.astype(str)}))
        )
    tokens = {
        "sentence_id": np.arange(n) // _SENTENCE,
        "word": vocabulary.take(random.integers(len(vocabulary), size=n)),
    }
    counted = pa.table({"word": vocabulary, "count": np.ones(len(vocabulary), np.int64)})
    slots["occurrences"].publish(tables={"tokens": pa.table(tokens), "vocabulary": counted})
    slots["concepts/0"].publish(tables={"concepts": concepts_table(concepts)}, info={"k": K})
    slots["vectors/0"].publish(parts=vectors)
    slots["sentences"].publish(parts=sentences)
    settings = {"normalize": "none", "pooling": "mean", "pretokenized": True, "dtype": "auto"}
    model = ModelSpec("none", "memory", revision="", depth=0, width=WIDTH, parameters=0)
    state = State(settings, RunResolved(model, "float32"), {name: name for name in slots})
    Manifest(RunResolved, state).save(folder)


def bench_bcn(
    output: str,
    run: str,
    corpus: str,
    sizes: Sequence[int],
    pretokenized: bool,
    device: str,
    caps: Caps,
    **settings: Any,
) -> dict[str, Any]:
    """Time labelling a gzipped file of the corpus's lines, repeated as needed. lc-ray's time includes loading the
    model.
    """
    from lc_ray.run.classifiers import classifier_of

    spec = CLASSIFIER.facts(classifier_of(open_finished(run), None)).spec
    how = "split" if pretokenized else "raw"
    data = f"{Path(corpus).name}, {how} and gzipped; {Path(spec['model']['name']).name}, layer {spec['layer']}"
    record = Record("bcn", output, caps, device, "sentences", data)
    options = {"run": run, "pretokenized": pretokenized, "device": device}
    for n in sorted(sizes):
        with tempfile.TemporaryDirectory(prefix="lc-ray-") as root:
            text = f"{root}/corpus.txt.gz"
            with gzip.open(text, "wt", 1, encoding="utf-8") as file:
                file.writelines(f"{line}\n" for line in _lines(corpus, n))
            record.add("lc-ray", n, measure(building, caps, text=text, output=f"{root}/bcn", **options, **settings))
    peer_size = min(_PEER_SENTENCES, *sizes)
    record.add("one sentence at a time", peer_size, measure(one_by_one, caps, corpus=corpus, n=peer_size, **options))
    if not pretokenized:
        peer_size = min(100 * _PEER_SENTENCES, *sizes)
        record.add("Moses alone, on one core", peer_size, measure(moses_alone, caps, corpus=corpus, n=peer_size))
    return record.finish()


def _lines(corpus: str, n: int) -> list[str]:
    return list(islice(cycle(line for _, line in read_lines(corpus) if line.strip()), n))


def building(run: str, text: str, output: str, **settings: Any) -> Row:
    """Time the product's `build_bcn`."""
    from lc_ray.bcn.building.stages import build_bcn

    found = build_bcn(run, text, output, progress=False, include_training=True, **settings)
    return {"seconds": found["seconds"], "rate": found["sentences"] / found["seconds"], "instances": found["instances"]}


def one_by_one(run: str, corpus: str, n: int, pretokenized: bool, device: str) -> Row:
    """Time the plain way: split, encode and classify one sentence at a time."""
    import torch
    from sacremoses import MosesTokenizer

    from lc_ray.bcn.classifier import assigner
    from lc_ray.bcn.classifier.spec import ClassifierSpec
    from lc_ray.bench.plain import Plain
    from lc_ray.encode.words import Words
    from lc_ray.run.classifiers import classifier_of

    stored = open_finished(run)
    moses = MosesTokenizer("en")
    lines = _lines(corpus, n)
    spec = ClassifierSpec.parse(CLASSIFIER.facts(classifier_of(stored, None)).spec)
    plain = Plain.load(spec.model.name, "float32", device)
    assigning = assigner.Assigner.of_run(stored, None, assigner.CLASSIFIER)
    classify = assigning.on(torch.device("cpu"))
    began = time.perf_counter()
    instances = 0
    for line in lines:
        words = line.split() if pretokenized else moses.tokenize(line, escape=False)
        vectors = torch.from_numpy(plain.one_sentence(words, spec.layer))
        _, confidence = classify(vectors)
        is_known = assigning.known(Words.every([words]), classify.strangeness_of(vectors).numpy())
        instances += int((confidence.numpy()[is_known] >= spec.threshold).sum())
    seconds = time.perf_counter() - began
    return {"seconds": seconds, "rate": n / seconds, "instances": instances}


def moses_alone(corpus: str, n: int) -> Row:
    """Time splitting into words by itself, on one core."""
    from lc_ray.corpus.readers import read_list
    from lc_ray.corpus.words import with_words

    blocks = list(read_list(_lines(corpus, n), corpus))
    with_words(blocks[0].slice(0, 10), False)
    began = time.perf_counter()
    for block in blocks:
        with_words(block, False)
    seconds = time.perf_counter() - began
    return {"seconds": seconds, "rate": n / seconds}
