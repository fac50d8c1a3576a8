"""What a stage is: the keys of its results, the type of their facts, and which of them `gc` keeps."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from lc_ray.run.facts import Facts
from lc_ray.run.records import DIGEST, Result, Slot, digest
from lc_ray.store.folder import Folder

if TYPE_CHECKING:
    from lc_ray.settings.base import Base

F = TypeVar("F", bound=Facts)


class Kept(Enum):
    """Which of a stage's results `gc` keeps, beside those that a kept result or a label needs."""

    ALWAYS = "All of them: they may be the only copy, or be used from another folder."
    IF_LISTED = "Those that the manifest lists."
    WITH_ITS_SOURCES = "The finished ones, for as long as the results that they were made from stay."


@dataclass(frozen=True)
class Stage(Generic[F]):
    """One step of a command. Raise `version` when its results were wrong, and add those to `run/outdated.py`."""

    name: str
    version: int
    kind_of_facts: type[F]
    kept: Kept

    def facts(self, result: Result) -> F:
        """Read the facts that one of the stage's results was stored with."""
        return self.kind_of_facts.parse(result.info)

    def slot(self, folder: Folder, settings: "Base | None", /, **inputs: Any) -> Slot:
        """Find the place of one of the stage's results, whether or not it exists yet.

        Args:
            folder: The folder that holds the result.
            settings: The command's settings. Those whose fields name this stage go into the key.
            inputs: All else that the result depends on: the digests of earlier results, and what indirect settings
                turned out to mean. An input replaces a setting of the same name, and None stays out of the key.
        """
        declared = settings.key_inputs(self.name) if settings else {}
        key_inputs = {name: value for name, value in (declared | inputs).items() if value is not None}
        made_from = tuple(sorted(set(_digests_in(key_inputs))))
        return Slot(folder, f"{self.name}/{digest(self.name, self.version, key_inputs)}", made_from, self.version)


def _digests_in(value: Any) -> Iterator[str]:
    """Yield the digests among a key's inputs, where each stands alone or in a path such as STAGE/KEY."""
    if isinstance(value, str):
        yield from filter(DIGEST.fullmatch, value.split("/"))
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _digests_in(item)
