"""Where a run starts: which results it is handed, and which it computes for itself."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from lc_ray.discovery.context import RunContext
from lc_ray.discovery.occurrences import Listed, choose_occurrences
from lc_ray.run.records import Result
from lc_ray.stages.model import Model, resolve_model

if TYPE_CHECKING:
    from lc_ray.encode.model import ModelSource


class Start:
    """The start of a run that is handed only a corpus.

    A run that starts at a later stage overrides the methods for the results that it is handed. See `supplied.py`.
    """

    def __init__(self, context: RunContext) -> None:
        self.context = context

    def tagsets(self) -> list[str]:
        """Name the corpus's columns that count as tag sets without being asked for, beyond the usual ones."""
        return []

    def model(self, adopted: "ModelSource | None") -> Model:
        """Settle the run's model. `adopted` is one that was passed in loaded."""
        return resolve_model(self.context, adopted)

    def occurrences(self, sentences: Result, listed: Listed, model: Model) -> Result:
        """Return the occurrences to study."""
        return choose_occurrences(self.context, sentences, listed, model)

    def vectors(self, layers: Sequence[int], extract: Callable[[], dict[int, Result]]) -> dict[int, Result]:
        """Return the vectors by layer. `extract` computes them with the model."""
        return extract()

    def concepts(self, occurrences: Result, layers: Sequence[int]) -> dict[int, Result]:
        """Return the concepts of those layers that need no clustering."""
        return {}
