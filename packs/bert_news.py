"""Make the run behind the pack `bert-news`: `python packs/bert_news.py NEWS FOLDER`. `make pack` calls this.

BERT keeps a country close to its adjective, so an even cut of the tree has `Germany` and `German` in one concept, which
no label fits. A cut that parts them everywhere would need about 10,000 concepts. So this cuts evenly, and then follows
the tree further down only where a concept mixes names of places with other words. It needs NLTK's WordNet.
"""

import json
import sys
from pathlib import Path

import numpy as np
from nltk.corpus import wordnet

import lc_ray

MODEL = "google-bert/bert-base-cased"
LAYER = 9
EVEN_K = 1200
# On the development split of English EWT, a higher one loses many names of places and gains little precision.
THRESHOLD = 0.6
# A concept is mixed if its places and its other words both have this many occurrences, and this share.
LEAST_COUNT = 7
LEAST_SHARE = 0.12
# These are parts of the names of places, which WordNet doesn't have as words of their own.
PARTS_OF_PLACES = (
    "Avenue Bay Beach Canal City Coast County Desert East Gulf Island Islands Kingdom Kong Lake Lanka Las Los Mount "
    "Mountains North Ocean Park Province Republic River Road San Santa Sea South Square Sri States Street Valley West "
    "Zealand Angeles Francisco York Hong UK US U.S."
)


def names_a_place(word: str) -> bool:
    """Tell whether a word has a capital, and its commonest sense in WordNet is one particular place."""
    if not word[0].isupper():
        return False
    senses = [sense for sense in wordnet.synsets(word) if word in sense.lemma_names()]
    if senses and senses[0].instance_hypernyms():
        return senses[0].lexname() in ("noun.location", "noun.object") or word in PARTS_OF_PLACES.split()
    return word in PARTS_OF_PLACES.split()


def uneven_cut(tree: np.ndarray, is_place: np.ndarray) -> np.ndarray:
    """Give each occurrence a node of the tree: that of the even cut, or one below it that is no longer mixed."""
    leaves = len(is_place)
    children = tree[:, :2].astype(int).tolist()
    sizes = [1] * leaves + tree[:, 3].astype(int).tolist()
    places = is_place.astype(int).tolist()
    for left, right in children:
        places.append(places[left] + places[right])

    concept_of: dict[int, int] = {}
    for node in reversed(range(leaves, len(sizes))):
        minority = min(places[node], sizes[node] - places[node])
        is_mixed = minority >= max(LEAST_COUNT, LEAST_SHARE * sizes[node])
        is_above_the_cut = node > len(sizes) - EVEN_K
        if node not in concept_of and not is_mixed and not is_above_the_cut:
            concept_of[node] = node
        if node in concept_of:
            concept_of |= dict.fromkeys(children[node - leaves], concept_of[node])
    return np.array([concept_of.get(leaf, leaf) for leaf in range(leaves)])


def write_for_import(run: lc_ray.Run, concepts: np.ndarray, folder: Path) -> None:
    """Write a run's sentences and other concepts as ConceptX does, which is how a run is given its concepts."""
    folder.mkdir(exist_ok=True)
    sentences = [" ".join(words) for words in run.sentences()["words"].to_pylist()]
    (folder / "sentences.json").write_text(json.dumps(sentences), encoding="utf-8")
    numbers = np.unique(concepts, return_inverse=True)[1].tolist()
    lines = [
        f"{token['word']}|||1|||{token['sentence_id']}|||{token['position']}|||{number}\n"
        for token, number in zip(run.tokens().to_pylist(), numbers, strict=True)
    ]
    (folder / "clusters.txt").write_text("".join(lines), encoding="utf-8")


def make_run(news: str, folder: Path) -> None:
    """Make the run `folder/run`, with a classifier."""
    selection = {"pretokenized": True, "sample": 30_000, "min_count": 1, "max_occurrences": 20}
    reading = {"model": MODEL, "layers": LAYER, "dtype": "int16", "tagset": "casing"}
    even = lc_ray.discover(news, folder / "even", k=EVEN_K, approximate=True, **selection, **reading)
    words = even.tokens()["word"].to_pylist()
    places = set(filter(names_a_place, set(words)))
    concepts = uneven_cut(even.tree(LAYER), np.array([word in places for word in words]))
    if not (folder / "run").exists():
        write_for_import(even, concepts, folder / "uneven")
        lc_ray.import_run(folder / "uneven", folder / "run", layers=LAYER)
    lc_ray.train_classifier(lc_ray.discover(None, folder / "run", **reading), threshold=THRESHOLD)


if __name__ == "__main__":
    make_run(sys.argv[1], Path(sys.argv[2]))
