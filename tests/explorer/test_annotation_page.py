"""Annotating, consolidating and renaming, in headless Chromium."""

import pytest
from playwright.sync_api import expect

import lc_ray
from lc_ray.labels.answers import Answer
from lc_ray.labels.store import LabelStore
from lc_ray.run.clusterings import current_clustering
from lc_ray.run.stored import open_finished
from lc_ray.store.folder import Folder

pytestmark = pytest.mark.slow


@pytest.fixture
def url(serve, own_run):
    return serve(own_run, sample=3)


@pytest.fixture
def give(own_run):
    """Store answers behind the page's back, each as (annotator, concept, answer, labels...)."""
    clustering = current_clustering(open_finished(own_run), 3).id

    def call(*given):
        answers = [Answer(3, clustering, n, who, "q1", said, tuple(labels)) for who, n, said, *labels in given]
        LabelStore(Folder(own_run)).add(answers)

    return call


def standing(run, annotator=None):
    answers = LabelStore(Folder(run)).answers()
    return [(a.annotator, a.answer, *a.labels) for a in answers if annotator in (None, a.annotator)]


def annotator(visit, url, name):
    page = visit(f"{url}#view=annotate")
    page.locator("[name=annotator]").fill(name)
    page.keyboard.press("Enter")
    ready(page, 0)
    return page


def ready(page, answered):
    expect(page.locator(".desk-bar .progress")).to_contain_text(f"{answered} of")
    expect(page.locator(".stage [aria-busy]")).to_have_count(0)
    expect(page.locator("[name=label]")).to_be_focused()


def lead(visit, url):
    page = visit(f"{url}#view=consolidate")
    page.locator("text=I am not annotating").click()
    expect(page.locator(".row").first).to_be_visible()
    return page


def test_no_letter_answers_by_itself_and_undo_outlives_a_reload(visit, url, own_run):
    page = annotator(visit, url, "ann")
    page.keyboard.press("Escape")
    page.keyboard.type("country")
    page.locator("text=Skip").click()
    page.locator("button[aria-keyshortcuts=ArrowLeft]").click()
    expect(page.locator("[name=label]")).to_have_value("country")
    ready(page, 0)
    assert standing(own_run) == []
    page.keyboard.type(";1970s\n")
    ready(page, 1)
    assert standing(own_run) == [("ann", "yes", "country", "1970s")]

    page.keyboard.press("ArrowLeft")
    expect(page.locator(".editor .label")).to_have_count(2)
    page.keyboard.type("n\n")
    expect(page.locator(".saved")).to_have_text("Saved: No")
    page.reload()
    ready(page, 1)
    expect(page.locator(".undo")).to_contain_text("no for #")
    page.keyboard.type("u\n")
    expect(page.locator(".editor .label")).to_have_count(2)
    assert standing(own_run) == [("ann", "yes", "country", "1970s")]
    page.locator(".undo").click()
    ready(page, 0)
    assert standing(own_run) == []


def test_a_newcomer_sees_the_guidelines_and_accepts_their_own_answers(visit, url, own_run):
    expect(visit(f"{url}#view=annotate").locator(".guidelines li").first).to_be_in_viewport()
    page = annotator(visit, url, "ann")
    page.keyboard.type("Can’t judge\n")
    ready(page, 1)
    page.keyboard.type("n;SEM:x\n")
    expect(page.locator(".answer .note")).to_contain_text("“n” is an answer")
    page.get_by_label("Remove n").click()
    page.keyboard.press("Enter")
    ready(page, 2)
    page.locator("text=accept my 2 answers").click()
    expect(page.locator(".saved")).to_have_text("Accepted 2 answers")
    assert standing(own_run, "consolidated") == [("consolidated", "unsure"), ("consolidated", "yes", "SEM:x")]
    page.reload()
    page.locator(".undo").click()
    expect(page.locator(".accept-own")).to_be_visible()
    assert standing(own_run) == [("ann", "unsure"), ("ann", "yes", "SEM:x")]


def test_a_typed_no_drops_no_label_that_was_just_typed(visit, url, own_run):
    page = annotator(visit, url, "ann")
    page.keyboard.type("SEM:a; n\n")
    expect(page.locator(".answer .note")).to_contain_text("only a yes takes labels")
    page.goto(f"{url}#concept=1")
    page.locator("text=Add a label").click()
    page.locator("dialog [name=label]").press_sequentially("SEM:a;c\n")
    expect(page.locator("dialog .note")).to_contain_text("only a yes takes labels")
    assert standing(own_run) == []


def test_n_on_a_concepts_own_page_is_an_answer(visit, url, own_run):
    page = visit(f"{url}#concept=1")
    page.locator("text=Add a label").click()
    page.locator("[name=label]").press_sequentially("n\n")
    expect(page.locator(".own-labels")).to_contain_text("Consolidated: No")
    assert standing(own_run) == [("consolidated", "no")]


def test_a_rename_far_down_the_tree_is_confirmed_in_view(visit, url, give):
    give(*[("ann", n, "yes", *(f"SEM:g{n}:{i}" for i in range(5))) for n in range(12)])
    page = visit(f"{url}#view=labels")
    page.get_by_label("Rename SEM:g5", exact=True).click()
    page.keyboard.type("SEM:g55\n")
    expect(page.locator(".saved")).to_be_in_viewport()
    expect(page.locator(".undo")).to_be_in_viewport()
    assert page.evaluate("scrollY") > 0

    page.goto(f"{url}#view=consolidate")
    page.locator("text=I am not annotating").click()
    page.locator("[name=find]").fill("label:SEM:g1")
    expect(page.locator(".row .id")).to_have_text(["Q1 #1"])


def test_a_slow_or_lost_save_lands_once_and_in_its_place(visit, url, own_run):
    page, held = annotator(visit, url, "ann"), []
    page.route("**/api/answer", lambda request: held.append(request), times=1)
    page.keyboard.type("c\ntyped ahead\n")
    expect(page.locator(".toast")).to_contain_text("was ignored")
    held[0].continue_()
    ready(page, 1)
    expect(page.locator("[name=label]")).to_have_value("")

    def lose_the_reply(request):
        request.fetch()
        request.abort()

    page.route("**/api/answer", lose_the_reply, times=3)
    page.keyboard.type("SEM:x\n")
    expect(page.locator(".answer .note")).to_contain_text("safe to try again")
    page.keyboard.press("Enter")
    ready(page, 2)
    assert standing(own_run) == [("ann", "unsure"), ("ann", "yes", "SEM:x")]
    assert len(list((own_run / "labels").iterdir())) == 2
    page.locator(".answer button", has_text="No").dblclick()
    expect(page.locator(".saved")).to_have_text("Saved: No")
    assert len(standing(own_run)) == 3


def test_consolidating_undoes_what_was_done_last_and_settles_only_what_was_shown(visit, url, own_run, give):
    give(("a", 0, "yes", "SEM:sport:hockey"), ("b", 0, "yes", "SEM:sport:golf"))
    give(*[(who, n, "no") for who in "ab" for n in (1, 2)])
    page = lead(visit, url)
    page.keyboard.press("Escape")
    page.locator("[name=label]").press_sequentially("sp")
    page.keyboard.press("Tab")
    page.keyboard.type("ice")
    give(("zed", 0, "no"))
    page.keyboard.press("Enter")
    expect(page.locator(".conflict")).to_contain_text("zed has answered “no”")
    expect(page.locator(".given tr")).to_have_count(3)
    assert standing(own_run, "consolidated") == []
    page.locator("[name=label]").press("Enter")
    page.locator("text=Accept 2 unanimous").click()
    expect(page.locator("text=Consolidated (3)")).to_be_visible()
    page.locator(".undo", has_text="accepting 2 unanimous").click()
    expect(page.locator("text=Unanimous (2)")).to_be_visible()
    assert standing(own_run, "consolidated") == [("consolidated", "yes", "SEM:sport:ice")]


def test_imported_labels_can_be_found_and_corrected(visit, url, own_run, give):
    give(*[("consolidated", n, "yes", f"SEM:{'odd' if n % 2 else 'even'}") for n in range(12)])
    page = visit(f"{url}#view=consolidate", viewport={"width": 1200, "height": 400})
    expect(page.locator(".row small").first).to_have_text("SEM:even")
    page.locator(".row").nth(9).click()
    expect(page.locator(".asked .eyebrow")).to_have_text("Concept 9")
    depth = page.locator(".rows").evaluate("rows => rows.scrollTop")
    page.keyboard.type("LEX:x\n")
    expect(page.locator(".asked .eyebrow")).to_have_text("Concept 10")
    assert page.locator(".rows").evaluate("rows => rows.scrollTop") == depth > 0
    page.locator("[name=find]").fill("lex:")
    expect(page.locator(".row small")).to_have_text(["SEM:odd; LEX:x"])

    page.goto(f"{url}#q=label:SEM:&concept=9")
    expect(page.locator("#concepts .card")).to_have_count(12)
    page.locator("text=Edit the labels").click()
    page.get_by_label("Remove SEM:odd").click()
    page.keyboard.press("Enter")
    expect(page.locator(".own-labels .label")).to_have_text(["LEX:x"])
    expect(page.locator("#concepts .card")).to_have_count(11)
    page.locator(".own-labels >> text=Undo").click()
    expect(page.locator(".own-labels .label")).to_have_text(["SEM:odd", "LEX:x"])


def test_labels_and_annotators_are_renamed_and_merged(visit, url, own_run, give):
    give(("Ann", 0, "yes", "SEM:contry"), ("Ann", 1, "yes", "SEM:contry:eu"), ("ann", 2, "yes", "sem:x"))
    page = visit(f"{url}#view=labels")
    page.locator("text=Merge into SEM").click()
    expect(page.locator(".saved")).to_have_text("Merged the label sem into SEM.")
    page.locator("text=Merge into Ann").click()
    expect(page.locator(".merge")).to_have_count(0)
    page.get_by_label("Rename SEM:contry", exact=True).click()
    page.keyboard.type("SEM:country\n")
    expect(page.locator(".tree b", has_text="country")).to_be_visible()
    assert sorted(standing(own_run)) == [("Ann", "yes", f"SEM:{end}") for end in ("country", "country:eu", "x")]
    page.reload()
    page.locator(".undo").click()
    expect(page.locator(".tree b", has_text="contry")).to_be_visible()
    give(("Cy", 0, "no"))
    page.reload()
    page.get_by_label("Rename Cy").click()
    page.keyboard.type("ANN\n")
    expect(page.locator(".rename .note")).to_contain_text("Give Ann to merge Cy into them")


def test_an_open_page_follows_a_rename_in_what_it_saves_shows_and_undoes(visit, url, own_run):
    page = annotator(visit, url, "Anne")
    page.keyboard.type("SEM:contry\n")
    ready(page, 1)
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".editor .label")).to_have_count(1)
    ready(page, 1)
    page.keyboard.type("LEX:x")
    lc_ray.rename_label(own_run, "SEM:contry", "SEM:country")
    lc_ray.rename_annotator(own_run, "Anne", "Ann")
    page.keyboard.press("Enter")
    expect(page.locator(".body > [role=note]")).to_contain_text("you are answering as Ann")
    expect(page.locator(".saved")).to_have_text("Saved: Yes · SEM:country · LEX:x")
    assert standing(own_run) == [("Ann", "yes", "SEM:country", "LEX:x")]

    page.reload()
    ready(page, 1)
    page.locator(".undo").click()
    expect(page.locator(".undo")).to_contain_text("yes SEM:country for #")
    assert standing(own_run) == [("Ann", "yes", "SEM:country")]
    lc_ray.rename_label(own_run, "SEM", "MEANING")
    page.locator(".undo").click()
    ready(page, 0)
    assert standing(own_run) == []


def test_undo_says_so_where_it_changes_nothing(visit, url, own_run, give):
    page = annotator(visit, url, "ann")
    page.keyboard.type("n\n")
    ready(page, 1)
    give(("ann", LabelStore(Folder(own_run)).answers()[0].concept, "unsure"))
    page.locator(".undo").click()
    expect(page.locator(".saved")).to_contain_text("Not undone: no for #")
    assert standing(own_run) == [("ann", "unsure")]


@pytest.mark.slow
def test_consolidating_after_a_rename_saves_the_new_spelling(visit, url, own_run, give):
    give(("a", 0, "yes", "SEM:contry"), ("b", 0, "no"), ("consolidated", 1, "yes", "SEM:contry"))
    page = lead(visit, url)
    page.locator(".given .label").click()
    own_page = visit(f"{url}#concept=1")
    own_page.locator("text=Edit the labels").click()
    own_page.locator("[name=label]").fill("LEX:x")
    lc_ray.rename_label(own_run, "SEM:contry", "SEM:country")
    page.locator("[name=label]").press("Enter")
    expect(page.locator(".saved")).to_have_text("Saved: Yes · SEM:country")
    own_page.locator("[name=label]").press("Enter")
    expect(own_page.locator(".own-labels .label")).to_have_text(["SEM:country", "LEX:x"])


@pytest.mark.slow
def test_a_dissent_that_undo_brings_back_is_shown_as_disputed(visit, url, own_run):
    page = annotator(visit, url, "ann")
    page.keyboard.type("n\n")
    ready(page, 1)
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".answer [aria-pressed=true]")).to_contain_text("No")
    ready(page, 1)
    page.keyboard.type("SEM:x\n")
    expect(page.locator(".saved")).to_contain_text("SEM:x")
    leader = lead(visit, url)
    leader.locator(".given .label").click()
    leader.locator("[name=label]").press("Enter")
    expect(leader.locator("text=Consolidated (1)")).to_be_visible()
    page.locator(".undo").click()
    expect(page.locator(".saved")).to_contain_text("Undone")
    expect(lead(visit, url).locator("text=Disputed (1)")).to_be_visible()


def test_a_rerun_is_noticed_and_no_answer_or_link_goes_to_another_concept(visit, url, own_run):
    page = annotator(visit, url, "ann")
    before = current_clustering(open_finished(own_run), 3).id
    lc_ray.discover(None, own_run, k=5, progress=False)
    page.keyboard.type("n\n")
    expect(page.locator(".run-changed")).to_contain_text("The run has changed")
    expect(page.locator(".asked")).to_have_count(0)
    assert [answer.clustering for answer in LabelStore(Folder(own_run)).answers()] == [before]
    page.locator(".run-changed button").click()
    expect(page.locator(".body > [role=note]")).to_contain_text(
        "1 answer(s) are about layer 3's earlier concepts (K=12"
    )
    page.goto(f"{url}#layer=3&concept=2&of={before[:6]}")
    expect(page.locator(".ignored")).to_contain_text("before the run was clustered again")
    expect(page.locator(".card")).to_have_count(5)
    expect(page.locator("dialog[open]")).to_have_count(0)
