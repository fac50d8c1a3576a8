"""Loops that must not starve a GPU: their answers on the device, and their counts of waits and copies."""

import numpy as np
import pyarrow as pa
import pytest
import torch

from lc_ray.bcn.classifier.passes import Passes, Space, TrainingShard
from lc_ray.cluster.kmeans import kmeans
from lc_ray.cluster.seeding import kmeans_plus_plus
from lc_ray.corpus.labelled import Labelled
from lc_ray.encode.model import ModelSource, find
from lc_ray.point_of_view import fitting
from lc_ray.point_of_view.probe_inputs import INPUTS, Contexts
from lc_ray.run.records import Slot
from lc_ray.store.folder import Folder
from lc_ray.tagger import training


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def within(counts, prefix):
    return sum(count for line, count in counts.items() if line.startswith(prefix))


@pytest.fixture(scope="module")
def study():
    """Sentences of 1 to 9 words, so that some bags of words are empty, with their lengths and their splits."""
    random = np.random.default_rng(0)
    lengths = random.integers(1, 10, 400)
    words = pa.array([[f"w{number}" for number in random.integers(30, size=length)] for length in lengths])
    split = random.choice(3, len(lengths), p=[0.6, 0.2, 0.2])
    return Contexts.of(words, words, np.zeros_like(lengths), split == fitting.TRAIN), lengths, split


@pytest.mark.parametrize("name", INPUTS)
def test_a_probe_scores_as_on_the_cpu(cuda, study, name):
    contexts, lengths, split = study
    inputs, budget = INPUTS[name](contexts), fitting.Budget(16, 32, 5e-3, 40, None)
    expected = fitting.fit(inputs, lengths.astype(np.float32), split, budget, 0, "cpu")
    assert fitting.fit(inputs, lengths.astype(np.float32), split, budget, 0, cuda) == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("name", INPUTS)
def test_a_probes_step_neither_copies_nor_waits(simulated, study, name):
    contexts, lengths, split = study
    counts = []
    for steps in (1, 40, 41):  # the eval split is scored after every 40 steps, and after the last
        simulated.reset()
        budget = fitting.Budget(16, 32, 5e-3, steps, None)
        fitting.fit(INPUTS[name](contexts), lengths % 2, split, budget, 0, "cuda")
        counts.append((simulated.copies.total(), simulated.waits.total()))
    copies, waits = counts[0]
    assert counts == [(copies, waits), (copies, waits), (copies + 2, waits + 2)]


def test_seeding_waits_once_a_centre(simulated):
    x = torch.from_numpy(noise(1000, 8))
    centres = kmeans_plus_plus(x.cuda(), 100, np.random.default_rng(0))
    assert np.array_equal(centres, kmeans_plus_plus(x, 100, np.random.default_rng(0)))
    assert simulated.waits.most_common(1)[0][1] == 99
    assert simulated.waits.total() <= 130  # each pool of candidates costs a few more


def test_counts_repeat_exactly(simulated):
    seen = []
    for _ in range(2):
        simulated.reset()
        kmeans(noise(300, 8), 10, backend="torch", device="cuda")
        seen.append((dict(simulated.launches), dict(simulated.waits), dict(simulated.copies), simulated.memory.peak))
    assert seen[0] == seen[1]
    assert all(seen[0])


def test_a_classifiers_later_passes_neither_copy_nor_wait(simulated, tmp_path):
    slots = [Slot(Folder(str(tmp_path)), name) for name in ("vectors", "targets", "fit")]
    x, y = noise(90, 4), np.arange(90) % 3
    shards = []
    for start in range(0, 90, 30):
        own = slice(start, start + 30)
        targets = pa.table({"concept": y[own], "split": np.zeros(30, np.int8), "unseen": np.zeros(30, bool)})
        shards.append(
            TrainingShard(slots[0].add_part(start, own.stop, x[own]), slots[1].add_part(start, own.stop, targets))
        )
    passes = Passes(slots[2], shards, 3, 4, False, "cuda")
    space = Space(torch.zeros(4, device="cuda"), torch.ones(4, device="cuda"))
    weight, bias = torch.from_numpy(noise(3, 4)).cuda(), torch.zeros(3, device="cuda")
    passes.gradient(space, True, weight, bias)

    simulated.reset()
    loss = passes.gradient(space, True, weight, bias)[0]
    assert not simulated.waits
    assert not simulated.copies
    logits = torch.from_numpy(x @ noise(3, 4).T)
    expected = torch.nn.functional.cross_entropy(logits, torch.from_numpy(y), reduction="sum")
    assert float(loss) == pytest.approx(float(expected), rel=1e-5)


@pytest.mark.parametrize("fine_tune", [False, True])
def test_a_taggers_own_waits_do_not_grow_with_its_steps(simulated, model_dir, tmp_path, fine_tune):
    def sentences(count):
        return Labelled([["the", "city"]] * count, [["DT", "NN"]] * count)

    source, waits = ModelSource(find(model_dir, None, False)), []
    for steps in (1, 5):
        folder = Folder(str(tmp_path / str(steps)))
        data = sentences(steps * training.BATCH_SENTENCES), sentences(4)
        plan = training.TrainingPlan(folder, "work", source, *data, ["DT", "NN"], [1], fine_tune, 1, 1e-3, 0)
        simulated.reset()
        training.train(plan, 0, 1, "cuda", lambda _: None)
        # Transformers itself waits in each forward pass, to see whether the batch is padded.
        waits.append(within(simulated.waits, "tagger/training.py"))
        assert within(simulated.waits, "tagger/features.py") <= (steps + 1 if fine_tune else 0)
    assert waits[0] == waits[1]
