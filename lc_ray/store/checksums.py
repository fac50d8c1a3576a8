"""The checksum of a stored file."""

from collections.abc import Iterable
from functools import partial
from typing import IO

Bytes = bytes | memoryview
_BLOCK_BYTES = 2**23


def checksum_of(*chunks: Bytes) -> str:
    """Return the XXH3-128 of the chunks, one after another."""
    return _checksum(chunks)


def checksum_of_file(file: IO[bytes]) -> str:
    """Return the XXH3-128 of the rest of an open file, which is read a block at a time."""
    return _checksum(iter(partial(file.read, _BLOCK_BYTES), b""))


def _checksum(chunks: Iterable[Bytes]) -> str:
    # The import is here so that a machine that only checks its GPU needs no xxhash.
    import xxhash

    state = xxhash.xxh3_128()
    for chunk in chunks:
        # `update` releases the GIL, which a large file would otherwise hold for long.
        state.update(chunk)
    return state.hexdigest()
