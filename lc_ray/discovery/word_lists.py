"""The user's word lists. The run keeps a copy, so that a rerun elsewhere doesn't need the file."""

from collections.abc import Callable

from lc_ray.corpus.text import read_word_list
from lc_ray.discovery.context import RunContext


def word_list(
    context: RunContext, setting: str, url: str, read: Callable[[str], list[str]] = read_word_list
) -> list[str]:
    """Read the words of the file at `url` if this pass gives `setting`, which names it. Else take the run's copy."""
    copies = context.previous.resolved.lists
    must_read = setting in context.given or url not in copies
    words = read(url) if must_read else copies[url]
    context.state.resolved.lists[url] = words
    return words
