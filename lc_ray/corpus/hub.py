"""Data sets on the Hugging Face hub, at hf:// URLs. Its own client reads them; this says what its refusals mean."""

import time
from typing import Any

from lc_ray.errors import InputError

# The client waits out a rate limit while it reads a file, and not at its first request for a data set.
_SECONDS_TO_WAIT = (1, 4, 15, 60, 120, 120)


def is_on_hub(url: str) -> bool:
    """Tell whether a URL names files on the hub."""
    return url.startswith("hf://")


def check_data_set(fs: Any, path: str, url: str) -> None:
    """Check that the hub has a path's data set, and forget earlier listings. The client takes any failure for absence.

    Raises:
        InputError: The data set or the revision doesn't exist, or is private.
    """
    from huggingface_hub.errors import HfHubHTTPError

    fs.invalidate_cache()
    for wait in (*_SECONDS_TO_WAIT, None):
        try:
            fs.resolve_path(path)
        except (FileNotFoundError, ValueError, NotImplementedError) as error:
            raise InputError(
                f"The hub has no data set at {url}: {str(error).rstrip('.')}. Give hf://datasets/OWNER/NAME/FILES; "
                "a private one needs HF_TOKEN."
            ) from None
        except HfHubHTTPError as error:
            if error.response.status_code != 429 or wait is None:
                raise
            time.sleep(wait)
        else:
            return


def explain_refusal(url: str, error: Exception) -> None:
    """Raise InputError if the hub refused a file because its data set is gated."""
    from huggingface_hub.errors import GatedRepoError

    if isinstance(error, GatedRepoError):
        raise InputError(
            f"{url} is in a gated data set. Accept its terms on the hub, and set HF_TOKEN to your token."
        ) from None
