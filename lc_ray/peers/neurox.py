"""NeuroX's activations: a vector for every word of every sentence, as HDF5 or JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import h5py
import numpy as np

from lc_ray.corpus.text import LARGEST_JSON, opened
from lc_ray.errors import InputError

# This data set of an HDF5 file maps each sentence to the name of its own data set.
_INDEX = "sentence_to_index"
# This attribute is lc-ray's own, since NeuroX doesn't record which layers a file has.
_LAYERS = "layers"
# NeuroX marks a sentence that came before in this way, to keep the index's keys apart.
_REPEATED = re.compile(r"(.*) \(Occurrence \d+\)", re.DOTALL)


class Activations(NamedTuple):
    """One sentence and its words' vectors."""

    sentence: str
    vectors: np.ndarray  # (layers, words, width)


class Extracted(NamedTuple):
    """One sentence as a file has it. Its tokens may be joined pieces, or empty: see `pieces.py`."""

    sentence: str
    tokens: list[str]
    vectors: np.ndarray  # (layers, tokens, width)


def is_hdf5(url: str) -> bool:
    """Tell from its name whether a file is HDF5."""
    return url.lower().endswith((".hdf5", ".h5"))


def stated_layers(url: str) -> list[int] | None:
    """Read which layers a file has, or return None if it doesn't say. Only lc-ray's own HDF5 files do."""
    if not is_hdf5(url):
        return None
    with opened(url, None) as raw, h5py.File(raw) as file:
        return file.attrs[_LAYERS].tolist() if _LAYERS in file.attrs else None


def read_activations(url: str, encoding: str) -> Iterator[Extracted]:
    """Read a file sentence by sentence. Raises InputError unless all have finite vectors of the same shape."""
    first_shape = None
    try:
        sentences = _from_hdf5(url) if is_hdf5(url) else _from_json(url, encoding)
        for number, activations in enumerate(sentences):
            if activations.tokens:
                first_shape = first_shape or activations.vectors.shape
                _check(activations, first_shape, f"{url}, sentence {number}")
            yield activations
    except InputError:
        # This is a ValueError too, and its message must not be wrapped.
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{url} is not in NeuroX's form ({type(error).__name__}: {error!s:.200}).") from None


def _check(activations: Extracted, first_shape: tuple[int, ...], where: str) -> None:
    """Check that a sentence has finite vectors, one for each token, with the first sentence's layers and width."""
    sentence, tokens, vectors = activations
    expected = (first_shape[0], len(tokens), first_shape[2])
    if vectors.shape != expected:
        raise InputError(f"{where}: expected layers, words and width {expected}; got {vectors.shape}.")
    if not np.isfinite(vectors).all():
        raise InputError(f"{where} has a value that is not finite: {sentence!r:.200}")


def _from_hdf5(url: str) -> Iterator[Extracted]:
    with opened(url, None) as raw, h5py.File(raw) as file:
        index = json.loads(np.ravel(file[_INDEX][()])[0])
        for key, name in sorted(index.items(), key=lambda item: int(item[1])):
            repeated = _REPEATED.fullmatch(key)
            sentence = repeated[1] if repeated and repeated[1] in index else key
            vectors = file[str(name)][()].astype(np.float32)
            # A file of one layer may leave out the axis of layers.
            if vectors.ndim == 2:
                vectors = vectors[None]
            # NeuroX joins tokens with single spaces, so two in a row mark an empty one. Other writers mean none.
            tokens = sentence.split(" ")
            if len(tokens) != vectors.shape[1]:
                tokens = sentence.split()
            yield Extracted(sentence, tokens, vectors)


def _from_json(url: str, encoding: str) -> Iterator[Extracted]:
    with opened(url, encoding) as file:
        for line in iter(lambda: file.readline(LARGEST_JSON), ""):
            text = line.strip("\ufeff \n")
            if not text:
                continue
            words = json.loads(text)["features"]
            values = [[layer["values"] for layer in word["layers"]] for word in words]
            by_word = np.array(values, np.float32, ndmin=3)
            tokens = [word["token"] for word in words]
            yield Extracted(" ".join(tokens), tokens, by_word.transpose(1, 0, 2))


def write_hdf5(target: IO[bytes], layers: Sequence[int], sentences: Iterable[Activations]) -> None:
    """Write sentences as NeuroX's HDF5, and record which layers their vectors are of."""
    index: dict[str, str] = {}
    repeats: Counter[str] = Counter()
    with h5py.File(target, "w") as file:
        for number, (sentence, vectors) in enumerate(sentences):
            key = sentence
            while key in index:
                repeats[sentence] += 1
                key = f"{sentence} (Occurrence {repeats[sentence] + 1})"
            index[key] = str(number)
            file.create_dataset(str(number), data=vectors)
        file.create_dataset(_INDEX, data=[json.dumps(index)], dtype=h5py.string_dtype())
        file.attrs[_LAYERS] = list(layers)


def write_json(target: IO[bytes], sentences: Iterable[Activations]) -> None:
    """Write sentences as NeuroX's JSON Lines."""
    for number, (sentence, vectors) in enumerate(sentences):
        features = []
        for word, by_layer in zip(sentence.split(), vectors.transpose(1, 0, 2).tolist(), strict=True):
            layers = [{"index": index, "values": values} for index, values in enumerate(by_layer)]
            features.append({"token": word, "layers": layers})
        # "linex_index" is NeuroX's own spelling.
        target.write(json.dumps({"linex_index": number, "features": features}).encode() + b"\n")
