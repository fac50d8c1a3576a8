"""Sorting the files of an import by what they hold. This goes by the names that the other tools give them."""

import posixpath
import re
from dataclasses import dataclass, field

from lc_ray.corpus.text import opening
from lc_ray.errors import InputError
from lc_ray.peers.conceptx import SIGNPOST, TCN_CLUSTERS, read_strings
from lc_ray.peers.neurox import is_hdf5
from lc_ray.run.manifest import MANIFEST, MANIFEST_COPY

_LAYER = re.compile(r"(?<![a-z\d])layer[-_ ]?(\d{1,3})(?!\d)")
_LABEL_FILE = re.compile(r"(?i)labels[-_]([\w.-]{1,40})\.json$|\.label$")
# ConceptX's taggers name their output by the tag set alone, as in POS.json.
_BARE_LABEL_FILE = re.compile(r"([\w-]{1,40})\.json")
_SENTENCE_FILES = ("sentences.json", "sentences.txt", ".word", ".in", ".tok", ".sent_len")
# ConceptX leaves these between its steps. Its `-labels.json` is a copy of the words.
_WORKING_FILE = re.compile(
    r".*(-dataset\.json|\.sent_len.*-labels\.json|\.words_freq|-clustering\.pkl)|processed-(point|vocab)\.npy"
)


@dataclass
class Bundle:
    """The URLs of an import's files, by what they hold. `others` are of no known kind, and `spare` aren't needed."""

    sentences: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)  # by tag set
    clusters: list[str] = field(default_factory=list)
    annotations: list[str] = field(default_factory=list)
    activations: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    spare: list[str] = field(default_factory=list)

    def is_ignored(self, url: str) -> bool:
        """Tell whether a file has no part in the import's result."""
        return url in self.others or url in self.spare


def sort_files(urls: list[str], encoding: str) -> Bundle:
    """Sort files into a bundle. Raises InputError if two hold the same tag set's labels."""
    bundle = Bundle()
    for url in urls:
        name = _name(url)
        lower = name.lower()
        label_file = _LABEL_FILE.search(name)
        if _WORKING_FILE.fullmatch(lower):
            bundle.spare.append(url)
        elif is_hdf5(url) or (lower.endswith((".json", ".jsonl")) and '"linex_index"' in opening(url, encoding)[:40]):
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
        elif lower.endswith(_SENTENCE_FILES):
            bundle.sentences.append(url)
        elif name not in (MANIFEST, MANIFEST_COPY):
            # An export has a manifest, which is no surprise and needs no note.
            bundle.others.append(url)
    _drop_earlier_steps(bundle)
    _drop_signposts(bundle, encoding)
    _drop_copies(bundle, encoding)
    _find_bare_label_files(bundle, encoding)
    return bundle


def choose_clusters(bundle: Bundle, k: int | None) -> bool:
    """Keep the clusters for `k`, if a folder has them for several values of K. Return whether that was done."""
    folders = {posixpath.dirname(url) for url in bundle.clusters}
    others = [url for url in bundle.clusters if not _name(url).endswith(f"-{k}.txt")]
    if len(folders) == len(bundle.clusters) or others == bundle.clusters:
        return False
    _set_aside(bundle, others)
    return True


def _name(url: str) -> str:
    return posixpath.basename(url).removesuffix(".gz")


def _set_aside(bundle: Bundle, urls: list[str]) -> None:
    for kind in (bundle.sentences, bundle.clusters, bundle.annotations):
        kind[:] = [url for url in kind if url not in urls]
    bundle.spare += urls


def _drop_earlier_steps(bundle: Bundle) -> None:
    """Set aside `x` beside `x.tok`, and that beside `x.tok.sent_len`. ConceptX counts the lines of the last."""
    earlier = []
    for url in bundle.sentences:
        later_names = (f"{_name(url)}.tok", f"{_name(url)}.sent_len")
        if any(_name(other).startswith(later_names) for other in bundle.sentences):
            earlier.append(url)
    _set_aside(bundle, earlier)


def _drop_signposts(bundle: Bundle, encoding: str) -> None:
    """Set aside the layer 0 that an export wrote only to give Transformers Concept Net a first page."""
    folders = {posixpath.dirname(url) for url in bundle.annotations if SIGNPOST in opening(url, encoding)}
    _set_aside(bundle, [url for url in (*bundle.clusters, *bundle.annotations) if posixpath.dirname(url) in folders])


def _drop_copies(bundle: Bundle, encoding: str) -> None:
    """Set aside the second copy of a layer's clusters, which an export wrote for Transformers Concept Net."""
    copies = []
    for url in bundle.clusters:
        copy = posixpath.join(posixpath.dirname(url), TCN_CLUSTERS)
        if copy != url and copy in bundle.clusters and read_strings(copy, encoding) == read_strings(url, encoding):
            copies.append(copy)
    _set_aside(bundle, copies)


def _find_bare_label_files(bundle: Bundle, encoding: str) -> None:
    """Take a file such as POS.json for labels, if it is a list with a string for each sentence."""
    if not bundle.sentences:
        return
    for url in list(bundle.others):
        bare_name = _BARE_LABEL_FILE.fullmatch(_name(url))
        if not bare_name or bare_name[1] in bundle.labels or not re.match(r'\[\s*"', opening(url, encoding)):
            continue
        lines = _filled_lines(url, encoding)
        sentences = _filled_lines(bundle.sentences[0], encoding)
        if len(lines) == len(sentences) and lines != sentences:
            bundle.labels[bare_name[1]] = url
            bundle.others.remove(url)


def _filled_lines(url: str, encoding: str) -> list[list[str]]:
    return [line.split() for line in read_strings(url, encoding) if line.strip()]


def numbered_folder(url: str) -> int | None:
    """Read the number of the folder that holds a file, as in `12/x` or `12/results/x`, or return None."""
    found = re.search(r"(?:^|/)([0-9]{1,3})/(?:results/)?[^/]+$", url)
    return int(found[1]) if found else None


def layer_in(url: str) -> int | None:
    """Read a layer from the last `layer12` or the like in a file's path, or return None if it has none."""
    numbers = _LAYER.findall(url.lower())
    return int(numbers[-1]) if numbers else None
