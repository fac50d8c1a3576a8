"""Every command that takes `--device cuda`, on a real or a simulated GPU, against its answer on the CPU."""

import gc
import importlib
import json
import shutil
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pandas as pd
import planted
import pytest
import requests
import tiny
import torch
import transformers
import typer
from scipy.cluster.hierarchy import linkage

import lc_ray
from lc_ray.bench import harness
from lc_ray.cli import app
from lc_ray.cluster import lloyd
from lc_ray.cluster.ward import kernels
from lc_ray.doctor.trial import try_together
from lc_ray.engine.base import Team
from lc_ray.explorer.serve import Explorer
from lc_ray.labels.chat import LocalModel
from lc_ray.point_of_view import fitting

pytestmark = pytest.mark.filterwarnings("error:Ward runs in plain torch")

# A GPU runs the model in float16 unless told otherwise. The tiny model's values are about 1 and at most 4, where
# float16's steps are 0.001 to 0.004, and each of its layers rounds several times.
FLOAT16 = {"rtol": 0, "atol": 0.06}
FLOAT32 = {"rtol": 0, "atol": 5e-4}
IN_FLOAT32 = ["--dtype", "float32", "--store-dtype", "float32"]

COVERED = set()


def covers(command):
    """Mark a test as the one that runs this command."""
    COVERED.add(command)
    return lambda test: test


def commands_with_a_device(group, words=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands_with_a_device(command, (*words, name))
        elif any("--device" in parameter.opts for parameter in command.params):
            yield " ".join((*words, name))


def test_every_command_with_a_device_is_covered():
    # `bench scale` runs in Ray's workers, which aren't simulated. test_ward_spread.py has its CUDA code.
    assert set(commands_with_a_device(typer.main.get_command(app))) == COVERED | {"bench scale"}


@pytest.fixture
def on(cuda, cli, tmp_path):
    """Run a command with `--device`, and return its summary. `{out}` in an argument is that device's own folder.

    The command must use the GPU if it is told to, and only then.
    """

    def call(device, *arguments, needs_gpu=True):
        arguments = [str(argument).replace("{out}", str(tmp_path / device)) for argument in arguments]
        if torch.cuda.memory_allocated():
            gc.collect()  # or else garbage that is freed during the command would hide its use
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        summary = cli(*arguments, "--device", device, "--json").json
        assert (torch.cuda.max_memory_allocated() > before) == (device == "cuda" and needs_gpu)
        return summary

    return call


@pytest.fixture
def on_both(on):
    """Run a command on the CPU and then on the GPU, and return both summaries."""
    return lambda *arguments, **options: [on(device, *arguments, **options) for device in ("cpu", "cuda")]


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(tiny.SAMPLE[500:560]) + "\n", encoding="utf-8")
    return tmp_path / "text.txt"


@pytest.fixture
def vectors(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(40, 12)).astype(np.float32))
    return tmp_path / "x.npy"


def runs(tmp_path):
    return [lc_ray.open_run(tmp_path / device) for device in ("cpu", "cuda")]


def tables(tmp_path, name):
    read = pd.read_csv if name.endswith(".csv") else pd.read_parquet
    return [read(tmp_path / device / name) for device in ("cpu", "cuda")]


def assert_is_wards_tree(tree, x):
    """Compare the heights with SciPy's, since equal vectors may be joined in any order."""
    np.testing.assert_allclose(np.asarray(tree)[:, 2], linkage(x.astype(np.float64), "ward")[:, 2], atol=1e-9)


@covers("run")
@pytest.mark.parametrize(("flags", "tolerance"), [([], FLOAT16), (IN_FLOAT32, FLOAT32)], ids=["float16", "float32"])
def test_run(on_both, text, model_dir, tmp_path, flags, tolerance):
    on_both("run", text, "-o", "{out}", "--model", model_dir, "--layers", 3, "-k", 8, "--tagset", "casing", *flags)
    cpu, gpu = runs(tmp_path)
    assert gpu.tokens().equals(cpu.tokens())
    np.testing.assert_allclose(gpu.vectors(3), cpu.vectors(3), **tolerance)
    assert_is_wards_tree(gpu.tree(3), gpu.vectors(3))


@covers("demo")
def test_demo_standardised_and_by_kmeans_over_shards(on_both, model_dir, tmp_path):
    flags = ["--sample", 60, "--layers", 2, "-k", 4, "--normalize", "standardize", "--tagset", "casing"]
    on_both(
        "demo", "-o", "{out}", "--model", model_dir, *flags, "--method", "kmeans", "--backend", "sharded", *IN_FLOAT32
    )
    cpu, gpu = runs(tmp_path)
    np.testing.assert_allclose(gpu.vectors(2), cpu.vectors(2), **FLOAT32)
    assert (gpu.concepts(2) == cpu.concepts(2)).mean() > 0.98


@covers("cluster")
@pytest.mark.parametrize("method", ["ward", "kmeans"])
def test_cluster(on_both, vectors, tmp_path, method):
    on_both("cluster", vectors, "-o", "{out}", "-k", 5, "--method", method, "--backend", "torch", "--stability", 1)
    pd.testing.assert_frame_equal(*tables(tmp_path, "concepts.parquet"), check_exact=True)


def test_cluster_with_the_triton_kernels(simulated, cli, vectors, tmp_path, monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setattr(kernels, "_WORTH_COMPILING", 2)
    summary = cli("cluster", vectors, "-o", tmp_path / "out", "-k", 5, "--device", "cuda", "--json").json
    np.testing.assert_allclose(pd.read_parquet(summary["tree"]), linkage(np.load(vectors).astype(float), "ward"))
    # The check before the kernels' first use launches each a few times. The tree takes a launch in every round.
    assert max(simulated.kernels.values()) > 10


def test_a_mistake_planted_in_a_command_is_caught(cuda, cli, vectors, tmp_path, monkeypatch):
    nearest = lloyd.nearest
    monkeypatch.setattr(lloyd, "nearest", lambda shard, centres: nearest(shard, centres.cpu()))
    command = ["cluster", vectors, "-k", 5, "--method", "kmeans", "--backend", "torch"]
    assert cli(*command, "-o", tmp_path / "cpu", "--device", "cpu").code == 0
    with pytest.raises(RuntimeError, match="same device"):
        cli(*command, "-o", tmp_path / "cuda", "--device", "cuda")


@covers("import")
def test_import(on_both, tmp_path):
    sentences = [f"the w{number} ran far" for number in range(10)]
    x = np.random.default_rng(0).normal(size=(len(sentences), 1, 4, 6)).astype(np.float32)
    with h5py.File(tmp_path / "activations.hdf5", "w") as file:
        for number, layers in enumerate(x):
            file[str(number)] = layers
        index = json.dumps({sentence: str(number) for number, sentence in enumerate(sentences)})
        file.create_dataset("sentence_to_index", data=[index], dtype=h5py.string_dtype())
    on_both("import", tmp_path / "activations.hdf5", "-o", "{out}", "-k", 3, "--layers", 0)
    cpu, gpu = runs(tmp_path)
    assert np.array_equal(gpu.tree(0), cpu.tree(0))


@covers("compare")
def test_compare(on_both, discover, tmp_path, monkeypatch):
    monkeypatch.setattr("lc_ray.comparison.figures.render", lambda *_: {})
    settings = {"layers": [1], "tagset": "casing", "method": "kmeans", "backend": "torch", "device": "cpu"}
    sides = [discover(tiny.SAMPLE[:15], tmp_path / f"k{k}", k=k, **settings).path for k in (4, 6)]
    on_both("compare", *sides, "-o", "{out}", "--stability", 1)
    pd.testing.assert_frame_equal(*tables(tmp_path, "matches.csv"), check_exact=True)


@covers("find")
def test_find(on_both, own_run, tmp_path):
    (tmp_path / "examples.txt").write_text("The [bank] fell.\nA [firm] rose on Monday.\n")
    cpu, gpu = on_both("find", own_run, "--examples", tmp_path / "examples.txt")
    assert gpu["fits"][0]["concepts"] == cpu["fits"][0]["concepts"]


@covers("pov")
def test_pov(on_both, text, model_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "quick_budget", lambda _: fitting.Budget(16, 64, 1e-2, 5, None))
    monkeypatch.setattr("lc_ray.point_of_view.figures.render", lambda *_: {})
    flags = ["--mask", "random", "--layers", 2, "--max-k", 2, "--probes", "bow", *IN_FLOAT32]
    on_both("pov", text, "-o", "{out}", "--model", model_dir, *flags)
    pd.testing.assert_frame_equal(*tables(tmp_path, "scores.csv"), atol=5e-3)


@covers("serve")
def test_serve(on_both, trained_run, monkeypatch):
    answers = []
    serve = Explorer.run

    def read_one_sentence(explorer):
        with mock.patch.object(Explorer, "run", serve), explorer.in_thread() as url, requests.Session() as client:
            client.trust_env = False
            reply = client.post(f"{url}api/read", json={"layer": 3, "text": "The bank fell, again."}, timeout=60)
        answers.append(pd.DataFrame(reply.json()["words"]))

    monkeypatch.setattr(Explorer, "run", read_one_sentence)  # instead of serving until Ctrl-C
    monkeypatch.setattr("lc_ray.explorer.site.Site.prepare", lambda *_: None)
    on_both("serve", trained_run[0].path, "--port", 0)
    pd.testing.assert_frame_equal(*answers, **FLOAT16)


@covers("sae")
def test_sae(on_both, trained_run, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/autoencoders.zip", tmp_path)
    checkpoint = (tmp_path / "sparsify_topk/h.1").rename(tmp_path / "layers.2")
    cpu, gpu = on_both("sae", trained_run[0].path, checkpoint, "-o", "{out}")
    assert gpu["best_matches"] == cpu["best_matches"] != []


@covers("score")
def test_score(on_both, tmp_path_factory, tmp_path, monkeypatch):
    monkeypatch.setattr("lc_ray.scoring.figures.render", lambda *_: {})
    monkeypatch.setattr("lc_ray.scoring.methods.DRAWS", 1)
    monkeypatch.setattr("lc_ray.scoring.methods._MULTIPLES_OF_K", [1])
    monkeypatch.setattr("lc_ray.scoring.rebuilding._ROUNDING", -np.inf)  # A random model's loss may fall with zeros.
    run = planted.random_run(tmp_path_factory.getbasetemp(), "gpt2", "causal")[0]
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/autoencoders.zip", tmp_path)
    table = planted.write_csv(tmp_path / "a.csv", [(text, " and " in text) for text in tiny.SAMPLE[40:100]])
    inputs = ["--detection", table, "--probing", table, "--sae", tmp_path / "topk", "--sentences", 9]
    cpu, gpu = on_both("score", run.path, *inputs, "-o", "{out}")
    assert len({row["measure"] for row in cpu["scores"]}) == 6
    pd.testing.assert_frame_equal(pd.DataFrame(gpu["scores"]), pd.DataFrame(cpu["scores"]), rtol=1e-2, atol=1e-2)
    tables = [run.features("The city fell", device=device) for device in ("cpu", "cuda")]
    np.testing.assert_allclose(*(np.stack(table["scores"].to_numpy()) for table in tables), **FLOAT16)


@covers("labels suggest")
def test_labels_suggest(on, own_run, tmp_path, monkeypatch):
    tokenizer = tiny.byte_level(False)
    tokenizer.chat_template = "{{ messages[0].content }}</s>"
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**tiny.SIZES, vocab_size=len(tokenizer), initializer_range=0.2)
    for part in (tokenizer, transformers.LlamaForCausalLM(config)):
        part.save_pretrained(tmp_path / "chat")
    replies = {"cpu": [], "cuda": []}
    likelihoods = {}
    ask = LocalModel.__call__

    def ask_briefly(model, prompt, most_pieces):
        replies[device].append(ask(model, prompt, 4))
        replies[device].append(model.finish_line("Some:", 3))
        likelihoods[device] = model.log_likelihoods("Some:", ["a", "harbour"])
        return ""

    monkeypatch.setattr(LocalModel, "__call__", ask_briefly)
    for device in replies:
        run = shutil.copytree(own_run, tmp_path / device)
        on(device, "labels", "suggest", run, "--model", tmp_path / "chat", "--sample", 1, "--prompt", "chat")
    assert replies["cuda"] == replies["cpu"]
    assert replies["cuda"][0]
    assert likelihoods["cuda"] == pytest.approx(likelihoods["cpu"], abs=1e-2)


@covers("bcn train")
def test_bcn_train(on, discover, text, tmp_path):
    run = discover(text, layers=[3], k=4, tagset="casing", keep_all=True, device="cpu")
    said = []
    for device in ("cpu", "cuda"):
        copy = shutil.copytree(run.path, tmp_path / device)
        on(device, "bcn", "train", copy)
        said.append(lc_ray.open_run(copy).assign(tiny.SAMPLE[:5], device="cpu").to_pandas())
    # Each fit stops within the solver's tolerance of the one optimum.
    assert (said[0]["concept"] == said[1]["concept"]).mean() > 0.98
    np.testing.assert_allclose(said[1]["confidence"], said[0]["confidence"], atol=0.03)


@covers("bcn build")
@pytest.mark.parametrize(("dtype", "tolerance"), [("auto", FLOAT16), ("float32", FLOAT32)])
def test_bcn_build(on_both, trained_run, text, tmp_path, dtype, tolerance):
    # Rounding to float16 can take a word across the limit of what is known.
    flags = ["--threshold", 0.6, "--dtype", dtype, "--words", "known" if dtype == "float32" else "all"]
    on_both("bcn", "build", trained_run[0].path, text, "-o", "{out}", *flags)
    cpu, gpu = tables(tmp_path, "instances")
    both = cpu.merge(gpu, "outer", ["sentence_id", "position", "word", "concept"], suffixes=("_cpu", "_gpu"))
    # A word that only one of them keeps must be at the threshold.
    both = both.fillna({"confidence_cpu": 0.6, "confidence_gpu": 0.6})
    np.testing.assert_allclose(both["confidence_gpu"], both["confidence_cpu"], **tolerance)
    assert len(gpu) > 300


@covers("bcn show")
def test_bcn_show(on_both, trained_run, tmp_path):
    lc_ray.pack_concepts(trained_run[0], tmp_path / "a.lcpack")
    cpu, gpu = (
        pd.DataFrame(shown["words"]) for shown in on_both("bcn", "show", tmp_path / "a.lcpack", tiny.SAMPLE[600])
    )
    np.testing.assert_allclose(gpu["confidence"], cpu["confidence"], **FLOAT16)
    assert (gpu["concept"] == cpu["concept"])[cpu["confidence"] > 0.6].all()


@covers("reproduce")
def test_reproduce(on_both, text, model_dir):
    flags = ["--parts", "table1", "--samples", 1, "-k", 4, "--no-causes", "--model", model_dir, "--dtype", "float32"]
    cpu, gpu = on_both("reproduce", text, "-o", "{out}", *flags)
    assert gpu["sections"] == cpu["sections"]


@covers("bcn neurons")
def test_bcn_neurons(on_both, trained_run, text, tmp_path):
    lc_ray.build_bcn(trained_run[0], text, tmp_path / "bcn", threshold=0.6, device="cpu", progress=False)
    flags = ["--tag", "casing:title", "--size", 100, "--layers", 0]
    cpu, gpu = on_both("bcn", "neurons", tmp_path / "bcn", "-o", "{out}", *flags)
    assert gpu["instances"] == cpu["instances"]
    weights = [table.sort_values(["layer", "neuron"])["weight"] for table in tables(tmp_path, "neurons.csv")]
    np.testing.assert_allclose(*weights, **FLOAT16)


@pytest.mark.parametrize("unit", ["sentence", "phrase"])
def test_run_with_other_units_and_the_models_predictions(on_both, tmp_path, unit):
    model = planted.saved(planted.sentiment_model(), tmp_path / "model")
    corpus = planted.write_csv(tmp_path / "reviews.csv", planted.reviews(12))
    flags = ["--unit", unit, "--tagset", "prediction", "--layers", 2, "-k", 2]
    on_both("run", corpus, "-o", "{out}", "--model", model, *flags)
    cpu, gpu = runs(tmp_path)
    np.testing.assert_allclose(gpu.vectors(2), cpu.vectors(2), **FLOAT16)
    assert gpu.tags("prediction").equals(cpu.tags("prediction"))


@pytest.fixture
def with_head(tmp_path_factory):
    """Give the folder of a run whose model has a head for a task."""
    base = tmp_path_factory.getbasetemp()
    return lambda task: planted.random_run(base, "gpt2" if task == "causal" else "bert", task)[0].path


@covers("explain")
@pytest.mark.parametrize("task", ["sequence", "token"])
def test_explain(on_both, with_head, task):
    cpu, gpu = on_both("explain", with_head(task), "The bank fell.", "--assign", "nearest", "--steps", 4, "--top", 1)
    assert gpu["prediction"] == cpu["prediction"]
    pd.testing.assert_frame_equal(pd.DataFrame(gpu["words"]), pd.DataFrame(cpu["words"]), atol=5e-3)


@covers("ablate")
@pytest.mark.parametrize("task", ["sequence", "masked"])
def test_ablate(on_both, with_head, text, tmp_path, tmp_path_factory, monkeypatch, task):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    arguments = [with_head(task), "--layer", 2, "--assign", "nearest"]
    if task == "sequence":
        arguments = [planted.sentiment_run(tmp_path_factory.getbasetemp()).path, "--layer", 1]
        planted.write_csv(text, planted.reviews(3), ("text", "label"))
        arguments += ["--read-as", "csv"]
    on_both("ablate", *arguments, text, "-o", "{out}", "--sample", 3)
    by_concept = [table.sort_values("concept", ignore_index=True) for table in tables(tmp_path, "effects.parquet")]
    pd.testing.assert_frame_equal(*(table[["concept", "effect", "control"]] for table in by_concept), atol=5e-4)


def test_a_steering_experiment(on_both, with_head, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    (tmp_path / "prompts.txt").write_text("The bank\nHe said that the\n")
    options = ["--concepts", 1, "--strengths", "1,2", "--samples", 2, "--length", 3]
    on_both("steer", with_head("causal"), tmp_path / "prompts.txt", "-o", "{out}", *options)
    pd.testing.assert_frame_equal(*tables(tmp_path, "texts.parquet"), atol=1e-3)


def test_ablating_an_outcome(on_both, with_head, text, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    options = ["--concepts", "0-2", "--together", "--outcome", "the bank", "--against", "a", "--sample", 3]
    on_both("ablate", with_head("causal"), text, "--layer", 2, "--assign", "nearest", "-o", "{out}", *options)
    cpu, gpu = (table[["effect", "control"]] for table in tables(tmp_path, "effects.parquet"))
    pd.testing.assert_frame_equal(cpu, gpu, atol=5e-4)


@covers("doctor")
def test_the_doctors_trial(cuda):
    """The command runs this in Ray's workers, which aren't simulated. A wrong sum or tree would raise an error."""
    found = try_together(Team(0, 1, "cuda"), lambda _: None)
    assert (found["device"], found["tree_vectors"]) == ("cuda", 100)


@covers("steer")
@pytest.mark.parametrize(("task", "prompt"), [("causal", "The bank"), ("masked", "The ___ fell")])
def test_steer(on_both, with_head, task, prompt):
    cpu, gpu = on_both("steer", with_head(task), prompt, "--layer", 2, "--concept", 1, "--samples", 2, "--length", 3)
    assert gpu["steered"]["texts"] == cpu["steered"]["texts"]
    assert gpu["steered"]["perplexity"] == pytest.approx(cpu["steered"]["perplexity"], rel=1e-3)


@covers("tagger train")
@covers("tagger eval")
@pytest.mark.parametrize("flags", [["--layers", 0, "--epochs", 8], ["--fine-tune", "--epochs", 8]], ids=["head", "all"])
def test_tagger(on, on_both, model_dir, tmp_path, flags):
    tags = {"the": "DT", "a": "DT", "of": "IN", "said": "VBD", "city": "NN"}
    sentences = np.random.default_rng(0).choice(list(tags), (70, 4))
    file = tmp_path / "tagged.conll"
    file.write_text("\n".join("".join(f"{word} {tags[word]}\n" for word in words) for words in sentences))
    on("cuda", "tagger", "train", file, "-o", "{out}", "--model", model_dir, "--learning-rate", 0.005, *flags)
    # A GPU draws other dropout masks, so the weights can't be compared. The tags follow from the words.
    cpu, gpu = on_both("tagger", "eval", tmp_path / "cuda", file)
    assert gpu["accuracy"] == pytest.approx(cpu["accuracy"], abs=0.02)
    assert gpu["accuracy"] > 0.8


class TestBenchmarks:
    """A benchmark's times mean nothing here, but each also reports a result."""

    @pytest.fixture
    def bench(self, on_both, monkeypatch):
        """Run a benchmark on both devices, and return both lists of rows. Its contenders stay in this process."""

        def measure(function, caps, **arguments):
            return function(**json.loads(json.dumps(arguments))) | {"status": harness.OK, "peak_bytes": 1}

        def call(name, *flags, **options):
            module = importlib.import_module(f"lc_ray.bench.{'bcn' if name == 'classifier' else name}")
            monkeypatch.setattr(module, "measure", measure)
            monkeypatch.setattr("lc_ray.bench.record._plot", lambda *_: {})
            return [summary["rows"] for summary in on_both("bench", name, *flags, "-o", "{out}", **options)]

        return call

    @covers("bench cluster")
    def test_cluster(self, bench):
        cpu, gpu = bench("cluster", "--sizes", 30, "--backends", "torch")
        assert [row["error"] for row in gpu] == [row["error"] for row in cpu]

    @covers("bench extract")
    def test_extract(self, bench, text, model_dir):
        _, gpu = bench("extract", text, "--model", model_dir, "--sizes", 8)
        assert 0 < gpu[2]["difference"] < 0.01  # from one sentence at a time, relative to the vectors' size

    @covers("bench pipeline")
    def test_pipeline(self, bench, text, model_dir):
        cpu, gpu = bench("pipeline", text, "--model", model_dir, "--sizes", 20, "--dtype", "float32")
        assert gpu[0]["occurrences"] == cpu[0]["occurrences"]
        assert gpu[1]["agreement"] > 0.9

    @covers("bench classifier")
    def test_classifier(self, bench, monkeypatch):
        monkeypatch.setattr("lc_ray.bench.bcn.K", 3)
        monkeypatch.setattr("lc_ray.bench.bcn.WIDTH", 8)
        cpu, gpu = bench("classifier", "--sizes", 1600)
        assert gpu[0]["accuracy"] == pytest.approx(cpu[0]["accuracy"], abs=0.01)

    @covers("bench bcn")
    def test_bcn(self, bench, trained_run, text):
        cpu, gpu = bench("bcn", trained_run[0].path, text, "--sizes", 8)
        for on_cpu, on_gpu in zip(cpu[:2], gpu[:2], strict=True):
            assert on_gpu["instances"] == pytest.approx(on_cpu["instances"], abs=2)

    def test_a_contender_in_a_process_of_its_own_has_a_gpu_too(self, cuda, vectors, tmp_path):
        from lc_ray.bench.clusterers import timed

        paths = {"vectors": str(vectors), "labels": str(tmp_path / "labels.npy")}
        row = harness.measure(
            timed, harness.Caps(200, 2**40), method="kmeans", backend="torch", k=3, device=cuda, **paths
        )
        assert row["status"] == harness.OK
        assert row["peak_gpu_bytes"] >= np.load(vectors).nbytes
