"""Paths and URLs: their file systems, their failures, and the secrets that they may hold."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from lc_ray.errors import FaultError, InputError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
_SECRETS = re.compile(
    r"(?<=://)[^/\s\"@:]{0,200}:[^/\s\"@]{1,2000}(?=@)"
    r"|(?:(?<=[?&]sig=)|(?<=signature=)|(?<=token=)|(?<=credential=))[\w%+/=~-][\w%+/=.~-]*",
    re.IGNORECASE,
)


def is_url(place: str) -> bool:
    """Tell whether a place is remote, and not a path on this machine."""
    return "://" in place and not place.startswith("file://")


def in_bucket(place: str) -> bool:
    """Tell whether a place is in S3 or Google Cloud Storage."""
    return is_url(place) and place.partition("://")[0] in _EXTRAS


def redacted(text: str) -> str:
    """Mask the passwords and signatures of the URLs in a text."""
    return re.sub(r"://[^\s\"]+", lambda url: _SECRETS.sub("***", url[0]), text)


def locate(url: str | os.PathLike[str]) -> tuple["AbstractFileSystem", str]:
    """Return the file system of a path or URL, and the absolute path on it."""
    from fsspec.core import url_to_fs

    url = os.fspath(url)
    try:
        # Other nodes write to a bucket too, so a remembered listing would be wrong.
        return url_to_fs(url, use_listings_cache=False) if in_bucket(url) else url_to_fs(url)
    except (ImportError, ValueError) as error:
        lacking = isinstance(error, ImportError) and in_bucket(url)
        remedy = f" Install lc-ray with its `{_EXTRAS[url.partition('://')[0]]}` extra." if lacking else ""
        raise InputError(f"Can't open {url}: {error}.{remedy}") from error


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """Turn a remote store's failures, which its client has already retried, into one message."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError, InputError, FaultError):
        raise
    except Exception as error:  # botocore, aiohttp and google-auth each raise their own kinds
        if not is_url(url):
            raise
        raise FaultError(
            redacted(f"Can't reach {url}: {str(error).rstrip('.') or type(error).__name__}. ")
            + "Check the credentials, the permissions and the network, then run the same command again."
        ) from error
