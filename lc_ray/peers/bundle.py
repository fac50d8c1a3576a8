"""Which of the given files is what. It goes by their names, as those tools write them."""

import re
from dataclasses import dataclass, field

from lc_ray.corpus.text import opening
from lc_ray.errors import InputError
from lc_ray.peers.neurox import is_hdf5
from lc_ray.run.manifest import MANIFEST

_LAYER = re.compile(r"(?<![a-z\d])layer[-_ ]?(\d{1,3})(?!\d)")


@dataclass
class Bundle:
    sentences: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)  # by tag set
    clusters: list[str] = field(default_factory=list)
    annotations: list[str] = field(default_factory=list)
    activations: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)


def sort_files(urls: list[str], encoding: str) -> Bundle:
    bundle = Bundle()
    for url in urls:
        name = url.rpartition("/")[2].removesuffix(".gz")
        lower = name.lower()
        if is_hdf5(url) or (lower.endswith((".json", ".jsonl")) and '"linex_index"' in opening(url, encoding)[:40]):
            bundle.activations.append(url)
        elif re.search(r"clusters?.*\.txt$", lower):
            bundle.clusters.append(url)
        elif lower.endswith("annotations.json"):
            bundle.annotations.append(url)
        elif found := re.search(r"(?i)labels[-_]([\w.-]{1,40})\.json$|\.label$", name):
            if bundle.labels.setdefault(tagset := found[1] or "label", url) != url:
                raise InputError(f"{url} and {bundle.labels[tagset]} both hold the labels `{tagset}`. Name only one.")
        elif lower.endswith(("sentences.json", "sentences.txt", ".word", ".in", ".tok")):
            bundle.sentences.append(url)
        elif name != MANIFEST:  # an export has one
            bundle.others.append(url)
    return bundle


def layer_in(url: str) -> int | None:
    """From the nearest `layer12` in the file's name or its folders'."""
    return int(found[-1]) if (found := _LAYER.findall(url.lower())) else None
