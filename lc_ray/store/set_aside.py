"""Telling the user which files a command has set aside, on whichever worker, because it may not delete them."""

from lc_ray.store.folder import DAMAGED, UNVERIFIED, Folder

_REASONS = {
    DAMAGED: "were not as lc-ray had written them",
    UNVERIFIED: "had no checksum on record, and may have been edited",
}


class SetAside:
    """The files that are set aside in a folder from now on."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._before = {directory: folder.sizes_below(directory).keys() for directory in _REASONS}

    def notes(self) -> list[str]:
        """Count the files so far, and say where they are."""
        notes = []
        for directory, reason in _REASONS.items():
            moved = self._folder.sizes_below(directory).keys() - self._before[directory]
            if moved:
                place = self._folder.shown(directory)
                notes.append(f"{len(moved):,} file(s) {reason}. They are kept in {place}, for you to delete.")
        return notes
