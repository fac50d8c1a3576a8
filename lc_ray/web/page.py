"""The front end as one HTML file: the report, which opens offline, or the explorer's page."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from markupsafe import Markup

from lc_ray.web.templating import fill

# The scripts share one scope. The last of a page starts it, and alone knows where the data comes from.
SCRIPTS = (
    "dom.js",
    "loading.js",
    "route.js",
    "search.js",
    "overview.js",
    "table.js",
    "figure.js",
    "languages.js",
    "controls.js",
    "card.js",
    "concept.js",
    "browser.js",
    "app.js",
)
EXPLORER_SCRIPTS = (
    "requests",
    "source",
    "view",
    "fields",
    "answers",
    "map",
    "word",
    "sentence",
    "promoted",
    "explain",
    "find",
    "bcn",
    "bcn_search",
    "bcn_compare",
    "editor",
    "question",
    "annotate",
    "consolidate",
    "labels",
    "concept_labels",
    "explorer",
)
STYLES = ("base.css", "alignment.css", "concepts.css")


def render(data: dict[str, Any]) -> str:
    """Return the report for `data`, which must be plain JSON: None stands for a missing number, not NaN.

    `static/source.js` describes the fields.
    """
    return _page("report.html", data["title"], [*SCRIPTS, "source.js", "report.js"], STYLES, data, "")


def render_explorer(title: str) -> str:
    """Make the explorer's page: the report's views and more, which ask the server for their data."""
    scripts = [*SCRIPTS, *(f"explorer/{name}.js" for name in EXPLORER_SCRIPTS)]
    styles = [*STYLES, "explorer/explorer.css", "explorer/answers.css", "explorer/annotation.css"]
    return _page("page.html", title, scripts, styles, {}, "connect-src 'self'; img-src 'self'; ")


def render_document(title: str, body: Markup) -> str:
    """Make a page with no script, in the report's style. The images in `body` must be data URLs."""
    style = "\n" + _asset("base.css") + _asset("document.css")
    policy = f"default-src 'none'; img-src data:; style-src {_digest(style)}; base-uri 'none'; form-action 'none'"
    return fill("document.html", title=title, policy=policy, style=style, body=body)


def _page(
    template: str, title: str, scripts: Sequence[str], styles: Sequence[str], data: dict[str, Any], allowed: str
) -> str:
    script = '\n"use strict";\n' + "\n".join(map(_asset, scripts))
    style = "\n" + "\n".join(map(_asset, styles))
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        f"{allowed}base-uri 'none'; form-action 'none'"
    )
    return fill(template, title=title, policy=policy, style=style, script=script, data=data, embedded=_embed(data))


def _asset(name: str) -> str:
    return files("lc_ray.web").joinpath("static", name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _embed(data: dict[str, Any]) -> Markup:
    written = json.dumps(data, separators=(",", ":"), allow_nan=False, ensure_ascii=False)
    # Everything that can end or extend a script element starts with "<".
    return Markup(written.replace("<", "\\u003c"))
