"""The pieces of a page without scripts. Any text that isn't `Html` already is escaped, so a word is never markup."""

import base64
from collections.abc import Iterable, Mapping
from html import escape


class Html(str):
    """Text that is HTML already."""


def tag(name: str, /, *children: object, **attributes: str | bool) -> Html:
    """Make an element. `class_` stands for the attribute class, and a list or generator for its items."""
    written = ""
    for key, value in attributes.items():
        if value:
            written += f" {key.rstrip('_')}" + ("" if value is True else f'="{escape(value)}"')
    closing = "" if name == "img" else f"</{name}>"
    return Html(f"<{name}{written}>{joined(children)}{closing}")


def joined(content: object) -> Html:
    """Turn text, elements and any nesting of them into HTML. None gives nothing."""
    if isinstance(content, Html):
        return content
    if isinstance(content, Iterable) and not isinstance(content, str):
        return Html("".join(map(joined, content)))
    return Html("" if content is None else escape(str(content)))


def paragraph(*children: object) -> Html:
    """Make a paragraph that explains something."""
    return tag("p", children, class_="muted prose")


def note(text: str) -> Html:
    """Make a note that stands out. Commands come between backticks, as in the terminal."""
    parts = text.split("`")
    return tag("p", (tag("code", part) if i % 2 else part for i, part in enumerate(parts)), class_="note")


def table(head: Iterable[object], rows: Iterable[Iterable[object]]) -> Html:
    """Make a table that scrolls sideways on a narrow screen."""
    lines = [tag("tr", (tag("th", cell) for cell in head))]
    lines += [tag("tr", (tag("td", cell) for cell in row)) for row in rows]
    return tag("div", tag("table", lines), class_="panel scroll")


def definitions(meanings: Mapping[str, str]) -> Html:
    """Make a list of terms and what they mean."""
    return tag(
        "dl", ((tag("dt", term), tag("dd", meaning)) for term, meaning in meanings.items()), class_="facts terms"
    )


def figure(images: Mapping[str, bytes], name: str, size: str, description: str, caption: str) -> Html | None:
    """Show those PNG files among `images` whose names begin with `name`, over a caption. Without any, give None."""
    shown = []
    for file, content in images.items():
        if file.startswith(name) and file.endswith(".png"):
            source = f"data:image/png;base64,{base64.b64encode(content).decode()}"
            shown.append(tag("img", class_=size, alt=description, src=source))
    return tag("figure", shown, tag("figcaption", caption, class_="muted prose")) if shown else None


def folding(title: object, *children: object, is_open: bool = False) -> Html:
    """Make a panel that unfolds from its title."""
    return tag("details", tag("summary", title), children, class_="panel", open=is_open)


def marked(before: str, target: str, after: str) -> Html:
    """Show a sentence with one stretch marked."""
    return joined([before, tag("mark", target), after])
