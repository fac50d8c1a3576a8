"""The manual's pages have their promised shape, and the API's docstrings are complete and true."""

import doctest
import inspect
import pkgutil
import re
import shutil
from functools import partial
from pathlib import Path

import planted
import pytest
import tiny

import lc_ray
from lc_ray.point_of_view import fitting

DOCS = Path(__file__).parents[2] / "docs"
LISTED = re.findall(r"^::: (\S+)", (DOCS / "api.md").read_text("utf-8"), re.M)


def resolve(name):
    module, _, attribute = name.rpartition(".")
    return getattr(pkgutil.resolve_name(f"{module}:"), attribute)


def public_functions():
    for name in LISTED:
        item = resolve(name)
        if inspect.isfunction(item):
            yield pytest.param(item, id=name)
            continue
        for attribute, member in inspect.getmembers(item, inspect.isfunction):
            if member.__module__.startswith("lc_ray") and not attribute.startswith("_"):
                yield pytest.param(member, id=f"{name}.{attribute}")


def test_the_reference_lists_every_export():
    assert {f"lc_ray.{name}" for name in lc_ray.__all__} <= set(LISTED)


@pytest.mark.parametrize("function", list(public_functions()))
def test_a_public_function_documents_its_arguments_and_result_with_an_example(function):
    text = inspect.getdoc(function)
    signature = inspect.signature(function)
    arguments = [name for name in signature.parameters if name != "self"]
    assert [name for name in arguments if not re.search(rf"^    \**{name}:", text, re.M)] == []
    assert "Returns:" in text or signature.return_annotation is None
    assert "Raises:" in text or not arguments
    assert ">>> " in text


@pytest.mark.parametrize("page", sorted(path.name for path in DOCS.glob("*.md")))
def test_a_page_starts_with_its_purpose_and_something_to_copy(page):
    title, purpose, *_ = (DOCS / page).read_text("utf-8").split("\n\n")
    assert title.startswith("# ")
    assert not purpose.startswith(("#", "```", "|", "!"))
    assert "```" in "\n".join((DOCS / page).read_text("utf-8").splitlines()[:16])


def run_examples(documented, **names):
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(documented, globs={"lc_ray": lc_ray, **names}):
        runner.run(test)
    assert runner.tries
    assert not runner.failures


@pytest.mark.parametrize("name", ["ward", "InputError", "cluster.ward.memory_needed", "cluster.ward.check_fits"])
def test_the_examples_that_need_no_run(name):
    run_examples(resolve(f"lc_ray.{name}"))


@pytest.fixture
def folder(trained_run, tmp_path, monkeypatch):
    """A folder to work in, with news.txt and a run that has a classifier."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    shutil.copytree(trained_run[0].path, "runs/bert")
    Path("news.txt").write_text("\n".join(tiny.SAMPLE[500:600]), encoding="utf-8")


READING_A_RUN = "compare train_classifier build_bcn export_bcn find_neurons export_labels label_agreement status serve"
READING_A_RUN += " search_bcn diff_bcn score"


@pytest.mark.parametrize(
    "name", [*READING_A_RUN.split(), "find", "import_run", "run_command", "collect_garbage", "estimate_bcn", "estimate"]
)
def test_the_examples_that_read_a_run(folder, name):
    run_examples(getattr(lc_ray, name))


def test_the_example_of_a_sparse_autoencoder(folder):
    shutil.unpack_archive(DOCS.parent / "tests/stored/autoencoders.zip", "unpacked")
    shutil.copytree("unpacked/sparsify_topk/h.1", "saes/layers.2")
    run_examples(lc_ray.compare_sae)


def test_the_examples_of_taggers(folder):
    run_examples(lc_ray.train_tagger)
    run_examples(lc_ray.evaluate_tagger)


def test_the_examples_that_need_a_head(folder, tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    shutil.copytree(planted.sentiment_run(base).path, "runs/sst")
    shutil.copytree(planted.random_run(base, "gpt2", "causal")[0].path, "runs/gpt2")
    planted.write_csv(Path("reviews.csv"), planted.reviews(10))
    for function in (lc_ray.explain, lc_ray.ablate, lc_ray.steer, lc_ray.promoted_words):
        run_examples(function)


def test_the_examples_of_the_study(folder, monkeypatch):
    monkeypatch.setitem(tiny.SIZES, "num_hidden_layers", 12)
    for part in tiny.build("bert"):
        part.save_pretrained("model")
    monkeypatch.setattr(fitting, "quick_budget", lambda _: fitting.Budget(16, 64, 1e-2, 5, None))
    monkeypatch.setattr(lc_ray, "pov", partial(lc_ray.pov, model="model"))
    run_examples(lc_ray.pov.func)
    study = lc_ray.pov(None, "runs/the", progress=False)
    run_examples(type(study), study=study)
