"""The user's word lists. The run keeps a copy, so that a rerun elsewhere doesn't need the file."""

from lc_ray.corpus.text import read_word_list
from lc_ray.stages.context import Context


def word_list(context: Context, setting: str, url: str) -> list[str]:
    """The words of a file that `setting` names: read now if this pass names it, or else the run's copy."""
    kept = context.previous.resolved.get("lists", {})
    words = read_word_list(url) if setting in context.given or url not in kept else kept[url]
    context.state.resolved.setdefault("lists", {})[url] = words
    return words
