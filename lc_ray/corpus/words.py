"""Splitting sentences into words."""

from collections.abc import Callable
from functools import cache, partial

import pyarrow as pa

from lc_ray.corpus.readers import WORDS


@cache
def _moses() -> Callable[[str], list[str]]:
    from sacremoses import MosesTokenizer

    return partial(MosesTokenizer("en").tokenize, escape=False)


def with_words(block: pa.Table, pretokenized: bool) -> pa.Table:
    """Fill in `words` where the reader left it null: at spaces if pretokenized, or else by Moses."""
    if not block["words"].null_count:
        return block
    split = str.split if pretokenized else _moses()
    pairs = zip(block["text"].to_pylist(), block["words"].to_pylist(), strict=True)
    words = pa.array([split(text) if given is None else given for text, given in pairs], WORDS)
    return block.set_column(block.schema.get_field_index("words"), "words", words)
