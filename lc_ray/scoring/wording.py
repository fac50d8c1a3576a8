"""The scorecard in words and short tables, for the terminal and for the page."""

from collections.abc import Mapping, Sequence
from typing import Any

# These are the methods' names in the results, in the order in which they are shown.
CONCEPTS = "concepts"
KMEANS = "k-means"
AUTOENCODER = "autoencoder"
DIFFERENCE_OF_MEANS = "difference of means"
RANDOM_OCCURRENCES = "random occurrences"
RANDOM_DIRECTIONS = "random directions"
METHODS = (CONCEPTS, KMEANS, AUTOENCODER, DIFFERENCE_OF_MEANS, RANDOM_OCCURRENCES, RANDOM_DIRECTIONS)
# A suggested K keeps this share of what the best K gains over chance.
KEPT_SHARE = 0.95
AHEAD = "ahead"
BEHIND = "behind"
UNCLEAR = "unclear"
MARKS_MEANING = "The concepts are ahead of a score marked <, and behind one marked >, beyond the paired 95% interval."
_MARKS = {AHEAD: " <", BEHIND: " >", UNCLEAR: "  "}
_Row = Mapping[str, Any]


def verdict(row: _Row) -> str:
    """Say whether the concepts are ahead of a row's method or behind it, beyond the paired interval."""
    if row.get("lead") is None:
        return UNCLEAR
    if row["lead_low"] > 0:
        return AHEAD
    return BEHIND if row["lead_high"] < 0 else UNCLEAR


def measures_in(rows: Sequence[_Row]) -> list[str]:
    """List the measures that some rows have, in their order."""
    return list(dict.fromkeys(row["measure"] for row in rows))


def overview(scores: Sequence[_Row]) -> tuple[list[str], list[list[str]]]:
    """Make the head and the rows of a table with a row for each method and a column for each measure."""
    measures = measures_in(scores)
    cells = {(row["method"], row["measure"]): f"{row['score']:.3f}{_MARKS[verdict(row)]}" for row in scores}
    methods = [method for method in METHODS if any(row["method"] == method for row in scores)]
    rows = [[method.capitalize(), *(cells.get((method, name), "") for name in measures)] for method in methods]
    return ["", *(measure.capitalize() for measure in measures)], rows


def findings(scores: Sequence[_Row]) -> list[str]:
    """Say in a sentence for each other method where the concepts win, where they lose, and where it is unclear."""
    sentences = []
    for method in METHODS[1:]:
        clauses = []
        for outcome, words in ((AHEAD, "ahead in"), (BEHIND, "behind in"), (UNCLEAR, "not clearly apart in")):
            own = [row["measure"] for row in scores if row["method"] == method and verdict(row) == outcome]
            if own:
                clauses.append(f"{words} {_listed(own)}")
        if clauses:
            name = f"the {method}" if method in (AUTOENCODER, DIFFERENCE_OF_MEANS) else method
            sentences.append(f"Against {name}, the concepts are {'; '.join(clauses)}.")
    return sentences


def advice_on_k(summary: _Row) -> str | None:
    """Say which K is suggested and why, if one is."""
    suggestion = summary["suggestion"]
    if suggestion is None:
        return None
    kept = f"{KEPT_SHARE:.0%} of the best K's gain in {_listed(suggestion['measures'])}"
    text = f"Suggested K: {suggestion['k']:,}. It is the smallest that keeps {kept}. No test text was used."
    return f"{text} No larger K was tried, and one may do better." if suggestion["largest_tried"] else text


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
