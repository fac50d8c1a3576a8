"""The pieces of a page without scripts. Any text that isn't `Markup` already is escaped, so a word is never markup."""

import base64
from collections.abc import Iterable, Mapping

from markupsafe import Markup, escape

# A PNG's header has its width here. Every figure is shown at half of that, so all their text has one size.
_WIDTH_IN_PNG = slice(16, 20)


def tag(name: str, /, *children: object, **attributes: str | bool) -> Markup:
    """Make an element. `class_` stands for the attribute class, and a list or generator for its items."""
    written = Markup()
    for key, value in attributes.items():
        if value is True:
            written += f" {key}"
        elif value:
            written += Markup(' {}="{}"').format(key.rstrip("_"), value)
    if name == "img":
        return Markup("<img{}>").format(written)
    return Markup("<{0}{1}>{2}</{0}>").format(name, written, joined(children))


def joined(content: object) -> Markup:
    """Turn text, elements and any nesting of them into HTML. None gives nothing."""
    if isinstance(content, Iterable) and not isinstance(content, str):
        return Markup().join(map(joined, content))
    return escape("" if content is None else content)


def paragraph(*children: object) -> Markup:
    """Make a paragraph that explains something."""
    return tag("p", children, class_="muted prose")


def note(text: str) -> Markup:
    """Make a note that stands out. Commands come between backticks, as in the terminal."""
    parts = text.split("`")
    return tag("p", (tag("code", part) if i % 2 else part for i, part in enumerate(parts)), class_="note")


def table(head: Iterable[object], rows: Iterable[Iterable[object]]) -> Markup:
    """Make a table that scrolls sideways on a narrow screen."""
    lines = [tag("tr", (tag("th", cell) for cell in head))]
    lines += [tag("tr", (tag("td", cell) for cell in row)) for row in rows]
    return tag("div", tag("table", lines), class_="panel scroll")


def definitions(meanings: Mapping[str, str]) -> Markup:
    """Make a list of terms and what they mean."""
    return tag(
        "dl", ((tag("dt", term), tag("dd", meaning)) for term, meaning in meanings.items()), class_="facts terms"
    )


def figure(images: Mapping[str, bytes], name: str, description: str, caption: str) -> Markup | None:
    """Show those PNG files among `images` whose names begin with `name`, over a caption. Without any, give None."""
    shown = []
    for file, content in images.items():
        if file.startswith(name) and file.endswith(".png"):
            source = f"data:image/png;base64,{base64.b64encode(content).decode()}"
            pixels = int.from_bytes(content[_WIDTH_IN_PNG], "big")
            shown.append(tag("img", width=str(pixels // 2), alt=description, src=source))
    return tag("figure", shown, tag("figcaption", caption, class_="muted prose")) if shown else None


def folding(title: object, *children: object, is_open: bool = False) -> Markup:
    """Make a panel that unfolds from its title."""
    return tag("details", tag("summary", title), children, class_="panel", open=is_open)


def marked(before: str, target: str, after: str) -> Markup:
    """Show a sentence with one stretch marked."""
    return joined([before, tag("mark", target), after])
