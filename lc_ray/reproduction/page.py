"""A reproduction's page, as HTML with its figures and as Markdown for quoting."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from markupsafe import Markup

from lc_ray.reproduction.findings import CLOSE, HOLDS, Section
from lc_ray.store.folder import Folder
from lc_ray.web.document import figure, joined, note, paragraph, table, tag
from lc_ray.web.page import render_document

TITLE = "The papers, reproduced"


def tally(sections: Sequence[Section]) -> dict[str, int]:
    """Count the rows that have each verdict, from the commonest down."""
    return dict(Counter(verdict for section in sections for verdict in section.verdicts).most_common())


def as_html(folder: Folder, opening: str, sections: Sequence[Section]) -> bytes:
    """Make the page. It holds its figures, which are read from the folder."""
    body = [tag("h1", TITLE), paragraph(opening), [_section(folder, section) for section in sections]]
    return render_document(TITLE, joined(body)).encode()


def _section(folder: Folder, section: Section) -> Iterator[Markup | None]:
    yield tag("h2", section.title)
    yield paragraph(section.about)
    if section.verdicts:
        yield table(section.head, ([*row[:-1], _verdict(row[-1])] for row in section.rows))
    elif section.rows:
        yield table(section.head, section.rows)
    yield from map(note, section.notes)
    images = {path: folder.fs.cat_file(folder.full(path)) for path in section.figures}
    for path in images:
        yield figure(images, path, section.title, path)


def _verdict(text: str) -> Markup:
    """Show in bold a verdict that departs from the paper."""
    return tag("span" if text in (CLOSE, HOLDS) else "b", text)


def as_markdown(opening: str, sections: Sequence[Section]) -> bytes:
    """Write the same text and tables as the page has."""
    blocks = [f"# {TITLE}", _escaped(opening)]
    for section in sections:
        blocks += [f"## {section.title}", _escaped(section.about)]
        if section.rows:
            lines = [section.head, ["---"] * len(section.head), *section.rows]
            blocks.append("\n".join(f"| {' | '.join(map(_escaped, line))} |" for line in lines))
        blocks += [f"Note: {_escaped(text)}" for text in section.notes]
    return ("\n\n".join(blocks) + "\n").encode()


def _escaped(text: str) -> str:
    """Keep a label or a model's name from becoming HTML, a link or another cell."""
    return re.sub(r"[<>\[\]|&*\\]", lambda found: f"&#{ord(found[0])};", " ".join(text.split()))
