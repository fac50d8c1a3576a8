"""Tables and figures for several runs."""

import os
import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import pyarrow as pa

from lc_ray.align.overlap import FATES
from lc_ray.comparison import figures
from lc_ray.comparison.matching import VERDICTS, Matcher, Row, Side, common_occurrences, paired_layers
from lc_ray.comparison.settings import CompareSettings
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.manifest import State, library_versions, manifest_to_continue
from lc_ray.run.passes import start_pass
from lc_ray.run.reading import Run
from lc_ray.run.resolved import Resolved
from lc_ray.run.status import layer_figures
from lc_ray.run.stored import open_finished
from lc_ray.settings import checked
from lc_ray.spreadsheet import csv_bytes
from lc_ray.store.folder import Folder

RunLike = Run | str | os.PathLike[str]
# Runs that chose their words differently aren't over the same occurrences, even if a few coincide.
_LEAST_COMMON = 0.9


@dataclass
class ComparisonResolved(Resolved):
    """What a pass of `lc-ray compare` records."""

    KIND = "comparison"

    runs: dict[str, str]  # each run's path, by its name in the tables
    files: list[str]


@dataclass(frozen=True)
class Comparison:
    """`tables` has alignment, flow, unions, unexplained, matching and matches, where they have rows."""

    path: str
    tables: dict[str, pa.Table]
    files: list[str]
    notes: list[str]


def compare(
    runs: RunLike | Sequence[RunLike], output: str | os.PathLike[str], *, progress: bool = True, **settings: Any
) -> Comparison:
    """Write figures (PNG and SVG) and tables (CSV) that set the runs side by side, into the folder `output`.

    Runs over the same occurrences also get their concepts matched. `settings` are the flags of `lc-ray compare`.
    """
    chosen, folder, reporter = checked(settings, CompareSettings), Folder(output), Reporter(not progress)
    sides = _sides([runs] if isinstance(runs, Run | str | os.PathLike) else list(runs))
    manifest_to_continue(folder, ComparisonResolved)
    notes = list(_differences(sides))
    with start_pass(folder, ComparisonResolved) as this_pass:
        this_pass.save()
        matches = list(_matches(sides, Matcher(folder, chosen, reporter), notes))
        tables = {
            "alignment": [row for side in sides for row in _alignment(side)],
            "flow": [row for side in sides for row in _fates(side)],
            "unions": [{"run": side.name, **row} for side in sides for row in side.run.unions().to_pylist()],
            "unexplained": [row for side in sides for row in _unexplained(side)],
            "matching": _tally(matches),
            "matches": matches,
        }
        files = {f"{name}.csv": csv_bytes(rows) for name, rows in tables.items() if rows}
        files |= figures.render(tables["alignment"], tables["flow"], tables["matching"])
        for name, content in files.items():
            folder.put(name, content)
        current = this_pass.manifest.current
        earlier = current.resolved.files if current else []
        for name in (set(earlier) - set(files)) & set(folder.sizes()):  # they would pass for this comparison's
            folder.remove(name)
        resolved = ComparisonResolved({side.name: side.run.path for side in sides}, list(files))
        this_pass.begin(State(chosen.to_record(), resolved, notes=notes, versions=library_versions()))
        this_pass.commit()
    found = {name: pa.Table.from_pylist(rows) for name, rows in tables.items() if rows}
    return Comparison(folder.url, found, [folder.shown(name) for name in files], notes)


def _sides(runs: list[RunLike]) -> list[Side]:
    """Each is named by as much of the end of its path as tells them apart."""
    folders = [Folder(run.path if isinstance(run, Run) else run) for run in runs]
    roots = [folder.fs.unstrip_protocol(folder.root) for folder in folders]
    if not roots or len(set(roots)) < len(roots):
        raise InputError("Give one run folder or more, each once.")
    depth = next(n for n in range(1, 1 + max(map(len, roots))) if len({_tail(r, n) for r in roots}) == len(roots))
    sides = []
    for folder, root in zip(folders, roots, strict=True):
        stored = open_finished(folder.url)
        sides.append(Side(_tail(root, depth), stored, Run(stored)))
    return sides


def _tail(path: str, parts: int) -> str:
    return posixpath.join(*path.split("/")[-parts:])


def _differences(sides: list[Side]) -> Iterator[str]:
    """Settings that change the counts whatever the model."""
    used = [_shaping(side) for side in sides]
    for name in dict.fromkeys(name for own in used for name in own):
        values = {side.name: own[name] for side, own in zip(sides, used, strict=True) if name in own}
        if len(set(values.values())) > 1:
            listed = "; ".join(f"{run}: {value}" for run, value in values.items())
            yield f"The runs differ in {name} ({listed}), which shapes their counts too."


def _shaping(side: Side) -> dict[str, Any]:
    resolved, settings = side.stored.state.resolved, side.run.settings
    hashes = {name: f" [{str(source.content)[:6]}]" for name, source in resolved.sources.items()}
    return {
        "k": max(side.stored[f"concepts/{layer}"].info["k"] for layer in side.run.layers),
        "dtype": resolved.dtype,
        **{name: settings[name] for name in ("threshold", "min_types", "union", "method", "normalize", "pooling")},
        **{f"the tag set {name}": text + hashes.get(name, "") for name, text in side.stored.tagsets.items()},
    }


def _alignment(side: Side) -> Iterator[Row]:
    for layer in side.run.layers:
        found = layer_figures(side.stored, layer)
        for name, own in found["tagsets"].items():
            kept = {key: own.get(key) for key in ("aligned", "chance", "coverage", "by_union", "by_union_chance")}
            model = side.run.settings["model"]
            yield {"run": side.name, "model": model, "layer": layer, "concepts": found["k"], "tagset": name, **kept}


def _fates(side: Side) -> Iterator[Row]:
    for layer, following in zip(side.run.layers, side.run.layers[1:], strict=False):
        fates = side.run.flow(layer).group_by(["concept", "fate"]).aggregate([])["fate"].to_pylist()
        yield {"run": side.name, "layer": layer, "next_layer": following} | {fate: fates.count(fate) for fate in FATES}


def _unexplained(side: Side) -> Iterator[Row]:
    for layer in side.run.layers:
        for row in side.run.unexplained(layer).select(["concept", "name", "size", "types", "stability"]).to_pylist():
            yield {"run": side.name, "layer": layer, **row}


def _matches(sides: list[Side], matcher: Matcher, notes: list[str]) -> Iterator[Row]:
    for a, b in combinations(sides, 2):
        rows, layers, pair = common_occurrences(a, b), paired_layers(a, b), f"{a.name} and {b.name}"
        most = max(a.run.tokens().num_rows, b.run.tokens().num_rows)
        if rows is None or len(rows[0]) < _LEAST_COMMON * most:
            notes.append(
                f"{pair} aren't over the same occurrences, so their concepts are not matched. "
                "Give both the same corpus, --sample, --seed and selection."
            )
            continue
        if not layers:
            notes.append(f"{pair} have no layers at the same depth, so their concepts are not matched.")
        elif len(rows[0]) < most:
            notes.append(f"{pair} are matched on the {len(rows[0]):,} occurrences that both have, of {most:,}.")
        for ours, theirs in layers:
            yield from matcher.concepts(a, b, (ours, theirs), rows)
            yield from matcher.concepts(b, a, (theirs, ours), rows[::-1])


def _tally(matches: list[Row]) -> list[Row]:
    keys, counts = ("run", "other_run", "layer", "other_layer"), dict[tuple, Counter[str]]()
    for row in matches:
        own = counts.setdefault(tuple(row[key] for key in keys), Counter())
        own.update(["concepts", row["verdict"], row["verdict_against_itself"] + "_against_itself"])
    columns = ["concepts", *VERDICTS, *(f"{verdict}_against_itself" for verdict in VERDICTS)]
    return [dict(zip(keys, key, strict=True)) | {name: counts[key][name] for name in columns} for key in sorted(counts)]
