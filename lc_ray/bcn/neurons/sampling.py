"""Drawing the words for a probe: occurrences of the target, which are called positive, and as many others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.exporting.choosing import Choice, concepts_numbered, concepts_under
from lc_ray.bcn.instances import InstanceReader
from lc_ray.bcn.settings import NeuronSettings
from lc_ray.corpus.sample import first_copies, fold, occurrence_hashes, text_hashes
from lc_ray.corpus.select import first_of_each
from lc_ray.corpus.spans import place_columns
from lc_ray.corpus.written import WRITTEN
from lc_ray.encode.words import Words
from lc_ray.errors import InputError
from lc_ray.labels.answers import clean_label
from lc_ray.labels.consolidated import automatic_naming
from lc_ray.run.reading import Run
from lc_ray.run.records import Part
from lc_ray.run.tables import take_rows
from lc_ray.store.folder import Folder

_FEWEST_OF_EACH = 20


@dataclass(frozen=True)
class Sample:
    """The occurrences that were drawn, in corpus order."""

    occurrences: pa.Table  # The columns include `word` and `positive`.
    words: Words  # The same occurrences in their sentences, ready to be encoded.
    texts: pa.ChunkedArray  # The text of each of `words.sentences`.


@dataclass(frozen=True)
class _Candidates:
    """The occurrences to draw from, and where their sentences are stored."""

    blocks: Iterator[pa.Table]  # Each has the columns that `_needed` keeps.
    folder: Folder
    sentence_parts: list[Part]


def draw_sample(bcn: Bcn, target: str, settings: NeuronSettings) -> Sample:
    """Draw equally many occurrences with and without the label, concept or tag that the settings name.

    A tag's occurrences come from the run, and the others from the BCN. `target` names the choice in messages.

    Raises:
        InputError: The target doesn't exist, or there are too few occurrences of either kind.
    """
    candidates = _tag_candidates(bcn, settings) if settings.tag else _concept_candidates(bcn, settings)
    occurrences = _draw_balanced(candidates.blocks, target, settings)
    sentence_ids, sentence_of_word = np.unique(occurrences["sentence_id"].to_numpy(), return_inverse=True)
    sentences = _read_sentences(candidates, sentence_ids)
    length = occurrences["length"].to_numpy() if "length" in occurrences.column_names else None
    words = Words(sentences["words"].combine_chunks(), sentence_of_word, occurrences["position"].to_numpy(), length)
    return Sample(occurrences, words.written_as(sentences), sentences["text"])


def _concept_candidates(bcn: Bcn, settings: NeuronSettings) -> _Candidates:
    """Offer all of the BCN's instances. Those of --concept, or with a label under --label, are positive."""
    k = bcn.spec.k
    if settings.label is not None:
        reader = InstanceReader.of(bcn, settings.run, settings.suggestions)
        concepts = concepts_under(reader.namings, [settings.label], bcn.notes)
        labels = reader.hierarchy.under([clean_label(settings.label)])
    else:
        reader = InstanceReader.with_namings(bcn, [automatic_naming(number, "", None) for number in range(k)], None)
        concepts = concepts_numbered([settings.concept or 0], k, bcn.folder.url)
        labels = np.zeros(k, bool)
    choice = Choice(reader, concepts, labels, settings.seed)

    def blocks() -> Iterator[pa.Table]:
        for shard in bcn.shards():
            _, instances = choice.read(shard)
            yield _needed(instances.rename_columns({"wanted": "positive"}))

    sentence_parts = [Part(shard.start, shard.stop, shard.sentences) for shard in bcn.shards()]
    return _Candidates(blocks(), bcn.folder, sentence_parts)


def _tag_candidates(bcn: Bcn, settings: NeuronSettings) -> _Candidates:
    """Offer all of the run's own occurrences. Those that have --tag are positive."""
    stored = bcn.run(settings.run)
    run = Run(stored)
    tagged_ids = _tagged_token_ids(run, str(settings.tag))
    tokens = run.tokens()
    sentence_parts = stored["sentences"].parts
    sentence_ids, sentence_of_token = np.unique(tokens["sentence_id"].to_numpy(), return_inverse=True)
    texts = take_rows(lambda file: stored.folder.get_table(file, ["text"]), sentence_parts, sentence_ids)["text"]
    sentence_hashes = text_hashes(texts, settings.seed)[sentence_of_token]
    hashes = occurrence_hashes(sentence_hashes, tokens["position"].to_numpy())
    positive = pc.is_in(tokens["token_id"], tagged_ids)
    table = tokens.append_column("hash", [hashes]).append_column("positive", positive)
    return _Candidates(iter([_needed(table)]), stored.folder, list(sentence_parts))


def _needed(occurrences: pa.Table) -> pa.Table:
    return occurrences.select([*place_columns(occurrences), "word", "hash", "positive"])


def _tagged_token_ids(run: Run, full_tag: str) -> pa.Array:
    """Find the run's occurrences that have a tag, which is given as TAGSET:TAG."""
    tagset, _, tag = full_tag.partition(":")
    known = [name for name in run.tagsets if name != "ngram"]
    if tagset not in known:
        raise InputError(f"--tag is TAGSET:TAG, such as pos:NNP, and the run's tag sets are {', '.join(known)}.")
    tags = run.tags(tagset)
    tagged = tags.filter(pc.field("tag") == tag)
    if not len(tagged):
        counts = tags.group_by("tag").aggregate([([], "count_all")])
        commonest = counts.sort_by([("count_all", "descending")])["tag"][:15].to_pylist()
        raise InputError(f"No occurrence has the tag {full_tag}. The commonest are {' '.join(commonest)}.")
    return tagged["token_id"].combine_chunks()


def _draw_balanced(blocks: Iterator[pa.Table], target: str, settings: NeuronSettings) -> pa.Table:
    """Draw equally many positive and other occurrences by their hashes, and return them in corpus order."""

    def shrink(table: pa.Table) -> pa.Table:
        # The same word in a copy of a sentence has the same hash. It would pass for further evidence.
        table = table.sort_by("sentence_id")
        word = table["word"].combine_chunks().dictionary_encode().indices.to_numpy()
        table = table.filter(first_copies(table["hash"].to_numpy(), word))
        capped = []
        for is_positive in (True, False):
            side = table.filter(pc.field("positive") == is_positive)
            # Without this cap, a frequent word such as `the` would make up much of a side.
            capped.append(first_of_each(side, settings.max_per_word, "word"))
        return first_of_each(pa.concat_tables(capped), settings.size, "positive")

    drawn = fold(blocks, shrink)
    positives = pc.sum(drawn["positive"], min_count=0).as_py()
    others = len(drawn) - positives
    size = min(positives, others)
    if size < _FEWEST_OF_EACH:
        raise InputError(
            f"There are {positives:,} distinct instances of {target} and {others:,} others, and a probe needs "
            f"{_FEWEST_OF_EACH} of each. Build with more text, or raise --max-per-word."
        )
    balanced = first_of_each(drawn, size, "positive")
    return balanced.sort_by([("sentence_id", "ascending"), ("position", "ascending")])


def _read_sentences(candidates: _Candidates, sentence_ids: np.ndarray) -> pa.Table:
    """Read the sentences that have the given ascending ids, opening only the files that hold some."""
    tables = []
    for part in candidates.sentence_parts:
        first, stop = np.searchsorted(sentence_ids, [part.start, part.stop])
        if first < stop:
            table = candidates.folder.get_table(part.file, ["sentence_id", "words", *WRITTEN])
            tables.append(table.filter(pc.field("sentence_id").isin(sentence_ids)))
    return pa.concat_tables(tables, promote_options="default")
