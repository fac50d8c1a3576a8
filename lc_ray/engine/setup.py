"""Preparing a worker before any work: it needs the driver's credentials, and must see the same folders."""

import os
import socket
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from lc_ray.errors import InputError
from lc_ray.store import fence
from lc_ray.urls import is_url, locate

# These travel in Ray's object store. A runtime environment would put them in its logs and on its dashboard.
_PASSED_ON = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_DEFAULT_REGION", "AWS_REGION"),
    *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_EC2_METADATA_DISABLED", "AWS_MAX_ATTEMPTS"),
    "STORAGE_EMULATOR_HOST",
)


@dataclass(frozen=True)
class Setup:
    """What the driver sends to each worker.

    Attributes:
        variables: The environment variables that hold the driver's credentials.
        markers: Files that only a node which shares their folder can see.
        channel: The name under which the workers' warnings reach this driver.
    """

    variables: dict[str, str] = field(repr=False)
    markers: tuple[str, ...] = ()
    channel: str = field(default_factory=lambda: uuid.uuid4().hex)

    def apply(self) -> None:
        """Set the variables in this worker, pass on its warnings, and have it write only while Ray counts on it.

        Raises InputError if this node can't see one of the folders.
        """
        from lc_ray.engine.faults import check_not_given_up
        from lc_ray.engine.notices import send_warnings

        send_warnings(self.channel)
        fence.CHECKS_OF_PROCESS.add(check_not_given_up)
        os.environ.update(self.variables)
        for marker in map(Path, self.markers):
            if not marker.exists():
                raise InputError(
                    f"The node {socket.gethostname()} can't see {marker.parent}, which is on another node's own disk. "
                    "Give an s3:// or gs:// URL, or a folder that every node mounts."
                )


def credentials() -> dict[str, str]:
    """Collect the environment variables that give access to object stores and to Hugging Face."""
    from huggingface_hub import get_token

    found = {name: os.environ.get(name) for name in _PASSED_ON} | {"HF_TOKEN": get_token()}
    return {name: value for name, value in found.items() if value}


@contextmanager
def marked(folders: Sequence[str]) -> Iterator[Setup]:
    """Put a marker file in each local folder while the block lasts, and give the `Setup` that looks for them.

    A new file tells the folder from one of the same name on another node.
    """
    with ExitStack() as cleanup:
        markers = []
        for folder in folders:
            if folder.startswith("memory://"):
                raise InputError(f"{folder} is in this process's memory, where Ray's workers can't see it.")
            if not is_url(folder):
                # Named as the store's temporary files are, so the next pass clears one that a kill leaves behind.
                _, path = locate(folder)
                marker = Path(path, f".writing-{uuid.uuid4().hex}")
                markers.append(marker)
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()
                cleanup.callback(marker.unlink, missing_ok=True)
        yield Setup(credentials(), tuple(map(str, markers)))
