"""The first paper's section 6: the classifier, the data set that it makes, and the neurons of a concept."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from lc_ray.bcn.building.ledger import open_bcn
from lc_ray.bcn.building.stages import BcnSummary, build_bcn
from lc_ray.bcn.classifier.stages import train_classifier
from lc_ray.bcn.neurons.stages import NeuronsResolved, find_neurons
from lc_ray.bcn.packs.pack import PackCard, open_pack
from lc_ray.corpus.text import read_lines
from lc_ray.errors import InputError
from lc_ray.reproduction.findings import NOT_RUN, SCORE_SLACK, Section, claim_verdict, compared, not_run
from lc_ray.reproduction.table1 import sample_run
from lc_ray.reproduction.workshop import Workshop
from lc_ray.run.manifest import manifest_to_continue
from lc_ray.store.folder import Folder
from lc_ray.terminal import percent

_HEAD = ["Figure", "Paper", "Ours", "Verdict"]
_PAPER_ACCURACY = 0.75
_PAPER_YIELD = 997_195 / 2_000_000
# The paper annotated this share of its concepts and found them meaningful. Only those have instances.
_PAPER_LABELLED = 243 / 1000
_PAPER_NEURONS = {"SEM:demography:muslim_name": 19, "SEM:named_entity:person": 74}
_LABELS_LISTED = 15


def sections(workshop: Workshop) -> Iterator[Section]:
    """Train a classifier on Table 1's first sample, and label other news with the pack."""
    if workshop.news:
        yield _classifier(workshop)
    if not workshop.settings.other_news:
        yield not_run("Dalvi et al., Tables 8 to 10, and the neurons", "they need --other-news.")
        return
    settings = workshop.settings
    lines = (line for _, line in read_lines(settings.other_news or "") if line.strip())
    sentences = list(islice(lines, workshop.size.new_sentences))
    pack = open_pack(settings.pack)
    folder = workshop.place("bcn", pack.checksum, settings.dtype, sentences)
    built = build_bcn(pack, sentences, folder, dtype=settings.dtype, **workshop.engine)
    yield from _data_set(pack.card, folder, built)
    yield _neurons(workshop, folder)


def _classifier(workshop: Workshop) -> Section:
    trained = train_classifier(sample_run(workshop, 0), **workshop.engine)
    held_out = trained["held_out"]
    accuracy = held_out["accuracy"]
    centroid = held_out["nearest_centroid"]
    precision = held_out["precision"] or 0
    at_threshold = f"{percent(held_out['precision'])}, at a recall of {percent(held_out['recall'])}"
    return Section(
        "Dalvi et al., section 6: the classifier",
        f"Agreement with the clustering on {held_out['occurrences']:,} held-out occurrences of Table 1's first sample, "
        f"with {trained['k']:,} concepts. Fewer concepts than the paper's 1,000 are easier to tell apart.",
        _HEAD,
        [
            ["Accuracy", "75%", percent(accuracy), compared(accuracy, _PAPER_ACCURACY, SCORE_SLACK)],
            ["The nearest centroid", "Worse", percent(centroid), claim_verdict(centroid < accuracy)],
            ["Precision at 0.97", "Better", at_threshold, claim_verdict(precision > accuracy)],
        ],
    )


def _data_set(card: PackCard, folder: str, built: BcnSummary) -> Iterator[Section]:
    bcn = open_bcn(folder)
    words_by_label = defaultdict(list)
    labelled = 0
    for shard in bcn.shards():
        for instance in bcn.folder.get_table(shard.instances, ["word", "labels"]).to_pylist():
            labelled += bool(instance["labels"])
            for label in instance["labels"]:
                words_by_label[label].append(instance["word"])
    labelled_share = card["labelled"] / card["concepts"]
    rate = labelled / built["sentences"]
    scaled = rate * _PAPER_LABELLED / labelled_share if labelled_share else 0
    yield Section(
        "Dalvi et al., sections 4.2 and 6: the data set",
        f"The pack {card['pack']} on {built['sentences']:,} sentences of the other news. "
        f"Its labels are {'; '.join(card['made_by']) or 'none'}. The paper's are people's, for 279 of its concepts.",
        _HEAD,
        [
            [
                "Concepts with a label",
                "87.1%",
                percent(labelled_share),
                compared(labelled_share, 0.871, SCORE_SLACK),
            ],
            ["Different labels", "174", f"{card['labels']:,}", compared(card["labels"], 174, 174 / 4)],
            [
                "Labelled instances a sentence, for every 243 labelled concepts",
                f"{_PAPER_YIELD:.2f}",
                f"{scaled:.2f} ({rate:.2f} in all)",
                compared(scaled, _PAPER_YIELD, _PAPER_YIELD / 4),
            ],
        ],
    )
    commonest = sorted(words_by_label.items(), key=lambda item: (-len(item[1]), item[0]))[:_LABELS_LISTED]
    yield Section(
        "Dalvi et al., Tables 8 to 10: instances by label",
        "The commonest labels of that data set. `lc-ray bcn export` lists them all. The paper's concepts are other "
        "ones, so no row can be compared.",
        ["Label", "Tokens", "Types"],
        [[label, f"{len(words):,}", f"{len(set(words)):,}"] for label, words in commonest],
    )


def _neurons(workshop: Workshop, bcn: str) -> Section:
    rows = []
    notes = []
    fewest = []
    for label, paper in _PAPER_NEURONS.items():
        try:
            found = _neurons_of(workshop, bcn, label)
        except InputError as error:
            rows.append([label, str(paper), "", NOT_RUN])
            notes.append(str(error))
            continue
        fewest.append(found["fewest"])
        ours = f"{found['fewest']:,} of {found['neurons']:,}, from {found['instances']:,} instances"
        rows.append([label, str(paper), ours, compared(found["fewest"], paper, paper / 2)])
        notes += found["notes"]
    if len(fewest) == len(_PAPER_NEURONS):
        rows.append(["The fine concept needs fewer", "Yes", "", claim_verdict(fewest[0] < fewest[1])])
    about = "The fewest neurons that tell a label's instances from others. A count is close within half of the paper's."
    return Section("Dalvi et al., section 6: neurons", about, _HEAD, rows, notes=notes)


def _neurons_of(workshop: Workshop, bcn: str, label: str) -> dict[str, Any]:
    """Find a label's neurons, unless an earlier pass has."""
    output = f"{bcn}/neurons/{label.replace(':', '-')}"
    earlier = manifest_to_continue(Folder(output), NeuronsResolved).current
    if earlier and earlier.resolved.found:
        return earlier.resolved.found
    return dict(find_neurons(bcn, output, label=label, **workshop.engine))
