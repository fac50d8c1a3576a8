"""The methods paragraph of a report says what the run did, and CITATION.cff agrees with it."""

from pathlib import Path

import tiny
import yaml

import lc_ray
from lc_ray.discovery.report import overview
from lc_ray.run.stored import open_finished
from lc_ray.web import citations


def paragraph_of(run):
    return overview(open_finished(run.path))["methods"]["text"]


def test_the_paragraph_follows_the_settings(discover, model_dir):
    settings = {"sample": 60, "drop_above": 9, "pooling": "last", "normalize": "l2", "threshold": 0.8, "seed": 7}
    run = discover(tiny.SAMPLE[:100], layers=[0, 2], k=5, tagset=["casing", "suffix"], **settings)
    text = paragraph_of(run)
    for expected in [
        "60 sentences",
        "at random from 100",
        "at least 2 times and at most 9 times, which gave",
        f"{run.tokens().num_rows:,} occurrences of {len(run.tokens()['word'].unique())} different words",
        "layers 0 and 2",
        "its last piece",
        "unit length",
        "5 concepts, by exact Ward",
        "at least 80%",
        "suffix and casing",
        "from 99 shuffles, in which whole words",
        "seed was 7",
    ]:
        assert expected in text
    assert model_dir not in text
    assert "by exact Ward linkage on Euclidean" in Path(run.path, "report.html").read_text("utf-8")

    text = paragraph_of(discover(None, unit="sentence", method="kmeans", normalize="none", layers=[1]))
    assert "60 whole sentences" in text
    assert "We clustered the vectors into 5 concepts, by k-means" in text


def test_moses_is_named_only_for_the_text_that_it_split(discover, tmp_path):
    rows = [f"{number}\t{word}\t_\tX\tX\t_\t0\tdep\t_\t_\n" for number, word in enumerate(["the", "city", "fell"], 1)]
    (tmp_path / "a.conllu").write_text("".join(rows) + "\n")
    (tmp_path / "b.txt").write_text("The city rose.\nThe city fell.\n")
    options = {"layers": [0], "k": 2, "keep_all": True, "tagset": "casing"}
    text = paragraph_of(discover(tmp_path / "a.conllu", **options))
    assert "was already split into words" in text
    assert "Moses" not in text
    text = paragraph_of(discover([tmp_path / "a.conllu", tmp_path / "b.txt"], **options))
    assert "The 2 sentences that came as raw text were split into words with the Moses" in text


def test_the_citation_file_has_this_version_and_the_papers_that_reports_cite():
    cited = yaml.safe_load((Path(__file__).parents[2] / "CITATION.cff").read_text("utf-8"))
    assert cited["version"] == lc_ray.__version__
    for paper, reference in zip(cited["references"], (citations.DALVI, citations.SCHUSTER), strict=True):
        authors = citations.in_prose([f"{one['given-names']} {one['family-names']}" for one in paper["authors"]])
        assert reference == f"{authors}. {paper['year']}. {paper['title']}. In {paper['collection-title']}."
