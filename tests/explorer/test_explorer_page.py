"""The explorer's main paths, in headless Chromium."""

import shutil

import pytest
import tiny
from playwright.sync_api import expect, sync_playwright

from lc_ray.labels.answers import Answer
from lc_ray.labels.store import LabelStore
from lc_ray.store.folder import Folder

pytestmark = pytest.mark.xdist_group("browser")
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
MARKUP = "<img/src=x><u>"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def visit(browser, serve):
    """A page in a profile of its own. A script error, or anything that the policy blocks, fails the test."""
    problems, pages = [], []

    def call(url):
        pages.append(page := browser.new_page())
        page.on("pageerror", problems.append)
        page.on("console", lambda said: "Failed to load resource" in said.text or problems.append(said.text))
        page.goto(url)
        return page

    yield call
    for page in pages:
        page.close()
    assert not problems


def standing(run):
    return [(a.annotator, a.answer, a.labels) for a in LabelStore(Folder(run)).answers()]


def test_browsing_by_keyboard(visit, serve, news_run):
    page, summary = visit(serve(news_run.path)), news_run.summary(2).to_pylist()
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
    page.locator(".map circle").last.click()
    page.locator("dialog button.word").first.click()
    page.locator("text=The senses of").click()
    expect(page.locator(".sense mark").first).to_be_visible()
    page.keyboard.press("4")
    page.locator("[name=text]").fill("The bank fell.")
    page.keyboard.press("Enter")
    expect(page.locator(".token b")).to_have_text(["The", "bank", "fell", "."])
    page.locator("text=Alignment").click()
    expect(page.locator(".scores tbody tr")).to_have_count(4)


def test_two_annotators_and_their_consolidation(visit, serve, own_run):
    url = serve(own_run, sample=2)

    def annotator(name):
        page = visit(f"{url}#view=annotate")
        page.locator("[name=annotator]").fill(name)
        page.keyboard.press("Enter")
        expect(page.locator(".asked")).to_be_visible()
        return page

    def answered(page, count):
        expect(page.locator(".desk-bar .progress")).to_contain_text(f"{count} of")
        expect(page.locator(".answer")).to_be_visible()

    first = annotator("first")
    first.keyboard.type("nu")  # the undo comes before the save has ended
    expect(first.locator(".saved")).to_have_text("Undone")
    answered(first, 0)
    assert standing(own_run) == []
    first.keyboard.type("SEM:sport:hockey;LEX:x\n")
    answered(first, 1)
    first.reload()
    answered(first, 1)

    second = annotator("second")
    expect(second.locator(".editor .label, [aria-pressed=true]")).to_have_count(0)
    second.route("**/api/answer", lambda route: route.abort())
    second.keyboard.press("c")
    expect(second.locator(".answer .note")).to_contain_text("Not saved")
    second.unroute("**/api/answer")
    second.keyboard.type("ysp")
    second.keyboard.press("Tab")
    expect(second.locator("[name=label]")).to_have_value("SEM:sport:")
    second.keyboard.type("golf\n")
    answered(second, 1)
    assert standing(own_run) == [
        ("first", "yes", ("SEM:sport:hockey", "LEX:x")),
        ("second", "yes", ("SEM:sport:golf",)),
    ]

    second.keyboard.press("7")
    second.locator("text=I am not annotating").click()
    second.locator(".given >> text=SEM:sport:hockey").click()
    second.keyboard.press("y")
    expect(second.locator("text=Consolidated (1)")).to_be_visible()
    assert standing(own_run)[-1] == ("consolidated", "yes", ("SEM:sport:hockey",))
    second.keyboard.press("8")
    second.locator(".tree .count").first.click()
    expect(second.locator(".card .label")).to_have_text(["SEM:sport:hockey"])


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
