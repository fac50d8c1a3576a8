"""Where the workers that share one Ward tree keep their checkpoint: beside the tree that they will publish."""

import posixpath
from dataclasses import asdict, dataclass

import safetensors.torch
from torch import Tensor

from lc_ray.run.records import Slot
from lc_ray.run.removal import removable, remove_files
from lc_ray.store.folder import StoredFile

_RECORD = "last.json"


@dataclass(frozen=True)
class StoredCheckpoints:
    """The `Checkpoints` of one slot. That protocol describes the methods."""

    slot: Slot
    least_seconds: float

    def write(self, rounds: int, number: int, piece: dict[str, Tensor]) -> None:
        """Store a piece, and a record of it for `commit` to collect."""
        stem = self._path(f"{rounds}-{number}")
        data = memoryview(safetensors.torch.save(piece))
        file = self.slot.folder.put_immutable(stem, "safetensors", data, len(piece["name"]))
        self.slot.folder.put_json(f"{stem}.json", asdict(file))

    def commit(self, rounds: int, pieces: int) -> None:
        """Write the record that lists the pieces, and then delete every older file."""
        folder = self.slot.folder
        files = [folder.get_json(self._path(f"{rounds}-{number}.json")) for number in range(pieces)]
        folder.put_json(self._path(_RECORD), files)
        self._remove_all_but({self._path(_RECORD), *(file["path"] for file in files)})

    def piece_count(self) -> int:
        """Count the pieces of the last checkpoint. One that has lost a file counts as none."""
        files = self._files()
        sizes = self.slot.folder.sizes(self._path(""))
        is_whole = all(sizes.get(posixpath.basename(file.path)) == file.size for file in files)
        return len(files) if is_whole else 0

    def read(self, number: int) -> dict[str, Tensor]:
        """Read a piece, and check its checksum."""
        return safetensors.torch.load(self.slot.folder.get_checked(self._files()[number]))

    def remove(self) -> None:
        """Delete the checkpoint, once the tree is stored."""
        self._remove_all_but(set())

    def _remove_all_but(self, kept: set[str]) -> None:
        folder = self.slot.folder
        others = folder.sizes_below(self._path("")).keys() - kept
        remove_files(folder, removable(folder, self.slot.path, others))

    def _files(self) -> list[StoredFile]:
        return [StoredFile(**file) for file in self.slot.folder.get_json(self._path(_RECORD)) or []]

    def _path(self, name: str) -> str:
        return f"{self.slot.path}/checkpoint/{name}".rstrip("/")
