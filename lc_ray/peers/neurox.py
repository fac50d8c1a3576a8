"""NeuroX's activations: a vector for every word of every sentence, as HDF5 or JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import h5py
import numpy as np

from lc_ray.corpus.text import LARGEST_JSON, opened
from lc_ray.errors import InputError

Activations = tuple[str, np.ndarray]  # a sentence, and (layers, words, width)
_INDEX = "sentence_to_index"
_LAYERS = "layers"  # ours: NeuroX doesn't record which layers a file has
_REPEATED = re.compile(r"(.*) \(Occurrence \d+\)", re.DOTALL)


def is_hdf5(url: str) -> bool:
    return url.lower().endswith((".hdf5", ".h5"))


def stated_layers(url: str) -> list[int] | None:
    if not is_hdf5(url):
        return None
    with opened(url, None) as raw, h5py.File(raw) as file:
        return file.attrs[_LAYERS].tolist() if _LAYERS in file.attrs else None


def read_activations(url: str, encoding: str) -> Iterator[Activations]:
    shape = None
    try:
        for number, (sentence, x) in enumerate(_from_hdf5(url) if is_hdf5(url) else _from_json(url, encoding)):
            if not sentence.split():
                yield sentence, x
                continue
            shape = shape or (x.shape[0], x.shape[2])
            if x.shape != (expected := (shape[0], len(sentence.split()), shape[1])):
                raise InputError(
                    f"{url}, sentence {number}: expected layers, words and width {expected}; got {x.shape}."
                )
            if not np.isfinite(x).all():
                raise InputError(f"{url}, sentence {number} has a value that is not finite: {sentence!r:.200}")
            yield sentence, x
    except InputError:
        raise
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{url} is not in NeuroX's form ({type(error).__name__}: {error!s:.200}).") from None


def _from_hdf5(url: str) -> Iterator[Activations]:
    with opened(url, None) as raw, h5py.File(raw) as file:
        names = json.loads(np.ravel(file[_INDEX][()])[0])
        for sentence, name in sorted(names.items(), key=lambda item: int(item[1])):
            repeated, x = _REPEATED.fullmatch(sentence), file[str(name)][()].astype(np.float32)
            yield repeated[1] if repeated and repeated[1] in names else sentence, x[None] if x.ndim == 2 else x


def _from_json(url: str, encoding: str) -> Iterator[Activations]:
    with opened(url, encoding) as file:
        for line in iter(lambda: file.readline(LARGEST_JSON), ""):
            if line := line.strip("\ufeff \n"):
                features = json.loads(line)["features"]
                x = np.array([[layer["values"] for layer in word["layers"]] for word in features], np.float32, ndmin=3)
                yield " ".join(word["token"] for word in features), x.transpose(1, 0, 2)


def write_hdf5(target: IO[bytes], layers: Sequence[int], sentences: Iterable[Activations]) -> None:
    names, seen = dict[str, str](), Counter[str]()
    with h5py.File(target, "w") as file:
        for number, (sentence, x) in enumerate(sentences):
            key = sentence
            while key in names:
                seen[sentence] += 1
                key = f"{sentence} (Occurrence {seen[sentence] + 1})"
            names[key] = str(number)
            file.create_dataset(str(number), data=x)
        file.create_dataset(_INDEX, data=[json.dumps(names)], dtype=h5py.string_dtype())
        file.attrs[_LAYERS] = list(layers)


def write_json(target: IO[bytes], sentences: Iterable[Activations]) -> None:
    for number, (sentence, x) in enumerate(sentences):
        features: list[dict[str, Any]] = [
            {"token": word, "layers": [{"index": i, "values": values} for i, values in enumerate(own)]}
            for word, own in zip(sentence.split(), x.transpose(1, 0, 2).tolist(), strict=True)
        ]
        target.write(json.dumps({"linex_index": number, "features": features}).encode() + b"\n")
