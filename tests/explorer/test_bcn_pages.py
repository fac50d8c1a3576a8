"""Searching and comparing a BCN in the explorer."""

import csv
import shutil

import pytest
import requests
import tiny
from playwright.sync_api import expect

import lc_ray
from lc_ray.explorer.serve import open_explorer
from lc_ray.explorer.settings import ServeSettings

LINKED = "See [[Wiki]] <u>and</u> the bank on Monday."


@pytest.fixture(scope="module")
def built(trained_run, tmp_path_factory):
    """A run with a label, and its BCN of three years. The last year's texts are numbers."""
    folder = tmp_path_factory.mktemp("served")
    run = lc_ray.open_run(shutil.copytree(trained_run[0].path, folder / "run"))
    run.label(3, 0, "SEM:first")
    rows = [(text, 2018 + number % 2) for number, text in enumerate(tiny.SAMPLE[500:620])]
    rows += [(f"{number} , " * 8, 2020) for number in range(60)]
    with (folder / "news.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "year"), (LINKED, 2018), *rows])
    lc_ray.build_bcn(run, folder / "news.csv", folder / "bcn", threshold=0.3, words="all", progress=False)
    return run, folder / "bcn"


@pytest.fixture(scope="module")
def url(built):
    with open_explorer(str(built[1]), ServeSettings(port=0)).in_thread() as address:
        yield address


def post(url, route, **body):
    with requests.Session() as session:
        session.trust_env = False
        return session.post(f"{url}api/bcn/{route}", json={"layer": 3, **body}, timeout=60).json()


def in_brackets(pieces):
    return "".join(f"[[{text}]]" if is_marked else text for text, is_marked in pieces)


@pytest.mark.parametrize(
    ("typed", "asked"),
    [
        ("sem", {"label": "SEM"}),
        ("label:SEM:first ", {"label": "SEM:first"}),
        ("#2 any, three, words", {"concept": 2}),
        ("The [[bank]] fell.", {"like": "The [[bank]] fell."}),
        ("The [bank] fell.", {"like": "The [[bank]] fell."}),
    ],
)
def test_a_search_finds_what_the_command_does(url, built, typed, asked):
    expected = lc_ray.search_bcn(built[1], top=100, progress=False, **asked)["hits"]
    hits = post(url, "search", sought=typed)["hits"]
    assert [hit | {"marked": in_brackets(hit["marked"])} for hit in hits] == expected != []


@pytest.mark.parametrize("typed", ["SEM:frist", "#99", "a [[b"])
def test_an_error_names_no_flag(url, typed):
    assert "--" not in post(url, "search", sought=typed)["error"]


def test_a_label_that_is_given_meanwhile_is_found(url, built):
    assert "No concept has the label" in post(url, "search", sought="LEX:new")["error"]
    built[0].label(3, 5, "LEX:new")
    assert post(url, "search", sought="LEX:new")["target"] == "label LEX:new"


def test_a_comparison_leads_to_a_search_and_that_to_a_concept(visit, url, built, tmp_path):
    expected = lc_ray.diff_bcn(built[1], tmp_path, by="year", progress=False)
    page = visit(f"{url}#view=compare")
    page.locator(".invitation >> text=By year").click()
    expect(page.locator(".lead")).to_contain_text(f"{expected['differing_concepts']} of the 12 concepts")
    expect(page.locator(".odds")).to_have_count(len(expected["concepts"] + expected["labels"]))
    for year in ("2018", "2020"):
        page.get_by_label(year).check()
    page.locator("text=Compare only the ticked groups").click()
    expect(page.locator(".groups tbody tr")).to_have_count(2)
    page.locator(".part .results a").last.click()
    page.locator("text=See the concept").click()
    expect(page.locator("dialog .cloud").first).to_be_visible()


def test_a_text_with_brackets_or_markup_stays_as_it_is(visit, url):
    page = visit(f"{url}#view=search")
    page.locator("[name=sought]").fill("See Wiki and the bank on Monday.")
    page.keyboard.press("Enter")
    expect(page.locator(".hits li").first).to_be_visible()
    while page.locator(".more").is_visible():
        page.locator(".more").click()
    assert LINKED in page.locator(".hits p").all_text_contents()
    assert page.locator("u").count() == 0


def test_a_bcn_from_a_pack_is_served_without_a_run(visit, serve, built, tmp_path):
    lc_ray.pack_concepts(built[0], tmp_path / "own.lcpack", all_words=True)
    assert lc_ray.open_pack(tmp_path / "own.lcpack").concepts["name"] == built[0].summary(3)["name"]
    lc_ray.build_bcn(tmp_path / "own.lcpack", tiny.SAMPLE[:40], tmp_path / "bcn", threshold=0.3, progress=False)
    page = visit(serve(tmp_path / "bcn"))
    expect(page.locator(".topbar a")).to_have_text(["BCN"])
    page.locator(".invitation a").first.click()
    expect(page.locator(".hits mark").first).to_be_visible()
    page.locator(".tabs >> text=Compare").click()
    expect(page.locator(".empty")).to_contain_text("no groups to compare")


def test_a_bcn_whose_run_has_moved_is_served_beside_that(serve, own_run, tmp_path):
    lc_ray.build_bcn(own_run, tiny.SAMPLE[500:520], tmp_path / "bcn", threshold=0.3, progress=False)
    moved = own_run.rename(tmp_path / "moved")
    with pytest.raises(lc_ray.InputError, match="lc-ray serve RUN --bcn"):
        serve(tmp_path / "bcn")
    assert post(serve(moved, bcn=str(tmp_path / "bcn")), "search", sought="#0")["kind"] == "concept"
