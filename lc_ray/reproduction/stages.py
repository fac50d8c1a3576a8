"""`lc-ray reproduce`: make each part that there is data for, and write the page after each."""

import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, TypedDict, Unpack

from lc_ray.corpus.files import files_at
from lc_ray.errors import InputError
from lc_ray.progress import Reporter, silenced
from lc_ray.reproduction import data_set, layers, pack_labels, page, point_of_view, table1
from lc_ray.reproduction.findings import Section, not_run
from lc_ray.reproduction.settings import ReproduceSettings
from lc_ray.reproduction.workshop import Workshop
from lc_ray.run.context import Context
from lc_ray.run.manifest import REPORT
from lc_ray.run.resolved import FilesResolved
from lc_ray.settings import checked
from lc_ray.settings.options import ReproduceOptions
from lc_ray.store.folder import Folder

_MARKDOWN = "report.md"
_PARTS: dict[str, Callable[[Workshop], Iterator[Section]]] = {
    "table1": table1.sections,
    "layers": layers.sections,
    "bcn": data_set.sections,
    "pack": pack_labels.sections,
    "pov": point_of_view.sections,
}
_NEEDING_NEWS = {"table1": "Dalvi et al., Table 1", "layers": "Dalvi et al., Figures 4 and 11"}
_DATA_SETTINGS = ("other_news", "pmb", "conll2000", "liwc", "treebank", "entities", "semcor", "tweets")
_BEYOND_REACH = Section(
    "What this command doesn't make",
    "These need people, or data that isn't public, or have no result to compare.",
    ["In the papers", "Why"],
    [
        ["Dalvi et al., Table 2", "It needs annotators. `lc-ray labels agreement` computes it from their answers."],
        ["Dalvi et al., Figures 1 to 3 and 5 to 10, Tables 3 to 7", "They are examples and lists. See a run's report."],
        ["Dalvi et al., Figure 12", "It is Figure 11 for XLNet. Give that as --second-model."],
        ["Schuster and Hegelich, noun-synsets", "It needs OMSTI: SemCor has only 3 instances of line.n.16."],
        ["Schuster and Hegelich, cctweets-activist", "Those tweets are not public."],
        ["Schuster and Hegelich, Tables 1 to 3", "They are settings. `lc-ray pov --search` repeats the search."],
        ["Schuster and Hegelich, Tables 6 and 7, Figures 3, 4 and 8 to 10", "They are for DeBERTa. Use `lc-ray pov`."],
    ],
)


@dataclass
class ReproductionResolved(FilesResolved):
    """What a pass of `lc-ray reproduce` records."""

    KIND = "reproduction"


class ReproductionSummary(TypedDict):
    """The sections of the page that `reproduce` wrote, and a count of each verdict."""

    folder: str
    size: str
    sections: list[dict[str, Any]]
    verdicts: dict[str, int]
    report: str


def reproduce(
    news: str | os.PathLike[str] | None,
    output: str | os.PathLike[str],
    *,
    progress: bool = True,
    **settings: Unpack[ReproduceOptions],
) -> ReproductionSummary:
    """Make the two papers' tables and figures again, as one page with their values beside ours.

    Whatever lacks its data is listed as not run. The same call resumes, and reuses every finished run.

    Args:
        news: English news with a sentence a line, or None to make only the parts that need none.
        output: The folder for the page, report.html, and for the runs behind it.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray reproduce` with underscores, such as `size`, `parts` and the data sets.

    Returns:
        The summary that `lc-ray reproduce --json` prints: the `sections` with their rows, the number of rows with
            each of the `verdicts`, and the path of the `report`.

    Raises:
        InputError: No data is given, or a file, a model, a setting or the folder can't be used.

    Examples:
        >>> model = lc_ray.open_run("runs/bert").settings["model"]
        >>> small = {"parts": "table1", "samples": 1, "k": 5, "causes": False, "model": model}
        >>> lc_ray.reproduce("news.txt", "papers", progress=False, **small)["sections"][0]["rows"][0][:2]
        ['N-gram', '20']
    """
    chosen = checked(settings, ReproduceSettings)
    news = None if news is None else os.fspath(news)
    files = [file for file in (news, *(getattr(chosen, name) for name in _DATA_SETTINGS)) if file]
    if not files:
        raise InputError("Give news with a sentence a line, or one of the data sets. See `lc-ray reproduce --help`.")
    for file in files:
        files_at(file)  # This raises for a mistyped path before hours of work, and not after.

    folder = Folder(output)
    sections: list[Section] = []
    context = Context(folder, ReproductionResolved, chosen, Reporter(not progress))
    with silenced(not progress), context, context.writing():
        workshop = Workshop(context.outputs, news, chosen, Reporter())
        # The first page comes before any work, so that a rerun knows the folder.
        _write_page(workshop, sections, is_finished=False)
        for section in _sections(workshop):
            sections.append(section)
            _write_page(workshop, sections, is_finished=False)
        _write_page(workshop, sections, is_finished=True)
    return {
        "folder": folder.url,
        "size": chosen.size,
        "sections": [asdict(section) for section in sections],
        "verdicts": page.tally(sections),
        "report": folder.shown(REPORT),
    }


def _sections(workshop: Workshop) -> Iterator[Section]:
    for name, make in _PARTS.items():
        if name not in workshop.settings.parts:
            continue
        if name in _NEEDING_NEWS and workshop.news is None:
            yield not_run(_NEEDING_NEWS[name], "it needs news.")
        else:
            yield from make(workshop)
    yield _BEYOND_REACH


def _write_page(workshop: Workshop, sections: list[Section], is_finished: bool) -> None:
    settings = workshop.settings
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in page.tally(sections).items()) or "none"
    opening = (
        "This page sets lc-ray's results beside those of Dalvi et al. (2022) and of Schuster and Hegelich (2022). It "
        f"was made at the {settings.size} size, with the parts {', '.join(settings.parts)}. Its verdicts: {verdicts}."
    )
    if settings.size == "quick":
        opening += " The quick size has far less text than the papers, so trust its trends more than its counts."
    if not is_finished:
        opening += " It is unfinished: run the same command again."
    html = page.as_html(workshop.folder, opening, sections)
    workshop.write({REPORT: html, _MARKDOWN: page.as_markdown(opening, sections)})
