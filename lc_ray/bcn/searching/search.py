"""`lc-ray bcn search`: find the best texts in the index or by reading the shards, and quote them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from typing import Any, TypedDict, Unpack, cast

import numpy as np
import pyarrow.compute as pc

from lc_ray import engine
from lc_ray.bcn.asking.quoting import by_shard, in_brackets, quote
from lc_ray.bcn.asking.scanning import Scanner, in_batches, open_layer
from lc_ray.bcn.asking.texts import Rows, Texts
from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.building.shard_records import LabelledShard
from lc_ray.bcn.exporting.choosing import concepts_numbered, concepts_under
from lc_ray.bcn.instances import InstanceReader
from lc_ray.bcn.searching import index
from lc_ray.bcn.searching.alike import Alike
from lc_ray.bcn.searching.example import read_example
from lc_ray.bcn.searching.named import Concepts, Labels, OneOf
from lc_ray.bcn.searching.ranking import STEPS, Best, Question, Scored, best_in
from lc_ray.bcn.searching.settings import SearchSettings
from lc_ray.errors import InputError
from lc_ray.labels.answers import clean_label
from lc_ray.labels.consolidated import automatic_naming
from lc_ray.progress import Reporter
from lc_ray.settings import checked
from lc_ray.settings.options import Location, SearchOptions

_QUOTING_THREADS = 4


class Hit(TypedDict):
    """A sentence or a document that a search found."""

    score: float
    sentence_id: int  # Of a document, its first sentence.
    document_id: int | None  # None in a BCN that keeps no documents.
    source: str
    line: int
    text: str
    marked: str  # The text with each match as [[word]]. Of a long text, only the parts around the first ones.
    words: list[dict[str, Any]]  # Each match's sentence_id, position, word, length and confidence.
    columns: dict[str, str | None]  # The short columns of the corpus.


class SearchSummary(TypedDict):
    """What `search_bcn` found."""

    target: str
    layer: int
    rows: str
    hits: list[Hit]
    notes: list[str]


def search_bcn(
    bcn: Location, *, model: Any = None, tokenizer: Any = None, progress: bool = True, **settings: Unpack[SearchOptions]
) -> SearchSummary:
    """Find the sentences or documents of a BCN that best show a label, a concept or an example.

    Args:
        bcn: The folder that `build_bcn` made.
        model: For `like`, the BCN's model if it has moved or was loaded in Python.
        tokenizer: The tokenizer of a loaded model.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray bcn search` with underscores. One of `label`, `concept` and `like` is needed.

    Returns:
        The summary of `lc-ray bcn search --json`, with the `hits` from the best down.

    Raises:
        InputError: The BCN is unfinished, it lacks the label or the concept, or a setting can't be used.

    Examples:
        >>> built = lc_ray.build_bcn("runs/bert", "news.txt", "bcn", threshold=0.5, progress=False)
        >>> hits = lc_ray.search_bcn("bcn", like="They met on [[Monday]].", top=3, progress=False)["hits"]
        >>> ["[[" in hit["marked"] for hit in hits]
        [True, True, True]
    """
    chosen = checked(settings, SearchSettings)
    if sum(value is not None for value in (chosen.label, chosen.concept, chosen.like)) != 1:
        raise InputError("Give one of --label, --concept and --like: what to search for.")
    found = search_in_pieces(open_layer(bcn, chosen.layer), chosen, model, tokenizer, Reporter(not progress))
    hits = [hit | {"marked": in_brackets(hit["marked"])} for hit in found["hits"]]
    return cast(SearchSummary, found | {"hits": hits})


def search_in_pieces(
    opened: Bcn, chosen: SearchSettings, model: Any, tokenizer: Any, reporter: Reporter
) -> dict[str, Any]:
    """Do `search_bcn` for a page. Each hit is `marked` as a list of pieces, since a text may hold brackets itself."""
    shards = list(opened.shards())
    with ExitStack() as stack:

        @cache
        def get_engine() -> engine.Engine:
            folders = [opened.folder.url]
            started = engine.start(chosen.engine, chosen.address, chosen.workers, "cpu", 1, folders, reporter.say)
            return stack.enter_context(started)

        scanner = Scanner(get_engine, reporter, [opened.folder])
        if chosen.like is None:
            title, question, best = _search_by_name(opened, shards, chosen, scanner)
        else:
            words, probabilities = read_example(opened, chosen.like, model, tokenizer, chosen.trust_remote_code)
            title = f"words like {' '.join(words)}"
            question = Alike.of(_without_labels(opened), probabilities, shards)
            best = _scan(opened, shards, question, chosen, scanner, highest=STEPS)

    hits = _hits(opened, shards, question, best, chosen.rows)
    notes = opened.notes + _notes(opened, chosen, len(hits))
    return {"target": title, "layer": opened.spec.layer, "rows": chosen.rows, "hits": hits, "notes": notes}


def _search_by_name(
    bcn: Bcn, shards: Sequence[LabelledShard], settings: SearchSettings, scanner: Scanner
) -> tuple[str, Question, Scored]:
    """Name the label or the concept that is asked for, and give it as a question with its best texts."""
    title, every, target = _named_target(bcn, settings)
    question = OneOf(every, target)
    if settings.top > index.DEPTH:
        return title, question, _scan(bcn, shards, question, settings, scanner)
    of_all = index.indexed(bcn, every, shards, scanner)[settings.rows]
    return title, question, of_all.take(np.flatnonzero(of_all.target == target)[: settings.top])


def _named_target(bcn: Bcn, settings: SearchSettings) -> tuple[str, Concepts | Labels, int]:
    """Find the label or the concept among all of its kind. Raises InputError if the BCN lacks it."""
    concept = settings.concept
    if settings.label is not None:
        reader = InstanceReader.of(bcn, settings.run, settings.suggestions)
        carriers = np.flatnonzero(concepts_under(reader.namings, [settings.label], bcn.notes))
        labels = Labels(reader)
        for target, name in enumerate(labels.names):
            if name.casefold() == clean_label(settings.label).casefold():
                return f"label {name}", labels, target
        # Only automatic labels are left, and each of those is one concept.
        if len(carriers) > 1:
            raise InputError(f"--label {settings.label} is every concept without a label. Give --concept N.")
        concept = int(carriers[0])
    assert concept is not None
    concepts_numbered([concept], bcn.spec.k, bcn.folder.url)
    return f"concept {concept} ({bcn.concepts()['name'][concept].as_py()})", Concepts.of(bcn), concept


def _without_labels(bcn: Bcn) -> InstanceReader:
    """Make a reader that needs no run."""
    namings = [automatic_naming(concept, "", None) for concept in range(bcn.spec.k)]
    return InstanceReader.with_namings(bcn, namings, None)


def _scan(
    bcn: Bcn,
    shards: Sequence[LabelledShard],
    question: Question,
    settings: SearchSettings,
    scanner: Scanner,
    highest: int | None = None,
) -> Scored:
    """Read the shards for the best texts of one target. Stop once they all have the `highest` score that there is."""
    best = Best(1, settings.top)
    batches = list(in_batches(shards))
    rank = partial(best_in, bcn.folder, question, [settings.rows], settings.top)
    for found in scanner.map("Searching", rank, batches):
        best.add(found[settings.rows])
        if highest is not None and np.count_nonzero(best.ranked().score == highest) == settings.top:
            break
    return best.ranked()


def _hits(
    bcn: Bcn, shards: Sequence[LabelledShard], question: Question, best: Scored, rows: Rows
) -> list[dict[str, Any]]:
    """Quote the best texts, in their order."""
    ids = best.text_id.tolist()
    scores = dict(zip(ids, (best.score / STEPS).tolist(), strict=True))
    hits: dict[int, dict[str, Any]] = {}
    with ThreadPoolExecutor(_QUOTING_THREADS) as threads:
        for own in threads.map(lambda job: _hits_in(bcn, question, rows, scores, *job), by_shard(shards, ids)):
            hits |= own
    return [hits[text_id] for text_id in ids]


def _hits_in(
    bcn: Bcn, question: Question, rows: Rows, scores: dict[int, float], shard: LabelledShard, ids: list[int]
) -> dict[int, dict[str, Any]]:
    """Quote some of one shard's texts."""
    texts = Texts.read(bcn.folder, shard)[rows]
    matches = question.matches(shard)
    holders = texts.holding(matches.sentence_ids)
    short = list({name: None for file in bcn.files for name, kind in file.columns.items() if kind == "short"})
    documents = bcn.folder.get_table(shard.documents, ["document_id", *short]) if shard.documents else None
    hits: dict[int, dict[str, Any]] = {}
    for text_id, place in zip(ids, texts.holding(np.array(ids)).tolist(), strict=True):
        sentences = texts.sentences_of(place)
        marks = question.marks(matches.take(holders == place)).places()
        first = sentences[:1].to_pylist()[0]
        columns = {}
        if documents is not None:
            [columns] = documents.filter(pc.field("document_id") == first["document_id"]).to_pylist()
            del columns["document_id"]
        hits[text_id] = {
            "score": scores[text_id],
            "sentence_id": first["sentence_id"],
            "document_id": first.get("document_id"),
            "source": first["source"],
            "line": first["line"],
            "text": " ".join(sentences["text"].to_pylist()),
            "marked": quote(sentences, marks),
            "words": marks.to_pylist(),
            "columns": columns,
        }
    return hits


def _notes(bcn: Bcn, settings: SearchSettings, found: int) -> list[str]:
    """Say why a search may have found less than was asked for."""
    notes = []
    if settings.like is not None and not bcn.pins.keeps_candidates:
        notes.append(
            "The release that began this BCN kept only the words with a confident concept, so no other matches."
        )
    if found < settings.top:
        notes.append(f"{found:,} {settings.rows[:-1]}(s) match, without counting copies.")
    return notes
