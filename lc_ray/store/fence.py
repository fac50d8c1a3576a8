"""Keeping out a writer that was given up for lost, and whose work has gone to another.

Such a writer may have been only cut off or paused. So each writer confirms, just before each change, that it is still
wanted. A request that has left already may arrive minutes later, so on S3 it also says what it expects to replace.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lc_ray.errors import FaultError

# What this process must confirm before it changes any folder. Each raises FaultError if the process must not.
CHECKS_OF_PROCESS: set[Callable[[], None]] = set()
_NOT_FOUND = 404
_CONFLICT = 409
_CONDITION_FAILED = 412
_NOT_IMPLEMENTED = 501
_TRIES = 10
# s3fs sends more than this in parts, and can then ask only that there is no file yet.
_ONE_REQUEST_BYTES = 100 * 2**20
_buckets_without_conditions: set[str] = set()


def put_on_s3(fs: Any, path: str, content: bytes, confirm: Callable[[], None]) -> None:
    """Write a file unless another is written there between `confirm` and the request's arrival. If so, try again."""
    bucket = path.partition("/")[0]
    if bucket not in _buckets_without_conditions:
        if _put_on_condition(fs, path, content, confirm):
            return
        _buckets_without_conditions.add(bucket)
        print(
            f"Note: s3://{bucket} refuses conditional writes, so it can't stop a write that is late.", file=sys.stderr
        )
    confirm()
    fs.pipe_file(path, content)


def _put_on_condition(fs: Any, path: str, content: bytes, confirm: Callable[[], None]) -> bool:
    """Do the work of `put_on_s3`. Return False, with nothing written, if the store doesn't understand conditions."""
    version = _version(fs, path)
    for _ in range(_TRIES):
        confirm()
        try:
            fs.pipe_file(path, content, **_condition(version, len(content)))
            return True
        except OSError as error:
            status = _status(error)
            if status == _NOT_IMPLEMENTED:
                return False
            was_removed = status == _NOT_FOUND and version is not None
            if status not in (_CONFLICT, _CONDITION_FAILED) and not was_removed:
                raise
        expected = version
        version = _version(fs, path)
        if status == _CONDITION_FAILED and version == expected:
            return False
    raise FaultError(f"Something else keeps writing s3://{path}. Stop it, then run the same command again.")


def _condition(version: str | None, size: int) -> dict[str, str]:
    """Spell, as s3fs's arguments, that the file must still be at this version. None means that there is no file."""
    if version is None:
        return {"mode": "create"}
    return {"IfMatch": version} if size < _ONE_REQUEST_BYTES else {}


def _version(fs: Any, path: str) -> str | None:
    """Return a file's ETag, or None if there is no file. s3fs's `info` would go on to look for a directory."""
    bucket, key, _ = fs.split_path(path)
    with suppress(FileNotFoundError):
        return fs.call_s3("head_object", Bucket=bucket, Key=key)["ETag"]
    return None


def _status(error: OSError) -> int | None:
    """Find the HTTP status behind one of s3fs's errors."""
    response = getattr(error.__cause__, "response", None) or {}
    return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
