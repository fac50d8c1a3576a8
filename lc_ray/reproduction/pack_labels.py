"""Checking a pack's labels against the tags that people gave to public data, wherever a tag corresponds to a label."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lc_ray.bcn.building.ledger import open_bcn
from lc_ray.bcn.building.stages import build_bcn
from lc_ray.bcn.packs.pack import Pack, open_pack
from lc_ray.corpus.labelled import Labelled, read_labelled
from lc_ray.labels.answers import is_under
from lc_ray.reproduction.findings import Section, not_run
from lc_ray.reproduction.workshop import Workshop
from lc_ray.terminal import percent


@dataclass(frozen=True)
class _Check:
    """A label with those below it, and the tags that count as the same thing."""

    label: str
    tags: tuple[str, ...]


@dataclass(frozen=True)
class _Word:
    """A word of a tagged data set. It has the labels that the classifier was confident of."""

    tag: str
    labels: list[str]


_PARTS_OF_SPEECH = [
    _Check("POS:proper-noun", ("PROPN", "NNP", "NNPS")),
    _Check("POS:noun", ("NOUN", "NN", "NNS")),
    _Check("POS:verb", ("VERB", "AUX", "VB", "VBD", "VBG", "VBN", "VBP", "VBZ")),
    _Check("POS:adjective", ("ADJ", "JJ", "JJR", "JJS")),
    _Check("POS:adverb", ("ADV", "RB", "RBR", "RBS")),
    _Check("POS:number", ("NUM", "CD")),
]
_ENTITIES = [
    _Check("SEM:named_entity:person", ("person", "PER")),
    _Check("SEM:named_entity:location", ("location", "LOC", "GPE")),
    _Check("SEM:named_entity:organization", ("corporation", "group", "ORG")),
]
_MEANINGS = [
    _Check("SEM:named_entity:person", ("PER",)),
    _Check("SEM:named_entity:location", ("GPE", "GEO", "LOC")),
    _Check("POS:number", ("QUC", "YOC", "DOM", "CLO", "SCO")),
]
# The setting that names a data set, its column of tags, and what is checked against it.
_DATA_SETS = [
    ("conll2000", "2", _PARTS_OF_SPEECH),
    ("treebank", "upos", _PARTS_OF_SPEECH),
    ("entities", None, _ENTITIES),
    ("pmb", "4", _MEANINGS),
]


def sections(workshop: Workshop) -> Iterator[Section]:
    """Label each tagged data set with the pack, and compare the labels with the tags."""
    title = "The pack's labels beside public tags"
    settings = workshop.settings
    given = [data_set for data_set in _DATA_SETS if getattr(settings, data_set[0])]
    if not given:
        yield not_run(title, "it needs --conll2000, --treebank, --entities or --pmb.")
        return
    pack = open_pack(settings.pack)
    rows = []
    sizes = []
    for name, column, checks in given:
        url = getattr(settings, name)
        # Universal NER's files have a number and the word, and then three columns of which the first has the tags.
        whole = read_labelled(url, "3" if ".iob2" in url.lower() else column)
        data = _evenly_spaced(whole, workshop.size.new_sentences)
        words = _label(workshop, pack, name, data)
        rows += [[name, check.label, *_scores(words, check)] for check in checks]
        sizes.append(f"{len(data):,} sentences of {name}")
    yield Section(
        title,
        f"The pack {pack.name} at its threshold of {pack.card['threshold']:g}, on {', '.join(sizes)}. Precision is the "
        "share of the words with a label that have the corresponding tag, with their number in brackets. Recall is the "
        "share of the words with the tag that got the label, and chance is the share of all words that have the tag.",
        ["Data", "Label", "Precision", "Recall", "Chance"],
        rows,
    )


def _evenly_spaced(data: Labelled, count: int | None) -> Labelled:
    """Keep `count` sentences from all through a data set, whose order often goes by genre."""
    if count is None or count >= len(data):
        return data
    return data.take([number * len(data) // count for number in range(count)])


def _label(workshop: Workshop, pack: Pack, name: str, data: Labelled) -> list[_Word]:
    dtype = workshop.settings.dtype
    folder = workshop.place(f"checked-{name}", pack.checksum, dtype, data.words)
    build_bcn(pack, data.words, folder, dtype=dtype, **workshop.engine)
    bcn = open_bcn(folder)
    labels = {}
    for shard in bcn.shards():
        for instance in bcn.folder.get_table(shard.instances).to_pylist():
            labels[instance["sentence_id"], instance["position"]] = instance["labels"]
    words = []
    for sentence, tags in enumerate(data.tags):
        for position, tag in enumerate(tags):
            bare_tag = tag.removeprefix("B-").removeprefix("I-")
            words.append(_Word(bare_tag, labels.get((sentence, position), [])))
    return words


def _scores(words: list[_Word], check: _Check) -> list[str]:
    def has_label(word: _Word) -> bool:
        return any(is_under(label, check.label) for label in word.labels)

    def has_tag(word: _Word) -> bool:
        return word.tag in check.tags

    labelled = list(filter(has_label, words))
    return [
        f"{_share(labelled, has_tag)} ({len(labelled):,})",
        _share(list(filter(has_tag, words)), has_label),
        _share(words, has_tag),
    ]


def _share(words: list[_Word], test: Callable[[_Word], bool]) -> str:
    return percent(sum(map(test, words)) / len(words) if words else None)
