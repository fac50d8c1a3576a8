"""Explanations, promoted words and concepts of sentences on the explorer's pages and in the report."""

import re
from pathlib import Path

import planted
import pytest
from playwright.sync_api import expect

import lc_ray
from lc_ray.discovery.report import report_data
from lc_ray.explanation.explaining.explainer import Explainer


def test_a_typed_text_is_explained(visit, serve, sentiment_run):
    page = visit(f"{serve(sentiment_run.path)}#view=explain&layer=1")
    page.fill("[name=text]", "the <u> film was awful")
    page.keyboard.press("Enter")
    expect(page.locator(".lead")).to_contain_text("The model says “NEGATIVE”", timeout=60_000)
    expected = lc_ray.explain(sentiment_run, "the <u> film was awful")
    expect(page.locator(".lead")).to_contain_text(f"“awful”, which belongs to the concept {expected.top[0]['name']}.")
    expect(page.locator(".check")).to_contain_text("passes its own check")
    doubtful = [word["word"] for word in expected.words if word["concept"] is not None and word["confidence"] < 0.97]
    assert page.locator(".token.doubtful b").all_inner_texts() == doubtful != []
    assert page.locator(".token b").all_inner_texts() == [word["word"] for word in expected.words]
    expect(page.locator(".token").last).to_contain_text(f"+{expected.words[-1]['attribution']:.2f}")
    expect(page.locator(".shares").first).to_contain_text(re.compile(r"NEGATIVE\s*100%"))
    page.locator(".sense .card").first.click()
    expect(page.locator("dialog .eyebrow")).to_contain_text(f"concept {planted.concept_of(sentiment_run, 'negative')}")
    assert page.evaluate("modelHead()")["kind"] == "text classifier"
    expect(page.locator(".promoted")).to_be_empty()


def test_explain_offers_examples_that_suit_the_models_head(visit, serve, random_run):
    run, *_ = random_run("bert", "masked")
    page = visit(f"{serve(run.path)}#view=explain")
    expect(page.locator(".invitation a").first).to_contain_text("[MASK]")
    page.locator(".invitation a").first.click()
    expect(page.locator(".lead")).to_contain_text("The model fills the blank with", timeout=60_000)


@pytest.mark.parametrize(
    ("top", "random", "verdict"),
    [(0.5, 0.1, "passed"), (0.1, 0.35, "failed"), (-0.1, -0.3, "failed"), (0.0002, 0.0001, "unclear")],
)
def test_an_explanation_says_whether_it_passes_its_own_check(sentiment_run, monkeypatch, top, random, verdict):
    monkeypatch.setattr(Explainer, "_faithfulness", lambda *_: {"removed": 1, "top": top, "random": random})
    found = lc_ray.explain(sentiment_run, "the film was awful")
    assert found.faithfulness["verdict"] == verdict
    assert ("fails its own check" in found._repr_html_()) == (verdict == "failed")


def test_a_concepts_page_shows_the_words_that_it_promotes(visit, serve, random_run):
    run, *_ = random_run("bert", "masked")
    page = visit(f"{serve(run.path)}#layer=3&concept=2")
    page.get_by_text("Load the model and show them").click()
    expect(page.locator(".promoted .tag")).to_have_text(lc_ray.promoted_words(run, 3, 2)["word"].to_pylist())


def test_concepts_of_sentences_are_shown_by_their_keywords(visit, serve, sentiment_run, tmp_path):
    texts = [text for text, _ in planted.reviews(60)]
    run = lc_ray.discover(texts, tmp_path, model=sentiment_run.settings["model"], unit="sentence", layers=[2], k=2)
    summary = run.summary(2).to_pylist()
    url = serve(run.path)
    for address in (Path(run.path, "report.html").as_uri(), url):
        page = visit(f"{address}#layer=2&concept=0")
        expect(page.locator("#concept-name")).to_have_text(summary[0]["name"])
        expect(page.locator("dialog .size").first).to_have_text(f"{summary[0]['size']} sentences")
    report = report_data(run._stored)
    assert report["leftOut"] == []
    listed = {word for concept in report["layers"][0]["concepts"] for word, _ in concept["words"]}
    assert listed == {word for text in texts for word in text.split()}
    word = summary[0]["words"][0]
    page.locator("dialog button.word").first.click()
    expect(page.locator("dialog .sentences mark").first).to_have_text(word)
    expect(page.get_by_text("All words")).to_be_visible()
    assert all(word in text.split() for text in page.locator("dialog .sentences li").all_inner_texts())

    page.goto(f"{url}#view=sentence&layer=2&text=the+film+was+{word}")
    expect(page.locator(".token")).to_have_text([f"the film was {word}{summary[0]['name'].replace(',', '')}"])
