"""The checksum of a stored file."""

Bytes = bytes | memoryview


def checksum_of(*chunks: Bytes) -> str:
    """Return the XXH3-128 of the chunks, one after another."""
    import xxhash  # here, so that a machine that only checks its GPU needs none

    state = xxhash.xxh3_128()
    for chunk in chunks:
        state.update(chunk)  # this releases the GIL, which a large file would otherwise hold for long
    return state.hexdigest()
