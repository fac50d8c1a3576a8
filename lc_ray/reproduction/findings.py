"""What a reproduction finds: sections whose rows set our value beside a paper's, with a verdict."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

CLOSE = "close"
HOLDS = "holds"
FAILS = "does not hold"
TOO_FEW = "too few to tell"
NOT_RUN = "not run"
# A count is close if it is within this share of the paper's, or within this many in 1,000 concepts.
COUNT_SHARE = 0.25
COUNT_SLACK = 5
SCORE_SLACK = 0.10


@dataclass(frozen=True)
class Section:
    """One table of the page. If it compares anything with a paper, its last column is called "Verdict"."""

    title: str
    about: str  # How it was made, and how to read it.
    head: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    figures: list[str] = field(default_factory=list)  # PNG files, relative to the output folder.
    notes: list[str] = field(default_factory=list)

    @property
    def verdicts(self) -> list[str]:
        """The verdict of each row, if the section has verdicts."""
        return [row[-1] for row in self.rows] if self.head[-1:] == ["Verdict"] else []


def not_run(title: str, reason: str) -> Section:
    """Make the section of something that couldn't be made."""
    return Section(title, f"Not run: {reason}")


def compared(ours: float, paper: float, slack: float) -> str:
    """Say whether our value is within `slack` of the paper's, or else whether it is higher or lower."""
    # Rounding keeps a difference of exactly the slack, such as .80 - .70, from counting as more.
    if round(abs(ours - paper), 9) <= slack:
        return CLOSE
    return "higher" if ours > paper else "lower"


def count_verdict(ours: Sequence[float], paper: float) -> str:
    """Compare the mean of our samples' counts with the paper's count."""
    return compared(statistics.mean(ours), paper, max(COUNT_SHARE * paper, COUNT_SLACK))


def claim_verdict(holds: bool) -> str:
    """Word the outcome of testing one of a paper's claims."""
    return HOLDS if holds else FAILS


def mean_and_spread(values: Sequence[float]) -> str:
    """Write some samples' counts as their mean and standard deviation, or a single one as it is."""
    mean = f"{statistics.mean(values):,.0f}"
    return f"{mean} ± {statistics.stdev(values):,.0f}" if len(values) > 1 else mean
