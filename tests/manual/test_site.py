"""The built manual: its pages beside GitHub's rendering, its links, its reference of flags, and its search."""

import difflib
import html
import re
import threading
from functools import partial
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import released_interface
import yaml
from markdown_it import MarkdownIt
from mkdocs.commands.build import build
from mkdocs.config import load_config

ROOT = Path(__file__).parents[2]
PAGES = sorted(path.stem for path in (ROOT / "docs").glob("*.md"))
MADE_BY_THE_BUILD = {"api", "commands", "flags"}
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
BLOCKS = {"h1", "h2", "h3", "h4", "ol", "ul", "li", "table", "tr", "th", "td", "pre", "blockquote", "hr"}
STRUCTURE = BLOCKS | {"code", "a", "img", "em", "strong", "s", "br"}

# One process builds the site and starts the browser.
pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(folder), strict=True))
    return folder


class Page(HTMLParser):
    """What some HTML shows, as an outline of tags and words, with its ids and with the addresses that it names."""

    def __init__(self, markup):
        super().__init__()
        self.outline = ""
        self.ids = set()
        self.links = []
        self.loads = []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.ids.add(attributes.get("id"))
        address = attributes.get("href") or attributes.get("src")
        if address:
            (self.links if tag == "a" else self.loads).append(address)
        if tag in STRUCTURE:
            self.outline += f" <{tag}{attributes.get('start', '')}> "

    def handle_endtag(self, tag):
        if tag in STRUCTURE - {"img", "hr", "br"}:
            self.outline += f" </{tag}> "

    def handle_data(self, text):
        self.outline += text


def article(site, name):
    """Give the HTML of a built page's own content, without the theme's."""
    markup = re.search(r"<article.*?</article>", (site / f"{name}.html").read_text("utf-8"), re.S)[0]
    return re.sub(r'<a class="headerlink".*?</a>', "", markup)


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", markup)).split())


def sections(site, name):
    """Give the text under each heading of a built page, by the heading's id."""
    parts = re.split(r'<h[23][^>]* id="([^"]+)"[^>]*>', article(site, name))
    return dict(zip(parts[1::2], map(text_of, parts[2::2]), strict=True))


@pytest.mark.parametrize("name", sorted(set(PAGES) - MADE_BY_THE_BUILD))
def test_a_page_has_the_same_words_and_structure_as_on_github(site, name):
    on_github = Page(GITHUB.render((ROOT / f"docs/{name}.md").read_text("utf-8"))).outline.split()
    built = Page(article(site, name)).outline.split()
    assert built == on_github, " ".join(difflib.unified_diff(on_github, built, "GitHub", "built", lineterm=""))


@pytest.mark.parametrize("name", PAGES)
def test_no_markdown_shows_raw(site, name):
    prose = text_of(re.sub(r"<(pre|code)\b.*?</\1>", "", article(site, name), flags=re.S))
    assert re.findall(r".{0,30}(?:`|\*\*|\]\(|\]\[|\\|\|-|:::|\{#|>>>).{0,30}", prose) == []


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_a_tables_rows_have_as_many_cells_as_its_head(page):
    """Both renderers drop a surplus cell in silence, so comparing them can't find one."""
    source = (ROOT / page).read_text("utf-8")
    tables = [token.map for token in GITHUB.parse(source) if token.type == "table_open"]
    rows = [source.splitlines()[start:end] for start, end in tables]
    uneven = [table[0] for table in rows if len({row.replace("\\|", "").count("|") for row in table}) > 1]
    assert uneven == []


def test_the_steps_on_a_cluster_are_one_list(site):
    [steps] = re.findall(r"<ol>.*?</ol>", article(site, "cluster"), re.S)
    assert steps.count("<li>") == 5
    assert steps.count("<pre>") == 5


def test_a_pipe_in_a_table_has_no_backslash(site):
    assert "<code>word|||count|||sentence|||position|||cluster</code>" in article(site, "peers")


def test_every_link_leads_to_a_file_and_a_place_in_it_and_nothing_is_loaded_from_another_host(site):
    pages = {f"{name}.html": Page((site / f"{name}.html").read_text("utf-8")) for name in PAGES}
    for name, page in pages.items():
        inner_links = [link for link in page.links if not link.startswith("https://")]
        for address in {*inner_links, *page.loads}:
            parts = urlsplit(address)
            target = parts.path or name
            assert not parts.netloc, (name, address)
            assert (site / target).is_file(), (name, address)
            assert not parts.fragment or unquote(parts.fragment) in pages[target].ids, (name, address)


def test_the_readmes_links_lead_to_files_and_headings(site):
    readme = Page(GITHUB.render((ROOT / "README.md").read_text("utf-8")))
    assert readme.loads == ["docs/explorer.png"]
    for link in map(urlsplit, readme.links + readme.loads):
        assert (ROOT / link.path).is_file()
        assert not link.fragment or link.fragment in sections(site, Path(link.path).stem)


def test_the_readme_and_the_first_page_group_the_pages_as_the_navigation_does():
    _about, *entries = yaml.safe_load((ROOT / "mkdocs.yml").read_text("utf-8"))["nav"]
    groups = [(title, [page.popitem() for page in pages]) for entry in entries for title, pages in entry.items()]
    links_in = partial(re.findall, r"\[([^]]+)\]\((?:docs/)?([^)]+)\)")
    rows = re.findall(r"^\| (.+?) \| (\[.+)", (ROOT / "README.md").read_text("utf-8"), re.M)
    lists = re.findall(r"^## (.+)\n([^#]+)", (ROOT / "docs/index.md").read_text("utf-8"), re.M)
    assert [(title, links_in(text)) for title, text in rows] == groups
    assert [(title, links_in(text)) for title, text in lists] == groups


def parameters():
    """List the anchor of each command of lc-ray, with the config key and the spellings of each of its parameters."""
    for command, found in released_interface.commands().items():
        if command.startswith("lc-ray "):
            anchor = command.removeprefix("lc-ray ").replace(" ", "-")
            yield from ((anchor, key, spellings) for key, spellings in found.items())


def all_flags():
    found = released_interface.commands().values()
    return {flag for command in found for spellings in command.values() for flag in spellings if flag[0] == "-"}


def test_each_command_lists_all_its_arguments_and_flags(site):
    listed = sections(site, "commands")
    for anchor, key, spellings in parameters():
        if key not in ("config", "json"):
            assert f"(config key {key})" in listed[anchor]
            assert [flag for flag in spellings if flag[0] == "-" and flag not in listed[anchor]] == []


def test_each_flag_has_a_heading(site):
    headings = re.findall(r"<h2[^>]*>(.*?)</h2>", article(site, "flags"))
    assert set(", ".join(headings).split(", ")) == all_flags()


@pytest.mark.parametrize(
    ("anchor", "text"),
    [
        ("run", "--min-count N (config key min_count) Drop words seen fewer times. Default: 2."),
        ("run", "twice the square root of the occurrences. Default: auto."),
        ("run", "Ranges such as 9-12 work too. Default: all."),
        ("demo", "0 is the embeddings. Default: 0,6,12."),
        ("run", "Keep every occurrence of every word. Default: off."),
        ("submit", "returns once the job is submitted. Default: on."),
        ("bcn-search", "like the one [[marked]] in a sentence"),
        ("submit-paper", "the arguments and flags of run except --dry-run, and these: --models M,M"),
        ("submit-bcn", "of bcn build except --dry-run, and these: --precision SHARE"),
    ],
)
def test_the_reference_gives_help_and_defaults(site, anchor, text):
    assert text in sections(site, "commands")[anchor]


def test_a_flag_has_each_of_its_meanings(site):
    threshold = sections(site, "flags")["threshold"]
    assert "must carry a tag. Default: 0.9. In demo, run." in threshold
    assert "The least confidence to keep. Default: 0.97. In bcn train." in threshold


@pytest.fixture(params=["from disk", "from a server"])
def address(request, site):
    """The address of the site's folder."""
    if request.param == "from disk":
        yield site.as_uri()
        return
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def search(page, query, best):
    """Type a query, wait until the best match is the section `best`, and return its link."""
    from playwright.sync_api import expect

    box = page.get_by_role("textbox", name="Search")
    box.fill(query)
    box.press("End")
    name, anchor = best.split("#")
    # The first link is the page's, and the second its best section's.
    link = page.locator(".md-search-result__item").first.locator("a").nth(1)
    expect(link).to_have_attribute("href", re.compile(rf"/{name}\?.*#{anchor}$"))
    return link


def test_a_reader_finds_a_flag_and_its_command_and_no_request_leaves(visit, address):
    page = visit("about:blank")
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{address}/index.html")
    page.get_by_role("link", name="the tutorial").click()
    page.wait_for_url(f"{address}/tutorial.html")
    search(page, "--threshold", "flags.html#threshold")
    search(page, "-k", "flags.html#k")
    search(page, "--layer", "flags.html#layer")
    search(page, "--min-cou", "flags.html#min-count")
    search(page, "slurm", "cluster.html#slurm")
    search(page, "build_bcn", "api.html#lc_ray.build_bcn")
    page.get_by_role("textbox", name="Search").fill("firings")
    page.keyboard.press("End")
    page.locator(".md-search-result a[href$='#min-firings']").wait_for()
    search(page, "--min-count", "flags.html#min-count").click()
    page.locator("#min-count + p").get_by_role("link", name="run").click()
    page.wait_for_url(f"{address}/commands.html#run")
    assert [url for url in requested if not url.startswith((address, "blob:"))] == []


@pytest.mark.slow
def test_a_search_for_any_flag_leads_to_its_section(visit, site):
    page = visit((site / "index.html").as_uri())
    for anchor, heading in re.findall(r'<h2 id="([^"]+)">(.*?)</h2>', article(site, "flags")):
        for flag in heading.split(", "):
            search(page, flag, f"flags.html#{anchor}")


@pytest.mark.slow
def test_no_page_is_wider_than_a_phone(visit, site):
    page = visit("about:blank", viewport={"width": 390, "height": 800})
    widths = {}
    for name in PAGES:
        page.goto((site / f"{name}.html").as_uri())
        widths[name] = page.evaluate("document.querySelector('article').scrollWidth")
    assert {name: width for name, width in widths.items() if width > 390} == {}
