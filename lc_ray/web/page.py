"""The report as one HTML file that opens offline."""

import base64
import hashlib
import json
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from lc_ray.web.noscript import summary

# The scripts share one scope. The last one starts the page, and alone knows where the data comes from.
SCRIPTS = (
    "dom.js",
    "route.js",
    "source.js",
    "overview.js",
    "table.js",
    "figure.js",
    "concept.js",
    "browser.js",
    "app.js",
    "report.js",
)
STYLES = ("base.css", "alignment.css", "concepts.css")


def render(data: dict[str, Any]) -> str:
    """Return the report for `data`, which must be plain JSON: None stands for a missing number, not NaN.

    `static/source.js` describes the fields.
    """
    script = '\n"use strict";\n' + "\n".join(map(_asset, SCRIPTS))
    style = "\n" + "\n".join(map(_asset, STYLES))
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; "
        "base-uri 'none'; form-action 'none'"
    )
    return Template(_asset("page.html")).substitute(
        title=escape(data["title"]),
        policy=policy,
        style=style,
        noscript=summary(data),
        data=_embed(data),
        script=script,
    )


def _asset(name: str) -> str:
    return files("lc_ray.web").joinpath("static", name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _embed(data: dict[str, Any]) -> str:
    # Everything that can end or extend a script element starts with "<".
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
