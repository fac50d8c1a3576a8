"""What the files of an import hold, checked against one another."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lc_ray.errors import InputError
from lc_ray.peers import conceptx, neurox
from lc_ray.peers.bundle import Bundle, layer_in
from lc_ray.tags.tagging import tags_in

SENTENCE_BIT = 32


class Contents:
    """Activations are checked and not kept. `places` are the occurrences, as sentence << SENTENCE_BIT | position."""

    def __init__(self, bundle: Bundle, encoding: str, layers: list[int] | None) -> None:
        self._bundle, self._encoding, self._asked = bundle, encoding, layers
        self.notes: list[str] = []
        if others := bundle.others:
            self.notes.append(f"{len(others):,} file(s) are of no known kind, and were left out: {others[0]}.")
        texts = {url: conceptx.read_strings(url, encoding) for url in bundle.sentences}
        self.layers_of: dict[str, list[int]] = {}
        zeros: list[int] = []
        for url in bundle.activations:
            texts[url] = list(self._survey(url, zeros))
        self.origin, self.texts = next(iter(texts.items()))
        self.words = [text.split() for text in self.texts]
        for url, own in texts.items():
            if _trimmed([text.split() for text in own]) != _trimmed(self.words):
                raise InputError(f"{url} and {self.origin} hold different sentences. Import them one at a time.")
        self.labels = {name: self._labels(url) for name, url in bundle.labels.items()}
        self.clusters = {
            layer: conceptx.read_clusters(url, encoding, self.words, self.origin)
            for layer, url in self._by_layer(bundle.clusters).items()
        }
        self.annotations = {
            layer: conceptx.read_annotations(url, encoding) for layer, url in self._by_layer(bundle.annotations).items()
        }
        if not self.clusters and not bundle.activations:
            self._labels_as_clusters()
        for layer, notes in self.annotations.items():
            known = set(self.clusters[layer]["cluster"].to_pylist()) if layer in self.clusters else set()
            if strays := notes.keys() - known:
                raise InputError(f"The annotations of layer {layer} name c{min(strays)}, and no clusters file has it.")
        self.places = self._places(np.array(zeros, np.int64))

    def _survey(self, url: str, zeros: list[int]) -> Iterator[str]:
        """The file's sentences. Its layers, and the words whose vectors are all zeros, are noted on the way."""
        count = 0
        for number, (sentence, x) in enumerate(neurox.read_activations(url, self._encoding)):
            if sentence.split():
                count = len(x)
                zeros += ((number << SENTENCE_BIT) + np.flatnonzero(~x.any((0, 2)))).tolist()
            yield sentence
        named = [layer] if count == 1 and (layer := layer_in(url)) is not None else None
        asked = self._asked
        if count > 1 and asked and len(asked) == 1 and self._bundle.clusters:  # the flag is then about the clusters
            asked = None
        layers = neurox.stated_layers(url) or named or asked or (list(range(count)) if count > 1 else [])
        if len(layers) != count or not count:
            raise InputError(f"{url} has {count} layer(s) of vectors. Say which with --layers.")
        if any(set(layers) & set(other) for other in self.layers_of.values()):
            raise InputError(f"{url} has a layer that another of the files has too. Name only one.")
        self.layers_of[url] = layers

    def _by_layer(self, urls: list[str]) -> dict[int, str]:
        found: dict[int, str] = {}
        for url in urls:
            if found.setdefault(layer := self._layer(url), url) != url:
                raise InputError(f"{url} and {found[layer]} are both of layer {layer}. Name only one.")
        return found

    def _layer(self, url: str) -> int:
        asked = self._asked or []
        if (layer := layer_in(url)) is None and len(asked) != 1:
            raise InputError(f"The path of {url} doesn't say its layer, as `layer12` would. Give it with --layers.")
        if layer is not None and asked and layer not in asked:
            raise InputError(
                f"The path of {url} says layer {layer}, and --layers doesn't. Leave it out, or move the file."
            )
        return asked[0] if layer is None else layer

    def _labels(self, url: str) -> list[list[str]]:
        labels = [text.split() for text in conceptx.read_strings(url, self._encoding)]
        labels = _trimmed(labels) + [[]] * (len(self.words) - len(_trimmed(labels)))
        if len(labels) > len(self.words):
            raise InputError(f"{url} has {len(labels):,} lines, and {self.origin} has {len(self.words):,}.")
        for line, (words, own) in enumerate(zip(self.words, labels, strict=True), 1):
            if len(words) != len(own):
                raise InputError(
                    f"Line {line} has {len(words)} words in {self.origin}, and {len(own)} labels in {url}."
                )
        return labels

    def _labels_as_clusters(self) -> None:
        """As in BCN's extracts, where a word's label stands for its concept."""
        if len(self.labels) > 1:
            raise InputError("With no clusters file, one file of labels gives the concepts. Name only one.")
        (name, labels), ids, counts = next(iter(self.labels.items())), dict[str, int](), Counter[str]()
        rows: list[tuple[int, ...]] = []
        for s, p, label in (
            (s, p, label) for s, own in enumerate(labels) for p, label in enumerate(own) if tags_in(label)
        ):
            counts[self.words[s][p]] += 1
            rows.append((counts[self.words[s][p]], s, p, ids.setdefault(label, len(ids)), len(rows)))
        if not rows:
            raise InputError(f"No word has a label in {self._bundle.labels[name]}.")
        layer = self._layer(self._bundle.labels[name])
        self.clusters[layer] = pa.table(list(np.array(rows).T), ["count", "sentence", "position", "cluster", "order"])
        self.annotations[layer] = {number: "; ".join(tags_in(label)) for label, number in ids.items()}
        self.notes.append(f"With no clusters file, each of the {len(ids):,} labels became a concept.")

    def _places(self, zeros: np.ndarray) -> np.ndarray:
        every = np.array(
            [(s << SENTENCE_BIT) + p for s, own in enumerate(self.words) for p in range(len(own))]
            if self.layers_of
            else [],
            np.int64,
        )
        by_layer = {
            layer: (table["sentence"].to_numpy() << SENTENCE_BIT) + table["position"].to_numpy()
            for layer, table in self.clusters.items()
        }
        if not by_layer:
            if len(zeros := np.unique(zeros)):
                self.notes.append(f"{len(zeros):,} word(s) have a vector of zeros, and are left out.")
            return np.setdiff1d(every, zeros)
        first, places = next(iter(by_layer.items()))
        if other := [layer for layer, own in by_layer.items() if not np.array_equal(own, places)]:
            raise InputError(f"Layers {first} and {other[0]} cluster different occurrences. Import them one at a time.")
        if len(every) > len(places):
            self.notes.append(f"The vectors of the {len(every) - len(places):,} words in no cluster are left out.")
        return places


def _trimmed(rows: list[list[str]]) -> list[list[str]]:
    """Without the empty ones at the end."""
    return rows[: max((i + 1 for i, row in enumerate(rows) if row), default=0)]
