"""The checksum of a stored file."""

Bytes = bytes | memoryview


def checksum_of(*chunks: Bytes) -> str:
    """Return the XXH3-128 of the chunks, one after another."""
    # The import is here so that a machine that only checks its GPU needs no xxhash.
    import xxhash

    state = xxhash.xxh3_128()
    for chunk in chunks:
        # `update` releases the GIL, which a large file would otherwise hold for long.
        state.update(chunk)
    return state.hexdigest()
