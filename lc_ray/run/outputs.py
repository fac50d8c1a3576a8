"""A folder that holds only files for people, which the same command may write again."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lc_ray.run.manifest import State, library_versions, manifest_to_continue
from lc_ray.run.passes import start_pass
from lc_ray.run.resolved import FilesResolved
from lc_ray.store.folder import Folder
from lc_ray.store.outputs import Outputs


@contextmanager
def outputs(folder: Folder, kind: type[FilesResolved], settings: dict[str, Any], **resolved: Any) -> Iterator[Outputs]:
    """Hold a folder while a pass writes its files. They replace the earlier ones only if the pass ends.

    `resolved` has the other fields of `kind`, which the manifest records beside the files' names.
    """
    # Taking the lock makes a file, so a folder that isn't ours is refused first.
    manifest_to_continue(folder, kind)
    with start_pass(folder, kind) as this_pass:
        record = kind(files=this_pass.outputs.files, **resolved)
        this_pass.begin(State(settings, record, versions=library_versions()))
        yield this_pass.outputs
        this_pass.commit()
