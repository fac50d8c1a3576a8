"""The report, in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from lc_ray.web.page import render

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--enable-logging=stderr",
    "--allow-file-access-from-files",
    "--virtual-time-budget=20000",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
MARKUP = ["</script>", "<!--", "<script>", "</noscript>", "<img src=x>", '"><u>', "&amp;", "$data", "שלום"]

# The report runs unchanged in a frame, under its own policy, and this page acts as its reader.
DRIVER = """<!doctype html><meta charset="utf-8"><pre></pre>
<iframe src="report.html%s" width="%d" height="800"></iframe>
<script>
onload = async () => {
  const page = frames[0], seen = {};
  const all = (selector) => [...page.document.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((element) => element.textContent);
  const listed = () => texts(".cards .id").map((id) => Number(id.slice(1)));
  const settle = () => new Promise((resolve) => setTimeout(resolve, 50));
  const visit = (fragment) => settle(page.location.hash = fragment);
  const click = (selector) => settle(all(selector)[0].click());
  const fire = (target, event) => settle(target.dispatchEvent(event));
  const press = (key) =>
    fire(page.document.activeElement, new KeyboardEvent("keydown", {key, bubbles: true}));
  const enter = (name, value, event) =>
    fire(Object.assign(all(`[name=${name}]`)[0], {value}), new Event(event));
  await settle();
  %s
  document.querySelector("pre").textContent = JSON.stringify(seen);
};
</script>"""


@pytest.fixture
def browse(tmp_path):
    if CHROMIUM is None:
        pytest.skip("needs Chromium on PATH")

    def run(data, steps, fragment="", width=1200):
        (tmp_path / "report.html").write_text(render(data), encoding="utf-8")
        driver = tmp_path / "driver.html"
        driver.write_text(DRIVER % (fragment, width, steps), encoding="utf-8")
        command = [CHROMIUM, *FLAGS, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", driver.as_uri()]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120)
        # Script errors and anything that the policy blocks go to the console, as do the browser's own pages.
        assert re.findall(r":CONSOLE.*source: (?!chrome).*", done.stderr) == []
        return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", done.stdout, re.DOTALL)[1]))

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
        "examples": [[17, 2]],
    } | fields


def report(concepts, layers=(0, 6, 12), tagsets=("pos", "ngram"), **fields):
    def score(layer, name):
        if name == "ngram":
            return {"aligned": 0, "chance": 0, "coverage": None, "tags_aligned": None, "tags_present": None}
        return {"aligned": layer + 4, "chance": 0.4, "coverage": 0.45, "tags_aligned": 18, "tags_present": 40}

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
            | {"by_union": 0, "unexplained": 2}
            | {"tagsets": {name: score(layer, name) for name in tagsets}}
            for layer in layers
        ],
        "sentences": {"17": ["Monday", "or", "Monday", "?"]},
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
        seen.grid = all(".chart line").map((line) => line.y1.baseVal.value);
        seen.lines = all("polyline").map((line) => [...line.points].map((point) => point.y));
        seen.notes = texts("main .note");
        seen.facts = texts(".facts dd");
        await click(".scores tbody tr:nth-child(2) td:nth-of-type(3) a");
        seen.chosen = [page.location.hash, listed(), all("[name=layer]:checked")[0].value];
        """,
    )
    assert seen["rows"][0] == ["Layer", "Concepts", "Any tag", "pos", "ngram", "Union", "Unexplained"]
    assert seen["rows"][2] == ["6", "4", "2 50%", "10 0.4 · 45%", "0 0.0", "0 0%", "2 50%"]
    assert seen["legend"] == ["pos (16)", "ngram (0)"]
    zero, _, one = seen["grid"]
    shares = [(y - zero) / (one - zero) for line in seen["lines"] for y in line]
    assert shares == pytest.approx([4 / 16, 10 / 16, 1, 0, 0, 0], abs=1e-3)
    assert seen["notes"] == ["Tag sets left out: run lc-ray setup"]
    assert seen["facts"] == ["about pos", "about ngram", "mean"]
    assert seen["chosen"] == ["#layer=6&filter=tagset:pos", [1], "6"]


def test_unions_and_the_way_to_the_next_layer(browse):
    joint = concept(4, {"dog": 2}, unions=[["pos", ["NN", "NNS"], 1]], flow={"fate": "split", "to": [[3, 0.5]]})
    seen = browse(
        report([*CONCEPTS, joint]),
        """
        seen.unions = [listed(), texts(".cards .tag")];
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
        for (const query of ["BANK", "shore", "pos:nnp", "bank shore", "zebra"]) {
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
        "BANK": [2, 3],
        "shore": [3],
        "pos:nnp": [1],
        "bank shore": [3],
        "zebra": [],
        "unknown": [[2, 1, 3, 0], 0],
        "size": [0, 1, 3, 2],
        "stability": [0, 3, 1, 2],
        "unexplained": [[0, 3], "#layer=0&filter=unexplained&sort=stability"],
    }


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
        "sentence": "Monday or <mark>Monday</mark>?",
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
        sentences={"17": MARKUP},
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
        await click(".score:nth-of-type(3) a");
        seen.filtered = [all("[name=filter]")[0].value, listed()];
        """,
        "#concept=0",
    )
    text = " ".join(MARKUP)
    assert seen == {
        "words": MARKUP,
        "texts": [f"{text} · latent concepts", text, text, text],
        "elements": [2, 0],
        "bars": ["7", "7"],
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
        seen.lines = all("polyline").map((line) => line.points.length);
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
        "16 (chance 0.4, coverage 45%)",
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
