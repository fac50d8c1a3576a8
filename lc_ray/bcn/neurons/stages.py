"""`lc-ray bcn neurons`: draw a balanced set, encode it again at every layer, and probe it."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray import engine
from lc_ray.bcn.building.ledger import Bcn, open_bcn
from lc_ray.bcn.exporting.choosing import concepts_under, hashed_instances
from lc_ray.bcn.figures import neuron_files
from lc_ray.bcn.neurons import probing
from lc_ray.bcn.neurons.vectors import side_by_side
from lc_ray.bcn.settings import NeuronSettings
from lc_ray.corpus.sample import fold, occurrence_hashes, percentiles, text_hashes
from lc_ray.corpus.select import first_of_each
from lc_ray.encode.model import recall
from lc_ray.encode.words import Words
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.manifest import manifest_to_continue
from lc_ray.run.outputs import outputs
from lc_ray.run.reading import Run
from lc_ray.run.records import Part, digest
from lc_ray.run.resolved import FilesResolved
from lc_ray.run.tables import take_rows
from lc_ray.spreadsheet import csv_bytes
from lc_ray.stages.model import resolve_layers
from lc_ray.store.folder import Folder

_FEWEST = 20
_COLUMNS = ["sentence_id", "position", "word", "hash", "positive"]
Candidates = tuple[Iterator[pa.Table], Folder, list[Part]]  # blocks of _COLUMNS, and where their sentences are


@dataclass
class NeuronsResolved(FilesResolved):
    """What a pass of `lc-ray bcn neurons` records."""

    KIND = "neurons"

    found: dict[str, Any] | None = None  # the command's summary


def find_neurons(path: str, output: str | None, settings: NeuronSettings) -> dict[str, Any]:
    asked = [
        f"{name} {value}" for name in ("label", "concept", "tag") if (value := getattr(settings, name)) is not None
    ]
    if len(asked) != 1:
        raise InputError("Give one of --label, --concept and --tag: what the neurons should tell from the rest.")
    bcn, target, reporter = open_bcn(path), asked[0], Reporter()
    recipe = settings.key_inputs("neurons")
    name = re.sub(r"[^A-Za-z0-9]+", "-", target)[:60].strip("-")
    folder = Folder(output or posixpath.join(path, "neurons", f"{name}-{digest(recipe)[:6]}"))
    manifest_to_continue(folder, NeuronsResolved)
    spec, layers = bcn.spec, resolve_layers(settings.layers, bcn.spec.model)
    candidates, holder, parts = _of_tag(bcn, settings) if settings.tag else _of_concepts(bcn, settings)
    drawn = _balanced(candidates, target, settings)
    ids, sentence = np.unique(drawn["sentence_id"].to_numpy(), return_inverse=True)
    sentences = pa.concat_tables(_with_ids(holder, part, ids) for part in parts if _holds(part, ids))
    y = drawn["positive"].to_numpy().astype(np.int64)
    split = np.searchsorted([80, 90], percentiles(sentences["text"], settings.seed), "right")[sentence]
    if any(len(set(y[split == part])) < 2 for part in range(3)):
        raise InputError(f"There are too few sentences of {target} to split them in three. Build with more text.")

    source = recall(spec.model, settings.model, None, settings.trust_remote_code)
    words = Words(sentences["words"].combine_chunks(), sentence, drawn["position"].to_numpy())
    with engine.start_for(settings, reporter.say) as started:
        x, notes = side_by_side(started, source, spec.dtype_on(started.device), spec.pooling, words, layers, reporter)
    control = (percentiles(drawn["word"], settings.seed + 1) < 50).astype(np.int64)
    options = {name: getattr(settings, name) for name in ("l1", "l2", "margin", "seed")}
    with reporter.task("Probing", None, "probes") as advance:
        found = probing.analyse(x, y, control, split, **options, advance=advance)
    weights, width = found.pop("weights"), spec.model.width
    ranking = [
        {"rank": rank, "layer": layers[n // width], "neuron": n % width, "weight": float(weights[n])}
        for rank, n in enumerate(found.pop("order").tolist(), 1)
    ]
    if (dev := int((split == probing.DEV).sum())) * settings.margin < 2:
        notes.append(f"The margin is under two of the dev split's {dev:,} words, so the count is rough. See the curve.")
    found = {
        "target": target,
        "instances": int(y.sum()),
        "layers": layers,
        **found,
        "chosen": ranking[: found["fewest"]],
    }
    found |= {
        "types": len(drawn.filter(pc.field("positive"))["word"].unique()),
        "margin": settings.margin,
        "notes": bcn.notes + notes,
    }
    with outputs(folder, NeuronsResolved, settings.to_record()) as out:
        out.put({"neurons.csv": csv_bytes(ranking), "curve.csv": csv_bytes(found["curve"]), **neuron_files(found)})
        out.resolved.found = found
    return found | {"files": [folder.shown(name) for name in out.files]}


def _holds(part: Part, ids: np.ndarray) -> bool:
    return bool(np.diff(np.searchsorted(ids, [part.start, part.stop]))[0])


def _with_ids(folder: Folder, part: Part, ids: np.ndarray) -> pa.Table:
    return folder.get_table(part.file, ["sentence_id", "text", "words"]).filter(pc.field("sentence_id").isin(ids))


def _of_concepts(bcn: Bcn, settings: NeuronSettings) -> Candidates:
    k = bcn.spec.k
    if settings.label is not None:
        positive = concepts_under(bcn.namings(settings.run, settings.suggestions), [settings.label], bcn.notes)
    elif not (positive := np.arange(k) == settings.concept).any():
        raise InputError(f"--concept is {settings.concept}, and {bcn.folder.url} has concepts 0 to {k - 1}.")
    blocks = (
        instances.append_column("positive", [positive[instances["concept"].to_numpy()]]).select(_COLUMNS)
        for _, instances in hashed_instances(bcn, np.ones(k, bool), settings.seed)
    )
    return blocks, bcn.folder, [Part(shard.start, shard.stop, shard.sentences) for shard in bcn.shards]


def _of_tag(bcn: Bcn, settings: NeuronSettings) -> Candidates:
    stored = bcn.run(settings.run)
    run, (tagset, _, tag) = Run(stored), str(settings.tag).partition(":")
    if tagset not in (known := [name for name in run.tagsets if name != "ngram"]):
        raise InputError(f"--tag is TAGSET:TAG, such as pos:NNP, and the run's tag sets are {', '.join(known)}.")
    tags, tokens, parts = run.tags(tagset), run.tokens(), stored["sentences"].parts
    if not len(tagged := tags.filter(pc.field("tag") == tag)):
        usual = tags.group_by("tag").aggregate([([], "count_all")]).sort_by([("count_all", "descending")])
        raise InputError(
            f"No occurrence has the tag {settings.tag}. The commonest are {' '.join(usual['tag'][:15].to_pylist())}."
        )
    ids, sentence = np.unique(tokens["sentence_id"].to_numpy(), return_inverse=True)
    texts = take_rows(lambda file: stored.folder.get_table(file, ["text"]), parts, ids)["text"]
    hashes = occurrence_hashes(text_hashes(texts, settings.seed)[sentence], tokens["position"].to_numpy())
    positive = pc.is_in(tokens["token_id"], tagged["token_id"].combine_chunks())
    table = tokens.append_column("hash", [hashes]).append_column("positive", positive)
    return iter([table.select(_COLUMNS)]), stored.folder, list(parts)


def _balanced(blocks: Iterator[pa.Table], target: str, settings: NeuronSettings) -> pa.Table:
    """Equally many of both kinds, in corpus order. The cap keeps `the` from making up the others."""

    def shrink(table: pa.Table) -> pa.Table:
        sides = (table.filter(pc.field("positive") == side) for side in (True, False))
        capped = (first_of_each(side, settings.max_per_word, "word") for side in sides)
        return first_of_each(pa.concat_tables(capped), settings.size, "positive")

    drawn = fold(blocks, shrink)
    positives = pc.sum(drawn["positive"], min_count=0).as_py()
    if (size := min(positives, len(drawn) - positives)) < _FEWEST:
        raise InputError(
            f"There are {positives:,} instances of {target} and {len(drawn) - positives:,} others, and a probe needs "
            f"{_FEWEST} of each. Build with more text, or raise --max-per-word."
        )
    return first_of_each(drawn, size, "positive").sort_by([("sentence_id", "ascending"), ("position", "ascending")])
