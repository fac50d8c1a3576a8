"""Browsing in the explorer, in headless Chromium, over a good connection and a bad one."""

import re
from collections import Counter

import pytest
import tiny
from playwright.sync_api import expect

import lc_ray
from lc_ray.explorer.serve import open_explorer
from lc_ray.explorer.settings import ServeSettings
from lc_ray.labels.answers import Answer
from lc_ray.labels.store import LabelStore
from lc_ray.store.folder import Folder

MARKUP = "<img/src=x><u>"


@pytest.fixture(scope="module")
def url(news_run):
    with open_explorer(news_run.path, ServeSettings(port=0)).in_thread() as address:
        yield address


def listed(page):
    return [int(text[1:]) for text in page.locator("#concepts .card .id").all_inner_texts()]


def hold(page, route):
    """Keep a route's requests waiting, and return the list that they gather in."""
    held = []
    page.route(f"**/api/{route}?*", lambda request: held.append(request))
    return held


def wait_for(page, condition):
    while not condition():
        page.evaluate("new Promise(requestAnimationFrame)")


def test_browsing_by_keyboard(visit, url, news_run):
    page, summary = visit(url), news_run.summary(2).to_pylist()
    expect(page.locator(".card")).to_have_count(24)
    page.keyboard.press("[")
    expect(page.locator(".status")).to_contain_text("150 concepts at layer 2")
    page.keyboard.press("/")
    page.keyboard.type("said")
    expect(page.locator(".card")).to_have_count(sum(any("said" in w.lower() for w in row["words"]) for row in summary))
    page.locator(".card").first.press("Enter")
    expect(page.locator("dialog mark").first).to_be_visible()
    name = page.locator("dialog h2").inner_text()
    page.reload()
    expect(page.locator("dialog h2")).to_have_text(name)
    page.locator("h4:text('Their parent') + .cards .card").click()
    expect(page.locator("dialog .eyebrow")).to_contain_text("a branch of the tree")
    page.locator("dialog .flow a").last.click()
    expect(page.locator("dialog .eyebrow")).to_contain_text("Layer 3 · concept")
    page.keyboard.press("Escape")
    page.locator("[name=q]").fill("")
    page.locator("[name=k]").fill("7")
    page.keyboard.press("Enter")
    expect(page.locator("#concepts .card")).to_have_count(7)

    page.locator("#concepts").press("2")
    expect(page.locator(".map circle")).to_have_count(150)
    page.locator(".names a").last.click()
    page.locator("dialog button.word").first.click()
    page.locator("text=The senses of").click()
    expect(page.locator(".sense mark").first).to_be_visible()
    page.keyboard.press("4")
    page.locator("[name=text]").fill("The bank fell.")
    page.keyboard.press("Enter")
    expect(page.locator(".token b")).to_have_text(["The", "bank", "fell", "."])
    expect(page.locator("figcaption")).to_contain_text("whose mean vector is nearest")
    page.locator(".topbar >> text=Browse").click()
    page.locator(".tabs >> text=Alignment").click()
    expect(page.locator(".scores tbody tr")).to_have_count(4)


def test_slow_requests_repeat_nothing_and_mix_nothing(visit, url):
    page = visit(f"{url}#sort=size")
    expected = page.request.get(f"{url}api/concepts?layer=3&sort=size&limit=48").json()["concepts"]
    expect(page.locator(".card")).to_have_count(24)
    held = hold(page, "concepts")
    page.locator(".more").dblclick()
    wait_for(page, lambda: held)
    held[0].continue_()
    expect(page.locator(".card")).to_have_count(48)
    assert len(held) == 1 and listed(page) == [card["concept"] for card in expected]

    # A page of layer 3 and the list of layer 2 both arrive after the list of layer 1.
    page.locator(".more").click()
    page.keyboard.press("[")
    page.keyboard.press("[")
    wait_for(page, lambda: len(held) == 4)
    expect(page.locator("#concepts .body")).to_have_attribute("inert", "")
    for request in reversed(held[1:]):
        with page.expect_request_finished():
            request.continue_()
    expect(page.locator(".status")).to_contain_text("at layer 1")
    assert [
        href for href in page.eval_on_selector_all(".card", "all => all.map(a => a.hash)") if "layer=1" not in href
    ] == []
    expect(page.locator(".card")).to_have_count(24)


@pytest.mark.parametrize(
    ("fragment", "route", "content"),
    [
        ("", "run", ".card"),
        ("view=map", "map", ".map"),
        ("view=word&word=the", "word", ".sense"),
        ("view=sentence&text=Hi", "read", ".token"),
        ("concept=1", "concept", "dialog .cloud"),
        ("concept=1", "relatives", "dialog .card"),
    ],
)
def test_every_view_recovers_from_dropped_requests(visit, url, fragment, route, content):
    page = visit("about:blank")
    page.clock.install()
    pattern = re.compile(rf"/api/{route}(\?|$)")
    page.route(pattern, lambda request: request.abort())
    page.goto(f"{url}#{fragment}")
    while not page.locator(".failure").count():
        page.clock.run_for(600)
    expect(page.locator(content)).to_have_count(0)
    page.unroute(pattern)
    if route == "run":
        page.locator(".retry").click()
    else:
        page.clock.run_for(10_000)  # the page finds by itself that the server is back
    expect(page.locator(content).first).to_be_visible()


def test_a_failed_change_of_layer_leaves_nothing_of_the_old_one(visit, url):
    page = visit(url)
    expect(page.locator(".card")).to_have_count(24)
    page.route("**/api/concepts?*", lambda request: request.fulfill(status=502, body="Bad gateway"), times=3)
    page.keyboard.press("[")
    expect(page.locator(".failure")).to_contain_text("502")
    expect(page.locator(".card, .more")).to_have_count(0)
    page.locator(".retry").click()
    expect(page.locator(".status")).to_contain_text("at layer 2")


def test_the_maps_names_open_their_concepts_and_its_zoom_stays(visit, url, news_run):
    page, names = visit(f"{url}#view=map&k=7", has_touch=True), news_run.summary(3)["name"].to_pylist()
    expect(page.locator(".note")).to_contain_text("Your trial K of 7 applies only")
    expect(page.locator(".names text").first).to_be_visible()
    under_each_name = """texts => texts.map((text) => {
        text.scrollIntoView({block: "center"});
        const box = text.getBoundingClientRect();
        const link = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2).closest("a");
        return [text.textContent, new URLSearchParams(link.href.baseVal).get("concept")];
    })"""
    found = page.eval_on_selector_all(".names text", under_each_name)
    assert len(found) > 20 and all(names[int(concept)].startswith(text) for text, concept in found)

    def spread():
        places = page.eval_on_selector_all(".map circle", "all => all.map(dot => dot.cx.baseVal.value)")
        return max(places) - min(places)

    whole, fingers = spread(), page.context.new_cdp_session(page)
    for kind, apart in (("touchStart", 50), ("touchMove", 100), ("touchMove", 150), ("touchEnd", None)):
        points = [{"x": 600 + side * apart, "y": 400, "id": side + 1} for side in (-1, 1)] if apart else []
        fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    wait_for(page, lambda: spread() > 2.9 * whole)
    page.locator("[name=q]").fill("#5")
    expect(page.locator(".map-hits")).to_contain_text("1 of 150")
    wait_for(page, spread)
    assert spread() == pytest.approx(3 * whole, rel=0.02)


def test_the_map_keeps_its_zoom_in_the_address_and_reaches_hits_off_the_screen(visit, url):
    points = visit(url).request.get(f"{url}api/map?layer=3").json()["points"]
    far = max(points, key=lambda point: point["x"] + point["y"])
    page = visit(f"{url}#view=map&q=%23{far['concept']}&zoom=6,0,0")
    expect(page.locator(".map-legend a")).to_have_count(8)
    expect(page.locator(".names text")).to_have_count(0)
    page.locator("text=1 off the screen").click()
    expect(page.locator(".names text")).to_have_text([far["name"][:32]])
    expect(page).to_have_url(re.compile(r"zoom=5\.00,0\.[5-9]"))

    def place():
        return page.locator(".map circle:not(.faint)").bounding_box()

    before = place()
    page.reload()
    expect(page.locator(".names text")).to_have_count(1)
    assert place() == pytest.approx(before, abs=1)


def test_a_concept_opens_beside_the_map_and_keeps_its_chosen_word(visit, url):
    page = visit(f"{url}#view=map&q=said", viewport={"width": 1280, "height": 500})
    page.locator(".map-hits a").first.click()
    expect(page.locator("dialog .sentences mark").first).to_have_text("said")
    map_box = page.locator(".map").bounding_box()
    assert map_box["x"] + map_box["width"] <= page.locator("dialog").bounding_box()["x"]
    expect(page.locator("dialog:modal")).to_have_count(0)
    expect(page.locator("circle.chosen")).to_have_count(1)

    last = page.locator("dialog button.word:not(.found)").last
    word = last.inner_text()
    last.click()
    expect(page.locator("dialog .sentences mark").first).to_have_text(word)
    expect(page.locator("dialog .sentences mark").first).to_be_in_viewport()
    page.reload()
    expect(page.locator("dialog .word.chosen")).to_have_text(word)
    expect(page.locator("dialog .sentences mark").first).to_have_text(word)
    page.keyboard.press("Escape")
    expect(page.locator("dialog[open], circle.chosen")).to_have_count(0)


def test_asking_again_keeps_the_answer_that_is_on_its_way(visit, url):
    page = visit("about:blank")
    page.clock.install()
    held = hold(page, "word")
    page.goto(f"{url}#view=word&word=the")
    wait_for(page, lambda: held)
    page.clock.run_for(9000)
    page.locator("text=Ask again").click()
    wait_for(page, lambda: len(held) == 2)
    held[0].continue_()
    expect(page.locator(".sense").first).to_be_visible()
    held[1].continue_()
    page.clock.run_for(9000)
    expect(page.locator("text=Ask again")).to_have_count(0)


def test_an_error_that_cannot_pass_offers_no_button_and_nothing_is_cut(visit, url):
    page = visit(f"{url}#view=sentence")
    page.locator("[name=text]").focus()
    page.keyboard.insert_text("word " * 500)
    page.keyboard.press("Enter")
    expect(page.locator(".failure")).to_contain_text("That has 500 words")
    expect(page.locator(".failure button")).to_have_count(0)


def test_a_list_of_words_leads_to_its_cluster(visit, url, news_run):
    page = visit(url, viewport={"width": 1280, "height": 800})
    expect(page.locator(".card").first).to_be_visible()
    for bar in (".topbar a", ".tabs a"):
        assert len({link.bounding_box()["y"] for link in page.locator(bar).all()}) == 1
    page.keyboard.press("0")
    page.locator("[name=words]").fill("Monday, Tuesday, Friday")
    page.get_by_role("button", name="Find").click()
    fits = lc_ray.find(news_run, ["Monday", "Tuesday", "Friday"], progress=False).fits.to_pylist()
    best = max(fits, key=lambda fit: fit["score"])
    expect(page.locator(".results tbody tr")).to_have_count(4)
    page.locator(".lead a").click()
    expect(page.locator("#concept-name")).to_have_text(best["name"])
    expect(page.locator("dialog .size").first).to_contain_text(f"{best['size']:,} occurrences")


def test_a_k_that_cannot_be_is_refused_in_words(visit, url):
    page = visit(f"{url}#k=0&concept=3")
    expect(page.locator(".ignored")).to_contain_text("K must be a whole number")
    expect(page.locator("dialog[open]")).to_have_count(0)
    for bad in ("0", "-5", "1.5", "99999999"):
        page.locator("[name=k]").fill(bad)
        page.keyboard.press("Enter")
        expect(page.locator(".fault")).to_contain_text("K must be a whole number")
    expect(page.locator(".status")).to_contain_text("150 concepts")


def test_a_words_concepts_are_a_sequence_and_the_readers_place_is_kept(visit, url, news_run):
    own = news_run.tokens().to_pandas()["word"] == "the"
    counts = Counter(news_run.concepts(3)[own].tolist())
    order = sorted(counts, key=lambda concept: (-counts[concept], concept))
    page = visit(url)
    page.locator(".more").click()
    page.locator(".card").nth(40).click()
    page.locator("dialog button.word").first.click()
    depth = page.evaluate("scrollY")
    page.locator("text=The senses of").click()
    page.locator("[name=word]").fill("the")
    expect(page.locator(".word-head h2")).to_have_text("the")
    page.locator(".sense .card").first.click()
    expect(page.locator("dialog .eyebrow")).to_have_text(f"Layer 3 · concept {order[0]}")
    expect(page.locator("dialog [aria-keyshortcuts=ArrowLeft]")).to_be_disabled()
    page.keyboard.press("ArrowRight")
    expect(page.locator("dialog .eyebrow")).to_have_text(f"Layer 3 · concept {order[1]}")
    assert "q=" not in page.url
    page.evaluate("history.go(-3)")
    expect(page.locator("#concepts .card")).to_have_count(48)
    wait_for(page, lambda: page.evaluate("scrollY") == depth > 500)

    page.goto(f"{url}#view=sentence")
    page.locator("[name=text]").fill("Not yet read")
    page.locator(".layers label").first.click()
    expect(page).to_have_url(re.compile("layer=0"))
    expect(page.locator("[name=text]")).to_have_value("Not yet read")


def test_all_of_a_concepts_words_can_be_listed(visit, url, news_run):
    page, words = visit(f"{url}#k=1&concept=0"), news_run.summary(3, k=1)["words"][0].as_py()
    expect(page.locator("article > .cloud .word")).to_have_count(80)
    for shown in range(200, len(words) + 200, 200):
        page.locator("text=More words").click()
        expect(page.locator("article > .cloud .word")).to_have_count(min(shown, len(words)))
    assert page.locator("article > .cloud .word").all_text_contents() == words
    texts = set(news_run.sentences()["text"].to_pylist())
    assert set(page.locator(".sentences li").all_text_contents()) <= texts


def test_words_labels_and_names_stay_text(visit, serve, discover):
    run = discover(
        [[MARKUP, *line.split()] for line in tiny.SAMPLE[:30]], layers=[3], k=3, method="kmeans", tagset="casing"
    )
    url = serve(run.path)
    page = visit(url)
    about = (3, page.request.get(f"{url}api/run").json()["layers"][0]["clustering"], int(run.concepts(3)[0]))
    given = [("consolidated", {}), (MARKUP, {}), (MARKUP, {"model": MARKUP, "prompt": MARKUP, "score": 0.5})]
    LabelStore(Folder(run.path)).add([Answer(*about, who, "q1", "yes", (MARKUP,), **more) for who, more in given])
    for fragment in (
        f"concept={about[2]}",
        f"view=word&word={MARKUP}",
        "view=labels",
        "view=consolidate",
        f"view=sentence&text={MARKUP}",
    ):
        page.goto(f"{url}#{fragment}")
        expect(page.locator("dialog[open], .body:not([aria-busy])").first).to_contain_text(
            "img" if "text=" in fragment else MARKUP
        )
        assert page.locator("img, u").count() == 0
