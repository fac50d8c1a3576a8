"""The pages of a BCN: searching it, and comparing its groups of documents."""

import posixpath
import re
from collections.abc import Hashable
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import BaseModel

from lc_ray.bcn.asking.scanning import open_layer
from lc_ray.bcn.building.ledger import Bcn, open_bcn
from lc_ray.bcn.differing.settings import DiffSettings
from lc_ray.bcn.differing.stages import diff_in_pieces
from lc_ray.bcn.instances import InstanceReader
from lc_ray.bcn.searching.named import Labels
from lc_ray.bcn.searching.search import search_in_pieces
from lc_ray.bcn.searching.settings import SearchSettings
from lc_ray.explorer.messages import notes_for_page
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.slow_answers import SlowAnswers
from lc_ray.explorer.typed_text import TypedIn
from lc_ray.explorer.views import Json
from lc_ray.labels.consolidated import MODEL
from lc_ray.progress import Reporter
from lc_ray.run.records import digest
from lc_ray.settings import checked
from lc_ray.store.folder import Folder

# The index holds this many hits, so no search for a label or a concept reads every shard.
_HITS = 100


class _Question(BaseModel, frozen=True):
    """The layer that a question is about, and whether a language model's labels count."""

    layer: int
    suggestions: bool = False


class Search(_Question, frozen=True):
    """What to search for: a label, a concept such as #7, or an example."""

    sought: TypedIn
    rows: str = "sentences"


class Comparison(_Question, frozen=True):
    """The column whose groups are compared, and those of them that are wanted if not all are."""

    by: str
    groups: tuple[str, ...] = ()


class BcnPages:
    """Answers questions about one BCN, as it is when each is asked. The work stays on this machine.

    `run` is where the BCN's run is, if that is being served too.
    """

    def __init__(self, path: str, run: str | None, settings: ServeSettings) -> None:
        self._path = path
        self._settings = settings
        self._run = run
        self._answers = SlowAnswers()

    def overview(self) -> Json:
        """Describe the BCN: its size, its layers, and the columns that its documents can be grouped by."""
        bcn = open_bcn(self._path)
        files = bcn.files if bcn.pins.keeps_documents else []
        columns = {name: None for file in files for name, kind in file.columns.items() if kind == "short"}
        return {
            "title": posixpath.basename(bcn.folder.root),
            "model": bcn.spec.model.name,
            "sentences": bcn.length,
            "files": len(bcn.files),
            "columns": list(columns),
            "unit": bcn.spec.reading.unit,
            "isFromPack": bcn.pins.pack is not None,
            "isOfThisRun": self._run is not None,
            "layers": [
                {"layer": layer.spec.layer, "k": layer.spec.k, "clustering": layer.spec.clustering}
                for layer in bcn.pins.layers
            ],
        }

    def targets(self, layer: int, suggestions: bool) -> Json:
        """List the labels and the names of the concepts that can be searched for, and say who made the labels."""
        bcn = open_layer(self._path, layer)
        reader = InstanceReader.of(bcn, self._run, suggestions)
        return {
            "labels": sorted(Labels(reader).names),
            "concepts": bcn.concepts()["name"].to_pylist(),
            "makers": sorted({naming.made_by for naming in reader.namings if naming.source == MODEL}),
        }

    def search(self, asked: Search) -> Json:
        """Find the best texts. Each is quoted as a list of [text, whether it is marked]."""
        bcn = open_layer(self._path, asked.layer)
        labels = Labels(InstanceReader.of(bcn, self._run, asked.suggestions))
        target = _target(asked.sought.strip(), labels.names)
        given = self._shared_settings(asked) | target | {"rows": asked.rows, "top": _HITS}
        settings = checked(given | {"trust_remote_code": self._settings.trust_remote_code}, SearchSettings)

        def work() -> Json:
            found = search_in_pieces(bcn, settings, self._settings.model, None, Reporter(quiet=True))
            about = {"kind": next(iter(target)), "concept": settings.concept}
            return {**found, **about, "notes": notes_for_page(found["notes"])}

        return self._answers.answer(_key(bcn, labels, asked), work)

    def compare(self, asked: Comparison) -> Json:
        """Find what differs between groups. The tables that `bcn diff` would write are not kept."""
        bcn = open_layer(self._path, asked.layer)
        labels = Labels(InstanceReader.of(bcn, self._run, asked.suggestions))
        settings = checked(self._shared_settings(asked) | {"by": asked.by, "group": asked.groups}, DiffSettings)

        def work() -> Json:
            with TemporaryDirectory(prefix="lc-ray-") as scratch:
                found = diff_in_pieces(bcn, Folder(scratch), asked.by, settings, Reporter(quiet=True))
            return {**found, "files": [], "notes": notes_for_page(found["notes"])}

        return self._answers.answer(_key(bcn, labels, asked), work)

    def _shared_settings(self, asked: _Question) -> dict[str, Any]:
        return {"run": self._run, "suggestions": asked.suggestions, "engine": "local"}


def _key(bcn: Bcn, labels: Labels, asked: _Question) -> Hashable:
    """Gather what an answer depends on. A build may add to the BCN while it is served, and people to its labels."""
    return (digest([layer.concepts.checksum for layer in bcn.pins.layers]), bcn.length, labels.key, asked)


def _target(sought: str, labels: list[str]) -> dict[str, Any]:
    """Tell what was typed, as the setting for it. Text that is neither a concept's number nor a label is an example."""
    number = re.match(r"#([0-9]{1,9})( |$)", sought)
    if number:
        return {"concept": int(number[1])}
    label = sought.removeprefix("label:")
    is_known = label.casefold() in map(str.casefold, labels)
    if is_known or re.fullmatch(r"\w+:\S*", sought):
        return {"label": label}
    # Single brackets mark a word too, as they do in the Find view, unless there are double ones.
    return {"like": sought if "[[" in sought else re.sub(r"\[[^\[\]]+\]", r"[\g<0>]", sought)}
