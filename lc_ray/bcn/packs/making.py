"""`lc-ray bcn pack`: gather a run's classifier, labels and commonest words into one file."""

import os
import posixpath
from dataclasses import asdict, replace
from typing import Any, Unpack

from lc_ray.bcn.classifier.familiarity import familiarity
from lc_ray.bcn.classifier.judging import score_fit
from lc_ray.bcn.classifier.run_words import count_run_words, listed_words
from lc_ray.bcn.classifier.spec import ClassifierSpec
from lc_ray.bcn.packs import kept_labels
from lc_ray.bcn.packs.archive import write_archive
from lc_ray.bcn.packs.pack import PackCard, open_pack
from lc_ray.bcn.packs.record import COMMONEST_WORDS, PackedConcept, PackRecord, Threshold
from lc_ray.bcn.packs.withholding import withhold
from lc_ray.bcn.settings import PackSettings
from lc_ray.encode.spec import IMPORTED, NEEDS_MODEL
from lc_ray.encode.vocabulary import Vocabulary, load_vocabulary
from lc_ray.errors import InputError
from lc_ray.labels.consolidated import AUTOMATIC, name_concepts
from lc_ray.labels.store import LabelStore
from lc_ray.run.catalogue import CLASSIFIER
from lc_ray.run.classifiers import classifier_of
from lc_ray.run.reading import Run, RunLike, path_of
from lc_ray.run.records import Result, Slot
from lc_ray.run.stored import Stored, open_finished
from lc_ray.run.word_index import Members, WordIndex
from lc_ray.settings import checked
from lc_ray.settings.options import PackOptions
from lc_ray.store.folder import Folder
from lc_ray.urls import locate, reaching, redacted

_LISTED_THRESHOLDS = (0.5, 0.7, 0.9, 0.97, 0.99)


class PackSummary(PackCard):
    """The card of the pack that `pack_concepts` wrote, and how the writing went."""

    bytes: int
    matched: dict[str, Any] | None
    sheet: str | None
    notes: list[str]


def pack_concepts(run: RunLike, output: str | os.PathLike[str], **settings: Unpack[PackOptions]) -> PackSummary:
    """Write a layer's classifier, labels and commonest words as one small file, which others can use without the run.

    The pack holds none of the run's sentences. Unless `all_words` is on, it holds only words that are whole entries of
    the model's vocabulary. It names the model as the run does, so the path of a local model is in it.

    Args:
        run: A run that has a classifier from `train_classifier`, or the path of its folder.
        output: The pack's path or URL, by convention with the ending .lcpack. An earlier pack there is replaced.
        **settings: The flags of `lc-ray bcn pack` with underscores, such as `layer`, `about` and `all_words`.

    Returns:
        The summary that `lc-ray bcn pack --json` prints: the pack's `card`, with its size in `bytes` and any `notes`.
            With `labels`, `matched` says how many of the sheet's rows were found again.

    Raises:
        InputError: The run has no classifier, a setting or the sheet of labels can't be used, or a file that is no
            pack is in the way.

    Examples:
        >>> lc_ray.pack_concepts("runs/bert", "mine.lcpack", about="News, for a seminar.")["about"]
        'News, for a seminar.'
    """
    chosen = checked(settings, PackSettings)
    place = os.fspath(output)
    stored = open_finished(path_of(run))
    classifier = classifier_of(stored, chosen.layer)
    spec = ClassifierSpec.parse(CLASSIFIER.facts(classifier).spec)
    if spec.model.origin == IMPORTED:
        raise InputError(f"A pack needs a model to read new text with. {NEEDS_MODEL}")
    _check_replaceable(place)
    if chosen.sheet and locate(chosen.sheet)[1] == locate(place)[1]:
        raise InputError(f"--sheet and -o are both {place}. Give each a file of its own.")
    if chosen.sheet and chosen.sheet != chosen.labels and _exists(chosen.sheet):
        raise InputError(f"{chosen.sheet} exists, and may hold labels. Give it to --labels too, or name a new --sheet.")

    concepts, notes = _describe_concepts(stored, classifier, spec, chosen.suggestions)
    matched = None
    if chosen.labels:
        rows = kept_labels.read_kept_labels(chosen.labels, chosen.encoding)
        concepts, matched = _add_kept_labels(concepts, rows)
        if chosen.sheet == chosen.labels:
            kept_labels.check_rewritable(chosen.labels, chosen.encoding, _with_commonest_words(concepts))
    if spec.model.origin != "hub":
        notes.append(f"The pack names its model as {spec.model.name}. Others will need a copy of it, for --model.")

    record = _make_record(stored, classifier, spec, concepts, chosen)
    if not chosen.all_words:
        record, withholding_notes = _withhold_words(record, run, chosen)
        notes += withholding_notes
    record = record.model_copy(update={"concepts": _with_commonest_words(record.concepts)})
    content = write_archive(record, familiarity(stored, spec.layer).added_to(stored.folder.get_checked(spec.weights)))
    _put(place, content)
    if chosen.sheet:
        _put(chosen.sheet, kept_labels.sheet_bytes(_with_commonest_words(concepts)))
    return {**open_pack(place).card, "bytes": len(content), "matched": matched, "sheet": chosen.sheet, "notes": notes}


def _exists(place: str) -> bool:
    file_system, path = locate(place)
    with reaching(place):
        return file_system.exists(path)


def _check_replaceable(place: str) -> None:
    """Raise InputError if something other than a pack is at the place, or if nothing can be written there."""
    if place.lower().startswith(("http://", "https://")):
        raise InputError(f"A pack can't be written to {place}. Give -o a file, and then upload that.")
    if not _exists(place):
        return
    try:
        open_pack(place if "/" in place else f"./{place}")
    except InputError:
        raise InputError(f"{place} exists and is no pack. Nothing was changed. Give -o a new file.") from None


def _put(place: str, content: bytes) -> None:
    directory, name = posixpath.split(place)
    Folder(directory or ".").put(name, content)


def _describe_concepts(
    stored: Stored, classifier: Result, spec: ClassifierSpec, suggestions: bool
) -> tuple[list[PackedConcept], list[str]]:
    """Describe each concept with all its words and the run's labels, and list what the user should know about those."""
    summary = Run(stored).summary(spec.layer).select(["concept", "name", "size", "words", "counts"]).to_pylist()
    answers = LabelStore(stored.folder).answers()
    names = [row["name"] for row in summary]
    namings = name_concepts(answers, spec.layer, spec.clustering, names, suggestions)
    scores = stored.folder.get_table(classifier.tables["concepts"], ["held_out_precision", "held_out_recall"])
    index = WordIndex(stored)
    members = Members(Run(stored).concepts(spec.layer))
    concepts = []
    for row, naming, own_scores in zip(summary, namings, scores.to_pylist(), strict=True):
        has_labels = naming.source != AUTOMATIC
        values = {
            "labels": list(naming.labels) if has_labels else [],
            "label_source": naming.source,
            "made_by": naming.made_by if has_labels else "",
            "meaningful": naming.meaningful,
            "size": row["size"],
            "words": row["words"],
            "counts": row["counts"],
            "name_words": [] if index.of_sentences else index.words_in_name(index.count(members[row["concept"]])),
            **own_scores,
        }
        concepts.append(PackedConcept.model_validate(values))

    with_suggestions = name_concepts(answers, spec.layer, spec.clustering, names, suggestions=True)
    unused = sum(ours.source != other.source for ours, other in zip(namings, with_suggestions, strict=True))
    unconsolidated = sum(naming.awaits_consolidation for naming in namings)
    findings = [
        (unused, "concept(s) have only a language model's label, which --suggestions would include"),
        (unconsolidated, "concept(s) have answers that are not consolidated, and so not used"),
    ]
    return concepts, [f"{count:,} {text}." for count, text in findings if count]


def _with_commonest_words(concepts: list[PackedConcept]) -> list[PackedConcept]:
    """Cut each concept's words down to as many as a pack holds."""
    shortened = []
    for concept in concepts:
        commonest = {"words": concept.words[:COMMONEST_WORDS], "counts": concept.counts[:COMMONEST_WORDS]}
        shortened.append(concept.model_copy(update=commonest))
    return shortened


def _withhold_words(record: PackRecord, run: RunLike, settings: PackSettings) -> tuple[PackRecord, list[str]]:
    """Keep only the words of the model's vocabulary in a record, and list what the user should know about that."""
    others = count_run_words(open_finished(path_of(run)))["word"].to_pylist() if settings.suggestions else []
    loaded = run._loaded if isinstance(run, Run) else None
    notes = [f"{settings.sheet} holds the withheld words too, so keep it to yourself."] if settings.sheet else []
    try:
        if loaded and not settings.model:
            vocabulary = Vocabulary(loaded[1])
        else:
            vocabulary = load_vocabulary(record.spec.model, settings.model, None, settings.trust_remote_code)
    except InputError as error:
        if settings.model:
            raise
        # The pack labels text without any of its words, so a model that is out of reach needn't stop it.
        notes.append(f"The model's vocabulary can't be read, so the pack holds no word at all. {error}")
        return withhold(record, lambda _: [], others), notes
    notes.append("If the text is public, --all-words withholds nothing.")
    return withhold(record, vocabulary.among, others), notes


def _add_kept_labels(
    concepts: list[PackedConcept], rows: list[kept_labels.KeptRow]
) -> tuple[list[PackedConcept], dict[str, int]]:
    """Give the sheet's labels to the concepts that the run has no answer for, and count what matched."""
    matches = kept_labels.match_rows(_with_commonest_words(concepts), rows)
    relabelled = []
    for concept, match in zip(concepts, matches, strict=True):
        has_answer = concept.labels or concept.meaningful
        relabelled.append(
            concept if has_answer or match is None else kept_labels.with_kept_labels(concept, rows[match])
        )
    labelled_rows = {number for number, row in enumerate(rows) if row.labels}
    counts = {
        "rows": len(labelled_rows),
        "rows_matched": len(labelled_rows & set(matches)),
        "concepts": sum(old.labels != new.labels for old, new in zip(concepts, relabelled, strict=True)),
    }
    return relabelled, counts


def _make_record(
    stored: Stored, classifier: Result, spec: ClassifierSpec, concepts: list[PackedConcept], settings: PackSettings
) -> PackRecord:
    base_model = [redacted(part) for part in spec.model.base] if spec.model.base else None
    pretokenized = stored.reading.pretokenized if settings.pretokenized is None else settings.pretokenized
    packed_spec = replace(
        spec,
        model=replace(spec.model, name=redacted(spec.model.name), base=base_model),
        # The checksum of the run's file of phrases would confirm a guess at them.
        phrases=None,
        reading=replace(stored.reading, pretokenized=pretokenized),
        dtype=settings.dtype or spec.dtype,
    )
    phrases = stored.folder.get_table(spec.phrases, ["word"])["word"].to_pylist() if spec.phrases else None
    return PackRecord(
        about=settings.about,
        classifier=asdict(packed_spec),
        sentences=sum(part.file.rows for part in stored["sentences"].parts),
        accuracy=CLASSIFIER.facts(classifier).figures["held_out"]["accuracy"],
        thresholds=_score_thresholds(stored, classifier, spec),
        concepts=concepts,
        left_out_words=listed_words(stored, count_run_words(stored), "similar").to_pylist(),
        phrases=phrases,
        measures_strangeness=True,
    )


def _score_thresholds(stored: Stored, classifier: Result, spec: ClassifierSpec) -> list[Threshold]:
    """Score the classifier at its own threshold and at a few others, so that a user of the pack can choose."""
    fit = Slot(stored.folder, CLASSIFIER.facts(classifier).fit).finished()
    if fit is None:
        raise InputError(f"The classifier of {stored.folder.url} is incomplete. Run `lc-ray bcn train` again.")
    names = stored.folder.get_table(classifier.tables["concepts"])["name"]
    rows = []
    for threshold in sorted({*_LISTED_THRESHOLDS, spec.threshold}):
        figures = score_fit(stored.folder, fit, names, threshold).figures
        row = Threshold(
            threshold=threshold,
            kept=figures["held_out"]["kept"],
            precision=figures["held_out"]["precision"],
            unseen_kept=figures["unseen"]["kept"],
            unseen_precision=figures["unseen"]["precision"],
        )
        rows.append(row)
    return rows
