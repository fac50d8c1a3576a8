"""Make the run behind the pack `bert-news`: `python packs/bert_news.py NEWS FOLDER`. `make pack` calls this.

The concepts come from two trees, and are then imported as one run.

The first tree has up to 20 occurrences of every word. BERT keeps a country close to its adjective, so an even cut has
`Germany` and `German` in one concept, which no label fits. A cut that parts them everywhere would need about 10,000
concepts. So this cuts evenly, and then follows the tree further down only where a concept mixes names of places with
other words. That needs NLTK's WordNet.

The 75 commonest words are half of any text, and 20 occurrences are too few to learn `the` or a comma from. They get
their concepts from a second tree, which has up to 150 of each.
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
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


def joined(every: lc_ray.Run, commonest: lc_ray.Run) -> pd.DataFrame:
    """List the occurrences of both runs with their concepts. Those of the second are in sentences of the first."""
    first = every.tokens().to_pandas()
    places = set(filter(names_a_place, set(first["word"])))
    first["concept"] = uneven_cut(every.tree(LAYER), first["word"].isin(places).to_numpy())
    second = commonest.tokens().to_pandas()
    second["concept"] = first["concept"].max() + 1 + commonest.concepts(LAYER)
    lines = commonest.sentences()["line"].to_numpy()[second["sentence_id"]]
    second["sentence_id"] = np.searchsorted(every.sentences()["line"].to_numpy(), lines)
    both = pd.concat([first[~first["word"].isin(second["word"])], second])
    return both.sort_values(["sentence_id", "position"])


def write_for_import(run: lc_ray.Run, occurrences: pd.DataFrame, folder: Path) -> None:
    """Write a run's sentences, and occurrences in them with their concepts, in the form that ConceptX does."""
    folder.mkdir(exist_ok=True)
    sentences = [" ".join(words) for words in run.sentences()["words"].to_pylist()]
    (folder / "sentences.json").write_text(json.dumps(sentences), encoding="utf-8")
    rows = occurrences[["word", "sentence_id", "position", "concept"]].to_numpy()
    lines = [f"{word}|||1|||{sentence}|||{position}|||{concept}\n" for word, sentence, position, concept in rows]
    (folder / "clusters.txt").write_text("".join(lines), encoding="utf-8")


def make_run(news: str, folder: Path) -> None:
    """Make the run `folder/run`, with a classifier."""
    reading = {"model": MODEL, "layers": LAYER, "dtype": "int16", "tagset": "casing"}
    cluster = partial(lc_ray.discover, news, pretokenized=True, **reading)
    every = cluster(folder / "every", sample=30_000, min_count=1, max_occurrences=20, k=EVEN_K, approximate=True)
    # A smaller sample is a part of a larger one.
    commonest = cluster(folder / "commonest", sample=2500, min_count=80, max_occurrences=150, k=110)
    if not (folder / "run").exists():
        write_for_import(every, joined(every, commonest), folder / "joined")
        lc_ray.import_run(folder / "joined", folder / "run", layers=LAYER)
    lc_ray.train_classifier(lc_ray.discover(None, folder / "run", **reading), threshold=THRESHOLD)


if __name__ == "__main__":
    make_run(sys.argv[1], Path(sys.argv[2]))
