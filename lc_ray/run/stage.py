"""A stage's name and version, from which the keys of its results are made."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lc_ray.run.records import DIGEST, Slot, digest
from lc_ray.store.folder import Folder

if TYPE_CHECKING:
    from lc_ray.settings.base import Base


@dataclass(frozen=True)
class Stage:
    """One step of a command. Raise `version` when its results were wrong, and add those to `run/outdated.py`."""

    name: str
    version: int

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
        made_from = tuple(sorted(set(DIGEST.findall(json.dumps(key_inputs)))))
        return Slot(folder, f"{self.name}/{digest(self.name, self.version, key_inputs)}", made_from, self.version)
