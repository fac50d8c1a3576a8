"""Sending tokens with a job, so that a node's other users can't read them.

Ray puts a job's command and environment in logs and command lines, and writes its folder to each node as an archive
that all may read until it is unpacked. So the values go in that folder encrypted. Their key goes in the job's metadata,
which Ray gives to the job in its environment, and to those who have the cluster's token.
"""

import hashlib
import json
import os
import secrets
from pathlib import Path
from typing import Any

from lc_ray.errors import InputError

_FILE = ".sealed"
_KEY = "lc-ray key"
_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"


def seal(values: dict[str, Any], folder: Path) -> dict[str, str]:
    """Write JSON values into a job's folder under a new key, and return the metadata that holds the key."""
    key = secrets.token_hex(32)
    file = folder / _FILE
    # Ray keeps a file's mode, so once it is unpacked even the encrypted values are the job's alone.
    file.touch(mode=0o600, exist_ok=False)
    file.write_bytes(_with_key_stream(json.dumps(values).encode(), key))
    return {_KEY: key}


def unseal(folder: Path) -> dict[str, Any]:
    """Read the values that were sealed for this job. The key is then taken out of what the job passes on to Ray.

    Raises:
        InputError: This process was not started by `lc-ray submit`.
    """
    job = json.loads(os.environ.get(_JOB_CONFIG, "{}"))
    key = job.get("metadata", {}).pop(_KEY, None)
    if key is None:
        raise InputError("Only `lc-ray submit` starts a job in this way. Use that, or an entry point in jobs/.")
    os.environ[_JOB_CONFIG] = json.dumps(job)
    return json.loads(_with_key_stream((folder / _FILE).read_bytes(), key))


def _with_key_stream(content: bytes, key: str) -> bytes:
    """Encrypt or decrypt bytes with SHAKE-256 as a stream cipher. That is safe because no key is used twice."""
    stream = hashlib.shake_256(bytes.fromhex(key)).digest(len(content))
    return bytes(byte ^ mask for byte, mask in zip(content, stream, strict=True))
