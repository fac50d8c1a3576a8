"""Sorting the files of an import by what they hold. This goes by the names that the other tools give them."""

import re
from dataclasses import dataclass, field

from lc_ray.corpus.text import opening
from lc_ray.errors import InputError
from lc_ray.peers.neurox import is_hdf5
from lc_ray.run.manifest import MANIFEST, MANIFEST_COPY

_LAYER = re.compile(r"(?<![a-z\d])layer[-_ ]?(\d{1,3})(?!\d)")
_LABEL_FILE = re.compile(r"(?i)labels[-_]([\w.-]{1,40})\.json$|\.label$")


@dataclass
class Bundle:
    """The URLs of an import's files, by what they hold."""

    sentences: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)  # by tag set
    clusters: list[str] = field(default_factory=list)
    annotations: list[str] = field(default_factory=list)
    activations: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)


def sort_files(urls: list[str], encoding: str) -> Bundle:
    """Sort files into a bundle. Raises InputError if two hold the same tag set's labels."""
    bundle = Bundle()
    for url in urls:
        name = url.rpartition("/")[2].removesuffix(".gz")
        lower = name.lower()
        label_file = _LABEL_FILE.search(name)
        if is_hdf5(url) or (lower.endswith((".json", ".jsonl")) and '"linex_index"' in opening(url, encoding)[:40]):
            bundle.activations.append(url)
        elif re.search(r"clusters?.*\.txt$", lower):
            bundle.clusters.append(url)
        elif lower.endswith("annotations.json"):
            bundle.annotations.append(url)
        elif label_file:
            tagset = label_file[1] or "label"
            first_url = bundle.labels.setdefault(tagset, url)
            if first_url != url:
                raise InputError(f"{url} and {first_url} both hold the labels `{tagset}`. Name only one.")
        elif lower.endswith(("sentences.json", "sentences.txt", ".word", ".in", ".tok")):
            bundle.sentences.append(url)
        elif name not in (MANIFEST, MANIFEST_COPY):
            # An export has a manifest, which is no surprise and needs no note.
            bundle.others.append(url)
    return bundle


def layer_in(url: str) -> int | None:
    """Read a layer from the last `layer12` or the like in a file's path, or return None if it has none."""
    numbers = _LAYER.findall(url.lower())
    return int(numbers[-1]) if numbers else None
