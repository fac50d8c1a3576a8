"""What the files of an import hold, checked against one another."""

from collections import Counter

import numpy as np
import pyarrow as pa

from lc_ray.errors import InputError
from lc_ray.peers import conceptx, neurox
from lc_ray.peers.activation_file import ActivationFile
from lc_ray.peers.bundle import Bundle, layer_in, numbered_folder
from lc_ray.tags.tagging import tags_in

# A word's place is one integer, sentence << SENTENCE_BIT | position, so that places sort in corpus order.
SENTENCE_BIT = 32


class Contents:
    """The files of a bundle, read. Activations are checked, but not kept in memory.

    Attributes:
        origin: The file that the sentences are taken from.
        texts: The sentences, including empty ones.
        words: Each sentence's words.
        labels: For each tag set, a label for each word of each sentence.
        clusters: For each layer, a table such as `conceptx.read_clusters` returns.
        annotations: For each layer, the text that describes each cluster.
        activations: The files of activations, by URL.
        layers_of: The layers that each file of activations has.
        places: The occurrences' places, ascending.
        notes: What the user should be told.
    """

    def __init__(self, bundle: Bundle, encoding: str, layers: list[int] | None) -> None:
        """Read and check a bundle. `layers` is the --layers flag. Raises InputError if the files don't agree."""
        self._bundle = bundle
        self._encoding = encoding
        self._given_layers = layers or []
        self.layers_of: dict[str, list[int]] = {}
        self.notes: list[str] = []
        if bundle.others:
            self.notes.append(
                f"{len(bundle.others):,} file(s) are of no known kind, and were left out: {bundle.others[0]}."
            )

        texts_of = {url: conceptx.read_strings(url, encoding) for url in bundle.sentences}
        self.activations = {url: ActivationFile(url, encoding) for url in bundle.activations}
        for file in self.activations.values():
            self._note_layers(file.url, file.layer_count)
        if not texts_of:
            texts_of[bundle.activations[0]] = self._sentences_from(self.activations[bundle.activations[0]])
        self.origin = next(iter(texts_of))
        self.texts = texts_of[self.origin]
        self.words = [text.split() for text in self.texts]
        self._check_same_sentences(texts_of)
        for file in self.activations.values():
            file.match(self.texts, self.origin)

        self.labels = {name: self._read_labels(url) for name, url in bundle.labels.items()}
        self.clusters = {
            layer: conceptx.read_clusters(url, encoding, self.words, self.origin)
            for layer, url in self._by_layer(bundle.clusters).items()
        }
        self.annotations = {
            layer: conceptx.read_annotations(url, encoding) for layer, url in self._by_layer(bundle.annotations).items()
        }
        if not self.clusters and not bundle.activations:
            self._take_labels_as_clusters()
        self._check_annotations()
        self.places = self._places_in_clusters() if self.clusters else self._places_with_vectors()

    def _sentences_from(self, file: ActivationFile) -> list[str]:
        """Take the sentences from a file of activations, and note if its words had to be rebuilt."""
        texts = file.rebuilt_sentences()
        if texts != file.sentences:
            self.notes.append(
                "The words were rebuilt from the model's pieces, which may have lost capitals, accents or unknown "
                "words. For the exact words, import the file of sentences with the activations."
            )
        return texts

    def _note_layers(self, url: str, layer_count: int) -> None:
        """Record which layers a file of activations has."""
        layers = self._layers_of_activations(url, layer_count)
        if len(layers) != layer_count or not layer_count:
            raise InputError(f"{url} has {layer_count} layer(s) of vectors. Say which with --layers.")
        if any(set(layers) & set(other) for other in self.layers_of.values()):
            raise InputError(f"{url} has a layer that another of the files has too. Name only one.")
        self.layers_of[url] = layers

    def _layers_of_activations(self, url: str, layer_count: int) -> list[int]:
        """Tell which layers a file has: from the file, its path or the flag, or else by counting from 0."""
        stated = neurox.stated_layers(url)
        if stated:
            return stated
        in_path = layer_in(url)
        if layer_count == 1 and in_path is not None:
            return [in_path]
        flag_is_about_clusters = layer_count > 1 and len(self._given_layers) == 1 and self._bundle.clusters
        if self._given_layers and not flag_is_about_clusters:
            return self._given_layers
        if layer_count > 1:
            return list(range(layer_count))
        folder_number = numbered_folder(url)
        return [] if folder_number is None else [folder_number]

    def _check_same_sentences(self, texts_of: dict[str, list[str]]) -> None:
        expected = _without_empty_end(self.words)
        for url, texts in texts_of.items():
            if _without_empty_end([text.split() for text in texts]) != expected:
                raise InputError(f"{url} and {self.origin} hold different sentences. Import them one at a time.")

    def _by_layer(self, urls: list[str]) -> dict[int, str]:
        url_of: dict[int, str] = {}
        for url in urls:
            layer = self._layer_of(url)
            if layer in url_of:
                other_way = ", or give -k its number of clusters" if url in self._bundle.clusters else ""
                raise InputError(f"{url} and {url_of[layer]} are both of layer {layer}. Name only one{other_way}.")
            url_of[layer] = url
        return url_of

    def _layer_of(self, url: str) -> int:
        """Tell which layer a file of clusters, annotations or labels is about, from its path or the flag."""
        layer = layer_in(url)
        if layer is None:
            return self._unnamed_layer(url)
        if self._given_layers and layer not in self._given_layers:
            raise InputError(
                f"The path of {url} says layer {layer}, and --layers doesn't. Leave it out, or move the file."
            )
        return layer

    def _unnamed_layer(self, url: str) -> int:
        """Find a file's layer from a folder such as `12/`, the flag, or the only layer that has activations."""
        folder_number = numbered_folder(url)
        # A folder's number may mean something else, so the flag overrules it.
        if folder_number is not None and (not self._given_layers or folder_number in self._given_layers):
            return folder_number
        possible = self._given_layers or [layer for layers in self.layers_of.values() for layer in layers]
        if len(possible) != 1:
            raise InputError(f"The path of {url} doesn't say its layer, as `layer12` would. Give it with --layers.")
        return possible[0]

    def _read_labels(self, url: str) -> list[list[str]]:
        """Read a file that has a label for each word. It may have more or fewer empty lines at its end."""
        lines = _without_empty_end([text.split() for text in conceptx.read_strings(url, self._encoding)])
        if len(lines) > len(self.words):
            raise InputError(f"{url} has {len(lines):,} lines, and {self.origin} has {len(self.words):,}.")
        lines += [[]] * (len(self.words) - len(lines))
        for number, (words, labels) in enumerate(zip(self.words, lines, strict=True), 1):
            if len(words) != len(labels):
                raise InputError(
                    f"Line {number} has {len(words)} words in {self.origin}, and {len(labels)} labels in {url}."
                )
        return lines

    def _take_labels_as_clusters(self) -> None:
        """Make a cluster of each label. In BCN's extracts, a word's label stands for its concept."""
        if len(self.labels) > 1:
            raise InputError("With no clusters file, one file of labels gives the concepts. Name only one.")
        name, url = next(iter(self._bundle.labels.items()))
        cluster_of: dict[str, int] = {}
        word_counts: Counter[str] = Counter()
        rows: list[tuple[int, ...]] = []
        for sentence, labels in enumerate(self.labels[name]):
            for position, label in enumerate(labels):
                if not tags_in(label):
                    continue
                word = self.words[sentence][position]
                word_counts[word] += 1
                cluster = cluster_of.setdefault(label, len(cluster_of))
                rows.append((word_counts[word], sentence, position, cluster, len(rows)))
        if not rows:
            raise InputError(f"No word has a label in {url}.")
        layer = self._layer_of(url)
        self.clusters[layer] = pa.table(list(np.array(rows).T), ["count", "sentence", "position", "cluster", "order"])
        self.annotations[layer] = {cluster: "; ".join(tags_in(label)) for label, cluster in cluster_of.items()}
        self.notes.append(f"With no clusters file, each of the {len(cluster_of):,} labels became a concept.")

    def _check_annotations(self) -> None:
        for layer, texts in self.annotations.items():
            known = set(self.clusters[layer]["cluster"].to_pylist()) if layer in self.clusters else set()
            strays = texts.keys() - known
            if strays:
                raise InputError(f"The annotations of layer {layer} name c{min(strays)}, and no clusters file has it.")

    def _places_with_vectors(self) -> np.ndarray:
        """Take every word as an occurrence, except those whose vectors are zeros."""
        every_place = []
        for sentence, words in enumerate(self.words):
            every_place += [(sentence << SENTENCE_BIT) + position for position in range(len(words))]
        zero_places = self._places_without_vectors()
        if len(zero_places):
            self.notes.append(f"{len(zero_places):,} word(s) have a vector of zeros, and are left out.")
        return np.setdiff1d(np.array(every_place, np.int64), zero_places)

    def _places_without_vectors(self) -> np.ndarray:
        places = []
        for file in self.activations.values():
            places += [(sentence << SENTENCE_BIT) + position for sentence, position in file.words_without_vectors()]
        return np.unique(np.array(places, np.int64))

    def _places_in_clusters(self) -> np.ndarray:
        """Take the clustered words as the occurrences. Every layer must cluster the same ones."""
        by_layer = {
            layer: (table["sentence"].to_numpy() << SENTENCE_BIT) + table["position"].to_numpy()
            for layer, table in self.clusters.items()
        }
        first_layer, places = next(iter(by_layer.items()))
        for layer, layer_places in by_layer.items():
            if not np.array_equal(layer_places, places):
                raise InputError(
                    f"Layers {first_layer} and {layer} cluster different occurrences. Import them one at a time."
                )
        lacking = np.intersect1d(places, self._places_without_vectors())
        if len(lacking):
            self.notes.append(f"{len(lacking):,} clustered word(s) have a vector of zeros.")
        unclustered = sum(map(len, self.words)) - len(places)
        if self.layers_of and unclustered > 0:
            self.notes.append(f"The vectors of the {unclustered:,} words in no cluster are left out.")
        return places


def _without_empty_end(rows: list[list[str]]) -> list[list[str]]:
    stop = len(rows)
    while stop and not rows[stop - 1]:
        stop -= 1
    return rows[:stop]
