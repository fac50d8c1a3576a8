"""Testing a hypothesis on a run: the best node for each list and layer, and how well the lists are separated."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from lc_ray.align.chance import SIGNIFICANT, shuffle_count
from lc_ray.align.shuffles import WORDS
from lc_ray.corpus.units import SENTENCE
from lc_ray.errors import InputError
from lc_ray.hypotheses import evidence, lists
from lc_ray.hypotheses.describing import FITS, NEAR_MISSES, Row, describe
from lc_ray.hypotheses.evidence import Evidence, Note
from lc_ray.hypotheses.fitting import best_fit, p_values
from lc_ray.hypotheses.hierarchy import equal_shares
from lc_ray.hypotheses.layers import NO_TREE, OF_CENTROIDS, Layer, Vocabulary
from lc_ray.hypotheses.lists import Sources
from lc_ray.hypotheses.separation import Pair, separation_p_values
from lc_ray.hypotheses.settings import FindSettings
from lc_ray.progress import Reporter
from lc_ray.run.context import Context
from lc_ray.run.outdated import outdated_notes
from lc_ray.run.reading import RunLike, path_of
from lc_ray.run.resolved import FilesResolved
from lc_ray.run.shuffling import Shuffling
from lc_ray.run.stored import Stored, open_finished
from lc_ray.settings import checked
from lc_ray.settings.options import FindOptions
from lc_ray.spreadsheet import csv_bytes
from lc_ray.store.folder import Folder

_LISTS = pa.schema(
    {"list": pa.string()}
    | dict.fromkeys(("given", "words", "occurrences"), pa.int64())
    | {"missing": pa.list_(pa.string())}
)
_SEPARATION = pa.schema(
    {"list": pa.string(), "other_list": pa.string(), "layer": pa.int32(), "unit": pa.string(), "units": pa.int64()}
    | dict.fromkeys(("accuracy", "chance", "chance_low", "chance_high", "p_value"), pa.float64())
    | {"significant": pa.bool_()}
)
_TREE_NOTES = {
    OF_CENTROIDS: "The run has no tree, so the nodes are its concepts and Ward's tree of their centroids.",
    NO_TREE: "The run has neither a tree nor vectors, so the nodes are its concepts alone.",
}


@dataclass
class FindingsResolved(FilesResolved):
    """What a pass of `lc-ray find` records."""

    KIND = "findings"

    run: str = ""


@dataclass(frozen=True)
class Findings:
    """What `find` found. The manual's page on hypotheses describes the columns.

    Attributes:
        lists: A row for each list: what was `given`, the `words` and `occurrences` found, and the `missing` words.
        fits: A row for each list and layer: the best node, with its `precision`, `recall`, `score` and `p_value`.
        near_misses: The unlisted words that each best node holds, and the listed words that it leaves out.
        separation: A row for each pair of lists and each layer, with the `accuracy` of telling them apart.
        shuffles: How many shuffles gave the chance levels.
        files: The paths of the tables and figures that were written.
        notes: Counts of whatever was missing or left out.
    """

    lists: pa.Table
    fits: pa.Table
    near_misses: pa.Table
    separation: pa.Table
    shuffles: int
    files: list[str]
    notes: list[str]


def find(
    run: RunLike,
    words: Sources | None = None,
    examples: Sources | None = None,
    output: str | os.PathLike[str] | None = None,
    *,
    model: Any = None,
    tokenizer: Any = None,
    progress: bool = True,
    **settings: Unpack[FindOptions],
) -> Findings:
    """Find in each layer the node of the tree that best fits some words, and test whether several lists lie apart.

    Args:
        run: A `Run`, or the path or URL of its folder.
        words: A list of words, a file of them, or a dict that has several such lists or files by name.
        examples: In place of `words`, the same of sentences with a word marked, as in "by the river [bank]".
        output: A folder for the tables and figures. It is new, empty, or an earlier one of this function.
        model: For examples, the run's model if it has moved or was loaded in Python: a folder, or the loaded model.
        tokenizer: The tokenizer of a loaded model.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray find` with underscores, such as `layers=[6, 12]` or `ignore_case=True`.

    Returns:
        The tables, and the names of any files.

    Raises:
        InputError: The run is unfinished or of sentences, it has too few of a list's words, or an example has no mark.

    Examples:
        >>> days = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
        >>> found = lc_ray.find("runs/bert", days, progress=False)
        >>> {"layer", "precision", "recall", "p_value"} <= set(found.fits.column_names)
        True
    """
    chosen = checked(settings, FindSettings)
    if (words is None) == (examples is None):
        raise InputError("Give either --words or --examples.")
    stored = open_finished(path_of(run))
    if stored.unit == SENTENCE:
        raise InputError(f"{stored.folder.url} is a run of sentences, and `find` needs one of words or phrases.")
    reporter = Reporter(not progress)
    if output is None:
        return _findings(stored, words, examples, chosen, (model, tokenizer), reporter)

    from lc_ray.hypotheses import figures

    folder = Folder(output)
    with Context(folder, FindingsResolved, chosen, reporter) as context:
        found = _findings(stored, words, examples, chosen, (model, tokenizer), reporter)
        context.state.resolved.run = stored.folder.url
        context.state.notes += found.notes
        with context.writing():
            context.claim()
            tables = {name: getattr(found, name).to_pylist() for name in ("lists", "fits", "near_misses", "separation")}
            contents = figures.render(tables["fits"], tables["separation"])
            for row in tables["fits"]:
                row["concepts"] = list(map(str, row["concepts"]))
            contents |= {f"{name}.csv": csv_bytes(rows) for name, rows in tables.items() if rows}
            context.outputs.put(contents)
    found.files.extend(folder.shown(name) for name in context.outputs.files)
    return found


def _findings(
    stored: Stored,
    words: Sources | None,
    examples: Sources | None,
    settings: FindSettings,
    loaded: tuple[Any, Any],
    reporter: Reporter,
) -> Findings:
    """Gather the evidence, and search the layers."""
    layers = settings.layers or stored.layers
    if not set(layers) <= set(stored.layers):
        available = ", ".join(map(str, stored.layers))
        raise InputError(f"--layers has {max(set(layers) - set(stored.layers))}, and the run has only {available}.")
    notes = outdated_notes(stored)
    language = stored.reading.language
    shuffling = Shuffling.of(stored, settings.seed)
    types = shuffling.read_words()
    vocabulary = Vocabulary.of(types.spellings, types.of_occurrence, language if settings.ignore_case else None)
    if words is None:
        assert examples is not None
        seen = evidence.of_examples(
            lists.example_lists(examples), stored, layers, settings, loaded, reporter, notes.append
        )
    else:
        entries = lists.word_lists(words)
        listed, missing = evidence.look_up(entries, vocabulary, language, settings.ignore_case, notes.append)
        sentence = stored.table("occurrences", "tokens", ["sentence_id"])["sentence_id"].to_numpy()
        given = {name: len(own) for name, own in entries.items()}
        shuffled = partial(evidence.shuffle_words, listed, shuffling.read_shufflers(types)[WORDS])
        seen = Evidence(vocabulary, sentence, listed, missing, given, shuffled)

    search = _Search(seen, settings.shuffles or shuffle_count(len(vocabulary.word)), settings, reporter, notes.append)
    with reporter.task("Searching", len(layers), "layers") as advance:
        for number in layers:
            layer = Layer(stored, number, types, vocabulary, divides_concepts=seen.concepts is None)
            search.add(layer, vocabulary)
            notes += _notes_on_tree(stored, layer)
            advance(1)
    return Findings(
        pa.Table.from_pylist(list(_list_rows(seen)), _LISTS),
        pa.Table.from_pylist(list(search.fits()), FITS),
        pa.Table.from_pylist(search.near_misses, NEAR_MISSES),
        pa.Table.from_pylist(list(search.separation()), _SEPARATION),
        search.shuffles,
        [],
        list(dict.fromkeys(notes)),
    )


class _Search:
    """Scores the lists and their shuffles, a layer at a time. Every layer gets the same shuffles."""

    def __init__(self, seen: Evidence, shuffles: int, settings: FindSettings, reporter: Reporter, note: Note) -> None:
        self.shuffles = shuffles
        self.near_misses: list[Row] = []
        self._seen = seen
        self._top = settings.top
        self._layers: list[int] = []
        # Each list's occurrences: the true ones, and then those of each shuffle.
        self._members = {name: [np.flatnonzero(listed)] for name, listed in seen.listed.items()}
        with reporter.task("Shuffling", shuffles, "shuffles") as advance:
            for number in range(shuffles):
                for name, members in seen.shuffled(number).items():
                    self._members[name].append(members)
                advance(1)
        self._pairs = dict(_pairs(seen, shuffles, settings.seed, note))
        # These three get an item for each layer.
        self._rows: dict[str, list[Row]] = {name: [] for name in seen.listed}
        self._scores: dict[str, list[list[float]]] = {name: [] for name in seen.listed}
        self._accuracies: dict[tuple[str, str], list[np.ndarray]] = {names: [] for names in self._pairs}

    def add(self, layer: Layer, of_run: Vocabulary) -> None:
        """Search one layer."""
        seen = self._seen
        self._layers.append(layer.number)
        concepts = layer.concepts if seen.concepts is None else seen.concepts[layer.number]
        places = layer.places if seen.concepts is None else layer.places_of(concepts)
        for name, members in self._members.items():
            fits = [
                best_fit(layer.hierarchy, layer.word_share, places[own], equal_shares(seen.vocabulary.word[own]))
                for own in members
            ]
            row, near_misses = describe(fits[0], layer, of_run, seen, name, places, concepts, self._top)
            self._rows[name].append(row)
            self._scores[name].append([fit.score for fit in fits])
            self.near_misses += near_misses
        for names, pair in self._pairs.items():
            self._accuracies[names].append(pair.accuracies(layer.hierarchy, places))

    def fits(self) -> Iterator[Row]:
        """Yield each list's best node in each layer, beside the best that a shuffle finds in any layer."""
        for name, rows in self._rows.items():
            scores = np.array(self._scores[name]).T
            highest = scores[1:].max(1)
            chance = {"chance": float(highest.mean()), "chance_high": _to_beat(highest)}
            for row, p_value in zip(rows, p_values(scores[0], scores[1:]).tolist(), strict=True):
                yield row | chance | {"p_value": p_value, "significant": p_value <= SIGNIFICANT}

    def separation(self) -> Iterator[Row]:
        """Yield each pair's accuracy in each layer, beside that of its shuffles."""
        if not self._pairs:
            return
        accuracies = np.array(list(self._accuracies.values())).transpose(2, 0, 1)
        p_value = separation_p_values(accuracies)
        for i, ((name, other), pair) in enumerate(self._pairs.items()):
            units = {"unit": "example" if pair.by_example else "word", "units": int(pair.unit.max()) + 1}
            for j, layer in enumerate(self._layers):
                shuffled = accuracies[1:, i, j]
                low, high = np.quantile(shuffled, [0.025, 0.975])
                chance = {"chance": shuffled.mean(), "chance_low": low, "chance_high": high}
                verdict = {"p_value": p_value[i, j], "significant": bool(p_value[i, j] <= SIGNIFICANT)}
                about = {"list": name, "other_list": other, "layer": layer, **units}
                yield about | {"accuracy": accuracies[0, i, j]} | chance | verdict


def _to_beat(shuffled: np.ndarray) -> float:
    """Give the figure that must be exceeded for a significant p-value."""
    return float(np.sort(shuffled)[-int(SIGNIFICANT * (1 + len(shuffled)))])


def _pairs(seen: Evidence, shuffles: int, seed: int, note: Note) -> Iterator[tuple[tuple[str, str], Pair]]:
    for name, other in combinations(seen.listed, 2):
        pair = Pair.of(seen.listed[name], seen.listed[other], seen.vocabulary.word, seen.sentence, shuffles, seed)
        if pair is None:
            note(f"{name} and {other} are not compared, since each needs two words or examples of its own.")
            continue
        if pair.least_p_value > SIGNIFICANT:
            note(f"{name} and {other} are too short for any separation to be beyond chance. Give five or more each.")
        if pair.left_out:
            reason = "only one of them has" if pair.by_example else "both have"
            note(f"Comparing {name} and {other} leaves out {pair.left_out:,} occurrences of words that {reason}.")
        yield (name, other), pair


def _list_rows(seen: Evidence) -> Iterator[Row]:
    for name, listed in seen.listed.items():
        counts = {"words": len(np.unique(seen.vocabulary.word[listed])), "occurrences": int(listed.sum())}
        yield {"list": name, "given": seen.given[name], **counts, "missing": seen.missing[name]}


def _notes_on_tree(stored: Stored, layer: Layer) -> list[str]:
    if layer.kind in _TREE_NOTES:
        return [_TREE_NOTES[layer.kind]]
    audit = stored[f"clusters/{layer.number}"].info.get("audit")
    return (
        ["The run's trees are approximate, so exact Ward would give other nodes."]
        if audit and audit["in_cells"]
        else []
    )
