"""The report, in headless Chromium."""

import re

import pytest

from lc_ray.web.page import render

MARKUP = ["</script>", "<!--", "<script>", "</noscript>", "<img src=x>", '"><u>', "&amp;", "$data", "שלום"]

# The steps run in the report's own page, and act as its reader.
DRIVER = """async () => {
  const page = window, seen = {};
  const all = (selector) => [...page.document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((element) => element.textContent);
  const listed = () => texts("#concepts .cards .id").map((id) => Number(id.slice(1)));
  // A change of address is shown once its event has come. All else is shown before the next task.
  const settle = async () => {
    if (history.state === null) await new Promise((resolve) => addEventListener("hashchange", resolve, {once: true}));
    await new Promise((resolve) => setTimeout(resolve));
  };
  const visit = (fragment) => settle(page.location.hash = fragment);
  const click = (selector) => settle(all(selector)[0].click());
  const fire = (target, event) => settle(target.dispatchEvent(event));
  const press = (key) =>
    fire(page.document.activeElement, new KeyboardEvent("keydown", {key, bubbles: true}));
  const enter = (name, value, event) =>
    fire(Object.assign(all(`[name=${name}]`)[0], {value}), new Event(event));
  await settle();
  %s
  return seen;
}"""


def chance(mean, p_value):
    return {"chance": mean, "chance_low": 0, "chance_high": 2, "p_value": p_value}


@pytest.fixture
def browse(visit, tmp_path):
    def run(data, steps, fragment="", width=1200):
        (tmp_path / "report.html").write_text(render(data), encoding="utf-8")
        page = visit((tmp_path / "report.html").as_uri() + fragment, viewport={"width": width, "height": 800})
        return page.evaluate(DRIVER % steps)

    return run


def concept(number, words, tags=(), **fields):
    return {
        "concept": number,
        "name": ", ".join(list(words)[:3]),
        "size": sum(words.values()),
        "types": len(words),
        "words": list(words.items()),
        "tags": [[*tag, 0.95] for tag in tags],
        "unions": [],
        "flow": None,
        "sibling": None,
        "stability": None,
        "examples": [[0, 12, 18]],
        "ofWords": [],
    } | fields


def report(concepts, layers=(0, 6, 12), tagsets=("pos", "ngram"), **fields):
    def score(layer, name):
        if name == "ngram":
            return {"aligned": 0, **chance(0, 1), "coverage": None, "tags_aligned": None, "tags_present": None}
        return {"aligned": layer + 4, **chance(0.4, 0.01), "coverage": 0.45, "tags_aligned": 18, "tags_present": 40}

    return {
        "title": "bert-news",
        "model": "bert",
        "corpus": ["news.txt"],
        "threshold": 0.9,
        "facts": [["Pooling", "mean"]],
        "counts": {"sentences": 10000, "words": 250000, "occurrences": 60000, "word_types": 12000},
        "notes": ["Tag sets left out: run `lc-ray setup`"],
        "tagsets": [{"name": name, "description": f"about {name}"} for name in tagsets],
        "layers": [
            {"layer": layer, "k": len(concepts), "aligned": 2, "large": 0, "narrow": 3, "concepts": concepts}
            | {"by_union": 0, "unexplained": 2, **chance(0.5, 0.2), "one_word": 1}
            | {"tagsets": {name: score(layer, name) for name in tagsets}}
            for layer in layers
        ],
        "sentences": ["Monday 🙂 or Monday?"],
        "leftOut": [],
    } | fields


CONCEPTS = [
    concept(0, {"the": 90}, stability=0.9),
    concept(1, {"Monday": 9, "Friday": 4, "Sunday": 1}, [("pos", "NNP")], sibling=3, stability=0.5),
    concept(2, {"banker": 3, "banking": 2, "banks": 2, "banked": 1}, [("ngram", "bank")]),
    concept(3, {"bank": 6, "shore": 5}, sibling=1, stability=0.7),
]


def test_table_and_figure(browse):
    seen = browse(
        report(CONCEPTS),
        """
        seen.rows = all(".scores tr").map((row) => [...row.cells].map((cell) => cell.textContent));
        seen.legend = texts(".legend li");
        seen.notes = texts("main .note");
        seen.facts = texts(".facts dd");
        await click(".scores tbody tr:nth-child(2) td:nth-of-type(4) a");
        seen.chosen = [page.location.hash, listed(), all("[name=layer]:checked")[0].value];
        """,
    )
    assert seen["rows"][0] == [
        *("Layer", "Concepts", "Any tag chance", "Of one word", "pos chance · coverage", "ngram chance"),
        *("Union chance", "Unexplained share of concepts"),
    ]
    assert seen["rows"][2] == ["6", "4", "2 0.5", "1", "10* 0.4 · 45%", "0 0.0", "0 ?", "2 50%"]
    assert seen["legend"] == ["pos ", "ngram "]
    assert seen["notes"] == ["Tag sets left out: run lc-ray setup"]
    assert seen["facts"] == ["about pos", "about ngram", "mean"]
    assert seen["chosen"] == ["#layer=6&filter=tagset:pos", [1], "6"]


def test_a_random_lexicon_is_drawn_inside_its_chance_on_the_scale_of_a_real_one(browse):
    data = report(CONCEPTS, tagsets=("pos", "random"))
    for row, count in zip(data["layers"], (1, 3, 2), strict=True):
        row["tagsets"]["random"] = {"aligned": count, "chance": 4, "chance_low": 1, "chance_high": 9, "p_value": 0.8}
    seen = browse(
        data,
        """
        const heights = (selector) => all(selector).map((shape) => [...shape.points].map((point) => point.y));
        seen.ticks = all(".chart line").map((line) => [Number(line.nextSibling.textContent), line.y1.baseVal.value]);
        seen.heights = [...heights("polyline:not(.chance)"), heights(".chance")[1], heights("polygon")[1]];
        seen.hollow = all(".series").map((series) => series.querySelectorAll(".hollow").length);
        """,
    )
    (_, bottom), *_, (count, height) = seen["ticks"]
    counts = [[round(count * ((y - bottom) / (height - bottom)) ** 2) for y in line] for line in seen["heights"]]
    assert counts == [[4, 10, 16], [1, 3, 2], [4, 4, 4], [1, 1, 1, 9, 9, 9]]
    assert seen["hollow"] == [0, 3]


def test_unions_and_the_way_to_the_next_layer(browse):
    joint = concept(4, {"dog": 2}, unions=[["pos", ["NN", "NNS"], 1]], flow={"fate": "split", "to": [[3, 0.5]]})
    seen = browse(
        report([*CONCEPTS, joint]),
        """
        seen.unions = [listed(), texts(".cards .tag")];
        await visit("q=NN %2B NNS");
        seen.searched = listed();
        await visit("layer=0&filter=unexplained&concept=4");
        seen.unexplained = listed();
        seen.flow = [texts("dialog h4").at(-1), texts(".flow li")];
        await click(".flow a");
        seen.next = texts("dialog .eyebrow");
        """,
        "#filter=union",
    )
    assert seen == {
        "unions": [[4], ["pos NN + NNS"]],
        "searched": [4],
        "unexplained": [3, 0],
        "flow": ["In layer 6 it is split", ["50% to bank, shore"]],
        "next": ["Layer 6 · concept 3"],
    }


def test_search_filter_and_sort(browse):
    seen = browse(
        report(CONCEPTS),
        """
        seen.start = listed();
        await press("/");
        seen.focus = page.document.activeElement.name;
        for (const query of ["BANK", "shore", "pos:nnp", "bank shore", "zebra", "#3", "Monday, Friday, Sunday"]) {
          await enter("q", query, "input");
          seen[query] = listed();
        }
        await visit("layer=99&sort=colour&filter=tagset:none&concept=1");
        seen.unknown = [listed(), all("dialog[open]").length];
        await enter("sort", "size", "change");
        seen.size = listed();
        await enter("sort", "stability", "change");
        seen.stability = listed();
        await enter("filter", "unexplained", "change");
        await click("[name=layer]");
        seen.unexplained = [listed(), page.location.hash];
        """,
    )
    assert seen == {
        "start": [2, 1, 3, 0],
        "focus": "q",
        "BANK": [3, 2],
        "shore": [3],
        "pos:nnp": [1],
        "bank shore": [3],
        "zebra": [],
        "#3": [3],
        "Monday, Friday, Sunday": [1],
        "unknown": [[2, 1, 3, 0], 0],
        "size": [0, 1, 3, 2],
        "stability": [0, 3, 1, 2],
        "unexplained": [[0, 3], "#layer=0&filter=unexplained&sort=stability"],
    }


def test_a_search_leads_with_the_concept_that_holds_most_of_the_word(browse):
    many_words = dict.fromkeys("abcdefgh", 9)
    concepts = [
        concept(0, many_words | {"bank": 1}, [("pos", "NNP")]),
        concept(1, {"Bank": 10}),
        concept(2, {"bank": 8, "banks": 1}),
        concept(3, {"banker": 30}),
    ]
    steps = """
        seen.small = [listed(), texts(".holds")];
        await visit("q=Bank");
        seen.capital = listed();
        await visit("q=ban");
        seen.begun = listed();
        await visit("q=bank&sort=size");
        seen.sorted = listed();
        """
    assert browse(report(concepts), steps, "#q=bank") == {
        "small": [[2, 0, 1, 3], ["8 of the 9 with bank", "1 of the 9 with bank"]],
        "capital": [1, 2, 0, 3],
        "begun": [3, 1, 2, 0],
        "sorted": [0, 1, 2, 3],
    }


def test_a_concept_opens_with_a_sentence_of_the_word_that_was_sought(browse):
    words = concept(0, {"Monday": 9, "otter": 1, "stoat": 1}, ofWords=[[0, 12, 18], [1, 3, 8], 0])
    steps = """
        seen.sought = texts(".sentences li, .sentences mark");
        await click("dialog .word:nth-of-type(3)");
        seen.lacking = [texts(".context .note"), page.location.hash];
        await click(".context .quiet");
        seen.all = texts(".sentences mark");
        """
    seen = browse(report([words], sentences=["Monday 🙂 or Monday?", "An otter swam."]), steps, "#q=otter&concept=0")
    assert seen["sought"] == ["An otter swam.", "otter"]
    assert seen["lacking"][0] == ["This file has no sentence for that word here. lc-ray serve RUN shows them all."]
    assert seen["lacking"][1].endswith("&chosen=stoat")
    assert seen["all"] == ["Monday"]


def test_a_concept_opens_from_its_fragment(browse):
    seen = browse(
        report(CONCEPTS),
        """
        const name = () => texts("dialog[open] h2");
        seen.name = name();
        seen.tags = texts("article > .tags > *");
        seen.sentence = all(".sentences li")[0].innerHTML;
        seen.sizes = all("article > .cloud .word").map((word) => parseFloat(getComputedStyle(word).fontSize));
        await click("dialog .card");
        seen.sibling = [name(), page.location.hash];
        await press("ArrowRight");
        seen.next = name();
        await click("[aria-keyshortcuts=Escape]");
        seen.closed = [name(), page.location.hash];
        await visit("layer=6&concept=44");
        seen.unknown = name();
        """,
        "#layer=6&concept=1",
    )
    large, middling, small = seen.pop("sizes")
    assert large > middling > small
    assert seen == {
        "name": ["Monday, Friday, Sunday"],
        "tags": ["pos NNP 95%", "stability 0.50"],
        "sentence": "Monday 🙂 or <mark>Monday</mark>?",
        "sibling": [["bank, shore"], "#layer=6&concept=3"],
        "next": ["the"],
        "closed": [[], "#layer=6"],
        "unknown": ["This layer has no such concept"],
    }


def test_explained_concepts_with_many_words_come_first(browse):
    shapes = [(1, [("pos", "DT")]), (9, []), (5, [("pos", "NN")]), (7, [("pos", "JJ")])]
    concepts = [concept(i, dict.fromkeys("abcdefghi"[:n], 1), tags) for i, (n, tags) in enumerate(shapes)]
    steps = 'seen.suggested = listed(); await visit("sort=types"); seen.types = listed();'
    assert browse(report(concepts), steps) == {"suggested": [3, 2, 1, 0], "types": [1, 3, 2, 0]}


def test_every_word_can_be_found_and_listed(browse):
    seen = browse(
        report([*CONCEPTS, concept(4, {f"w{number}x": 500 - number for number in range(250)})]),
        """
        seen.limits = texts(".limits code");
        seen.found = [listed(), texts(".found")];
        await click(".card");
        seen.words = [all("dialog .word").length];
        await click("dialog .quiet");
        await click("dialog .quiet");
        seen.words.push(all("dialog .word").length, new Set(texts("dialog .word")).size);
        await visit("q=don’t");
        seen.hints = texts(".empty a");
        """,
        "#q=w249x",
    )
    assert seen == {
        "limits": ["lc-ray serve RUN"],
        "found": [[4], ["w249x"]],
        "words": [81, 250, 250],
        "hints": ["don", "'t", "n't"],
    }


def test_a_report_that_leaves_concepts_out_says_so_wherever_they_are_missed(browse):
    data = report([CONCEPTS[0] | {"flow": {"fate": "kept", "to": [[3, 1]]}}], leftOut=["It has only some."])
    data["layers"] = [layer | {"k": 4} for layer in data["layers"]]
    steps = """
        seen.texts = [texts("main > .note").at(-1), ...texts(".status, .empty, .flow li")];
        await click(".flow a");
        seen.opened = texts("dialog h2");
        """
    seen = browse(data, steps, "#layer=0&q=shore&concept=0")
    expected = ["It has only some. lc-ray serve", "This file has 1 of them", "leaves some words out", "leaves out"]
    assert all(part in text for part, text in zip(expected, seen["texts"], strict=True))
    assert seen["opened"] == ["This file leaves that concept out"]


def markup_report():
    text = " ".join(MARKUP)
    return report(
        [concept(0, dict.fromkeys(MARKUP, 1), [(text, text)])],
        layers=[3],
        tagsets=[text, "__proto__"],
        title=text,
        model=text,
        corpus=[text],
        notes=[text],
        facts=[[text, text]],
        sentences=[text],
    )


def test_markup_stays_text_in_a_run_of_one_layer(browse):
    seen = browse(
        markup_report(),
        """
        seen.words = texts("dialog .word");
        seen.texts = [page.document.title, ...texts("main h1, main .note, .sentences li")];
        seen.elements = [all("script").length, all("img, u").length];
        seen.bars = texts(".bars b");
        seen.sorts = all("[name=sort] option").map((option) => option.value);
        await click(".score:nth-of-type(4) a");
        seen.filtered = [all("[name=filter]")[0].value, listed()];
        """,
        "#concept=0",
    )
    text = " ".join(MARKUP)
    assert seen == {
        "words": MARKUP,
        "texts": [f"{text} · latent concepts", text, text, text],
        "elements": [2, 0],
        "bars": ["7* (0.4)", "7* (0.4)"],
        "sorts": ["suggested", "types", "size"],
        "filtered": [f"tagset:{text}", [0]],
    }


def test_a_large_run_is_built_a_page_at_a_time_and_fits_a_phone(browse):
    concepts = [concept(number, {f"word{number}" * 20: 1}) for number in range(400)]
    seen = browse(
        report(concepts, range(33), [f"tag_set_{number}" for number in range(20)]),
        """
        seen.first = listed();
        await click(".more");
        seen.second = listed();
        seen.lines = all("polyline:not(.chance)").map((line) => line.points.length);
        seen.overflow = page.document.documentElement.scrollWidth - page.document.documentElement.clientWidth;
        """,
        width=360,
    )
    assert seen.pop("overflow") <= 0
    assert seen == {"first": list(range(24)), "second": list(range(48)), "lines": [33] * 20}


def test_the_page_may_load_nothing():
    page = render(report(CONCEPTS))
    assert "default-src 'none'" in page
    assert not re.search(r"unsafe-|\bsrc=|<link|url\(|@import", page)


def test_the_summary_without_javascript():
    def summary(data):
        return re.search("<noscript>(.*?)</noscript>", render(data), re.DOTALL)[1]

    plain = summary(report(CONCEPTS))
    for text in (
        "lc-ray setup",
        "16 (chance 0.4, p = 0.01, coverage 45%)",
        "Monday, Friday, Sunday",
        "pos: NNP",
        "mean",
    ):
        assert text in plain
    tags = set(re.findall(r"<([^\s>]*)", summary(markup_report()).replace("</", "<")))
    assert tags == {"div", "h1", "h2", "p", "table", "tr", "th", "td"}


def test_nan_is_refused_rather_than_leaving_a_blank_page():
    with pytest.raises(ValueError, match="JSON"):
        render(report([concept(0, {"a": 1}, stability=float("nan"))]))
