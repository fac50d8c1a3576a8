"""The `version` and `time` cells of an exported row, which say which stored answer the row was made from."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from lc_ray.labels.answers import Answer
from lc_ray.run.records import digest

_SECOND = 1_000_000


@dataclass(frozen=True)
class Version:
    """The stored answer that a row was exported from.

    Attributes:
        since: That answer's `since`.
        time: Its `time`, or None for a row that has only a `time` cell. That gives `since` to the second.
        key_hash: A hash of its question and annotator, which the row may no longer have. None as for `time`.
    """

    since: int
    time: int | None = None
    key_hash: str | None = None

    def is_for(self, answer: Answer) -> bool:
        """Tell whether the row is known to have been exported for this answer's question and annotator."""
        return self.key_hash == _key_hash(answer)

    def could_be(self, answer: Answer) -> bool:
        """Tell whether the row may have been exported from this answer."""
        if self.time is None:
            return answer.since // _SECOND == self.since // _SECOND
        return answer.time == self.time and self.is_for(answer)


def version_cells(answer: Answer) -> dict[str, str]:
    """Write an answer's `time` and `version`. The letter keeps a spreadsheet from rounding the version."""
    return {
        "time": datetime.fromtimestamp(answer.since / _SECOND, UTC).isoformat(timespec="seconds"),
        "version": f"v{_key_hash(answer)}-{answer.time:x}-{answer.time - answer.since:x}",
    }


def read_version(cells: dict[str, str]) -> Version | None:
    """Read a row's version. A row that was typed has none."""
    if cells.get("version"):
        found = re.fullmatch(r"v(\w{4})-([0-9a-f]{1,14})-(-?[0-9a-f]{1,14})", cells["version"].lower())
        if not found:
            return None
        time = int(found[2], 16)
        return Version(time - int(found[3], 16), time, found[1])
    try:
        moment = datetime.fromisoformat(cells.get("time") or "")
    except ValueError:
        return None
    # An export writes the time zone, so a time without one is the sheet's own.
    return Version(int(moment.timestamp()) * _SECOND) if moment.tzinfo else None


def _key_hash(answer: Answer) -> str:
    return digest(answer.key)[:4]
