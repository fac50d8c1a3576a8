"""The command `bcn search`."""

from typing import Any

from lc_ray import terminal
from lc_ray.bcn.asking.settings import BcnArgument
from lc_ray.bcn.searching.settings import SearchSettings
from lc_ray.commands import Command, Summary, required


def search(bcn: BcnArgument = None, **given: Any) -> Summary:
    """Find the sentences or documents that best show a label, a concept or an example, with the words marked."""
    bcn = required(bcn, "the folder that `bcn build` made")
    from lc_ray.bcn.searching.search import search_bcn

    return search_bcn(bcn, **given)


def _show(summary: Summary) -> None:
    if summary["hits"]:
        terminal.say(f"The best {summary['rows']} for {summary['target']}:")
    else:
        terminal.say(f"Nothing matches {summary['target']}.")
    for rank, hit in enumerate(summary["hits"], 1):
        terminal.say()
        terminal.say(f"{rank}. {hit['marked']}")
        terminal.say(f"   score {hit['score']:.2f}; {hit['source']}, line {hit['line']}")
    terminal.show_notes(summary)


SEARCH = Command("search", search, _show, "lc-ray bcn search bcn --label SEM:origin:europe --top 20", SearchSettings)
