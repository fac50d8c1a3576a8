"""Explanations, promoted words and concepts of sentences on the explorer's pages and in the report."""

from pathlib import Path

import planted
from playwright.sync_api import expect

import lc_ray


def test_a_typed_text_is_explained(visit, serve, sentiment_run):
    page = visit(f"{serve(sentiment_run.path)}#view=explain&layer=1")
    page.fill("[name=text]", "the <u> film was awful")
    page.keyboard.press("Enter")
    expect(page.locator(".prediction")).to_contain_text("NEGATIVE", timeout=60_000)
    expected = lc_ray.explain(sentiment_run, "the <u> film was awful")
    assert page.locator(".token b").all_inner_texts() == [word["word"] for word in expected.words]
    expect(page.locator(".token").last).to_contain_text(f"+{expected.words[-1]['attribution']:.2f}")
    expect(page.locator(".shares").first).to_contain_text("NEGATIVE 100%")
    page.locator(".sense .card").first.click()
    expect(page.locator("dialog .eyebrow")).to_contain_text(f"concept {planted.concept_of(sentiment_run, 'negative')}")
    page.get_by_text("Load the model and show them").click()
    expect(page.locator(".promoted")).to_contain_text("has no head that predicts words")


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
    word = summary[0]["words"][0]
    page.locator("dialog button.word").first.click()
    expect(page.locator("dialog .sentences li").first).to_contain_text(word)
    expect(page.get_by_text("All words")).to_be_visible()
    assert all(word in text.split() for text in page.locator("dialog .sentences li").all_inner_texts())

    page.goto(f"{url}#view=sentence&layer=2&text=the+film+was+{word}")
    expect(page.locator(".token")).to_have_text([f"the film was {word}{summary[0]['name'].replace(',', '')}"])
