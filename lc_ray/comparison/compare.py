"""Tables and figures for several runs."""

import os
import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Unpack

import pyarrow as pa

from lc_ray.align.overlap import FATES
from lc_ray.comparison import figures
from lc_ray.comparison.differences import largest_differences
from lc_ray.comparison.matching import VERDICTS, Matcher, Row, Side, common_occurrences, paired_layers
from lc_ray.comparison.page import render_page
from lc_ray.comparison.settings import CompareSettings
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.alignments import aligned_pairs, aligned_unions
from lc_ray.run.catalogue import CONCEPTS
from lc_ray.run.context import Context
from lc_ray.run.figures import layer_figures
from lc_ray.run.manifest import REPORT
from lc_ray.run.outdated import outdated_notes
from lc_ray.run.reading import Run, RunLike, path_of
from lc_ray.run.resolved import FilesResolved
from lc_ray.run.stored import open_finished
from lc_ray.settings import checked
from lc_ray.settings.options import CompareOptions
from lc_ray.spreadsheet import csv_bytes
from lc_ray.store.folder import Folder

# Runs that chose their words differently aren't over the same occurrences, even if a few coincide.
_LEAST_COMMON = 0.9
_ALIGNED = ("aligned", "chance", "chance_low", "chance_high", "p_value")
_BY_UNION = ("by_union", "by_union_chance", "by_union_p_value")


@dataclass
class ComparisonResolved(FilesResolved):
    """What a pass of `lc-ray compare` records."""

    KIND = "comparison"

    runs: dict[str, str] = field(default_factory=dict)  # each run's path, by its name in the tables


@dataclass(frozen=True)
class Comparison:
    """What `compare` wrote.

    Attributes:
        path: The output folder.
        tables: alignment, totals, flow, unions, unexplained, matching and matches, each only if it has rows.
        files: The paths of the page `report.html`, the figures and the CSV files.
        notes: Differences between the runs that shape their counts, and why any runs were not matched.
        differences: Sentences on where the runs' counts of aligned concepts differ most.
    """

    path: str
    tables: dict[str, pa.Table]
    files: list[str]
    notes: list[str]
    differences: list[str] = field(default_factory=list)


def compare(
    runs: RunLike | Sequence[RunLike],
    output: str | os.PathLike[str],
    *,
    progress: bool = True,
    **settings: Unpack[CompareOptions],
) -> Comparison:
    """Set runs side by side, layer by layer, in a page (report.html), figures (PNG, PDF and SVG) and tables (CSV).

    Runs over the same occurrences also get their concepts matched. The runs themselves are only read.

    Args:
        runs: One run or several, each a `Run` or the path or URL of its folder.
        output: The folder to write to. It is new, empty, or an earlier comparison.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray compare` with underscores, such as `overlap=0.5`.

    Returns:
        The tables, and the names of the files.

    Raises:
        InputError: If a run is missing, unfinished or given twice, or a setting or the folder can't be used.

    Examples:
        >>> comparison = lc_ray.compare(["runs/bert"], "figures", progress=False)
        >>> comparison.tables["alignment"].column_names[:3]
        ['run', 'model', 'layer']
    """
    chosen = checked(settings, CompareSettings)
    folder = Folder(output)
    reporter = Reporter(not progress)
    sides = _sides([runs] if isinstance(runs, Run | str | os.PathLike) else list(runs))
    context = Context(folder, ComparisonResolved, chosen, reporter)
    context.state.resolved.runs = {side.name: side.run.path for side in sides}
    common = [name for name in sides[0].stored.tagsets if all(name in side.stored.tagsets for side in sides)]
    notes = context.state.notes
    notes += [note for side in sides for note in outdated_notes(side.stored)]
    notes += [*_differing_tagsets(sides, common), *_differing_settings(sides)]
    with context, context.writing():
        context.claim()
        matches = list(_matches(sides, Matcher(folder, chosen, reporter), notes))
        tables = {
            "alignment": [row for side in sides for row in _alignment(side)],
            "totals": [row for side in sides for row in _totals(side, common)],
            "flow": [row for side in sides for row in _fates(side)],
            "unions": [row for side in sides for row in _unions(side, common)],
            "unexplained": [row for side in sides for row in _unexplained(side, common)],
            "matching": _tally(matches),
            "matches": matches,
        }
        differences = largest_differences(tables["alignment"], _layer_pairs(sides))
        contents = {f"{name}.csv": csv_bytes(rows) for name, rows in tables.items() if rows}
        contents |= figures.render(tables["alignment"], tables["flow"], tables["matching"])
        contents[REPORT] = render_page(sides, tables, contents, differences, notes, chosen)
        context.outputs.put(contents)
    files = [folder.shown(name) for name in context.outputs.files]
    arrow_tables = {name: pa.Table.from_pylist(rows) for name, rows in tables.items() if rows}
    return Comparison(folder.url, arrow_tables, files, notes, differences)


def _sides(runs: list[RunLike]) -> list[Side]:
    """Open the runs, and name each by as much of the end of its path as tells them all apart."""
    folders = [Folder(path_of(run)) for run in runs]
    roots = [folder.fs.unstrip_protocol(folder.root) for folder in folders]
    if not roots or len(set(roots)) < len(roots):
        raise InputError("Give one run folder or more, each once.")
    depth = 1
    while len({_tail(root, depth) for root in roots}) < len(roots) and depth < max(map(len, roots)):
        depth += 1
    sides = []
    for folder, root in zip(folders, roots, strict=True):
        stored = open_finished(folder.url)
        sides.append(Side(_tail(root, depth), stored, Run(stored)))
    return sides


def _tail(path: str, parts: int) -> str:
    return posixpath.join(*path.split("/")[-parts:])


def _differing_tagsets(sides: list[Side], common: list[str]) -> Iterator[str]:
    """Yield a note for each run that has tag sets beside the `common` ones."""
    for side in sides:
        own = [name for name in side.stored.tagsets if name not in common]
        if own:
            yield (
                f"{side.name} has {', '.join(own)}, which another run lacks. The totals, such as any and unexplained, "
                f"count only the tag sets that all the runs have: {', '.join(common) or 'none'}."
            )


def _differing_settings(sides: list[Side]) -> Iterator[str]:
    """Yield a note for each setting in which the runs differ, and which changes their counts."""
    by_setting: dict[str, dict[str, Any]] = {}
    for side in sides:
        for name, value in _shaping(side).items():
            by_setting.setdefault(name, {})[side.name] = value
    for name, by_run in by_setting.items():
        if len(set(by_run.values())) > 1:
            listed = "; ".join(f"{run}: {value}" for run, value in by_run.items())
            yield f"The runs differ in {name} ({listed}), which shapes their counts too."


def _shaping(side: Side) -> dict[str, Any]:
    """Collect the settings of a run that change its counts whatever the model."""
    resolved = side.stored.state.resolved
    settings = side.stored.settings
    hashes = {name: f" [{str(source.content)[:6]}]" for name, source in resolved.sources.items()}
    return {
        "k": max(CONCEPTS.facts(side.stored[f"concepts/{layer}"]).k for layer in side.run.layers),
        "dtype": resolved.dtype,
        **{name: getattr(settings, name) for name in ("threshold", "min_types", "union", "method")},
        "normalize": side.stored.normalising,
        "encode": "text" if side.stored.reading.as_written else "words",
        "drop_first_word": side.stored.reading.drops_first_word,
        "rules": settings.rules,
        "unit": side.stored.unit,
        "pooling": side.stored.reading.pooling,
        **{f"the tag set {name}": text + hashes.get(name, "") for name, text in side.stored.tagsets.items()},
    }


def _alignment(side: Side) -> Iterator[Row]:
    """Yield a row of counts for each layer and tag set."""
    for layer in side.run.layers:
        found = layer_figures(side.stored, layer)
        for name, counts in found["tagsets"].items():
            kept = {key: counts.get(key) for key in (*_ALIGNED, "coverage", *_BY_UNION)}
            model = side.stored.settings.model
            yield {"run": side.name, "model": model, "layer": layer, "concepts": found["k"], "tagset": name, **kept}


def _totals(side: Side, tagsets: list[str]) -> Iterator[Row]:
    """Yield a row for each layer, of the counts over these tag sets together."""
    for layer in side.run.layers:
        found = layer_figures(side.stored, layer, tagsets)
        kept = (*_ALIGNED, "one_word", *_BY_UNION, "unexplained")
        yield {"run": side.name, "layer": layer, "concepts": found["k"]} | {key: found[key] for key in kept}


def _layer_pairs(sides: list[Side]) -> Iterator[tuple[str, int, str, int]]:
    for a, b in combinations(sides, 2):
        for ours, theirs in paired_layers(a, b):
            yield a.name, ours, b.name, theirs


def _fates(side: Side) -> Iterator[Row]:
    """Yield, for each layer but the last, how many concepts are kept, split and merged in the next."""
    for layer, following in zip(side.run.layers, side.run.layers[1:], strict=False):
        fates = side.run.flow(layer).group_by(["concept", "fate"]).aggregate([])["fate"].to_pylist()
        yield {"run": side.name, "layer": layer, "next_layer": following} | {fate: fates.count(fate) for fate in FATES}


def _unions(side: Side, tagsets: list[str]) -> Iterator[Row]:
    for layer in side.run.layers:
        for row in aligned_unions(side.stored, layer, tagsets).to_pylist():
            yield {"run": side.name, **row}


def _unexplained(side: Side, tagsets: list[str]) -> Iterator[Row]:
    """Yield a row for each concept that none of these tag sets explains."""
    for layer in side.run.layers:
        explained = set(aligned_pairs(side.stored, layer, tagsets)["concept"].to_pylist())
        explained.update(aligned_unions(side.stored, layer, tagsets)["concept"].to_pylist())
        for row in side.run.summary(layer).select(["concept", "name", "size", "types", "stability"]).to_pylist():
            if row["concept"] not in explained:
                yield {"run": side.name, "layer": layer, **row}


def _matches(sides: list[Side], matcher: Matcher, notes: list[str]) -> Iterator[Row]:
    """Yield each concept's best match, for every pair of runs in both directions. Add to `notes` what is left out."""
    for a, b in combinations(sides, 2):
        rows = common_occurrences(a, b)
        layers = paired_layers(a, b)
        pair = f"{a.name} and {b.name}"
        most = max(a.run.tokens().num_rows, b.run.tokens().num_rows)
        if rows is None or len(rows[0]) < _LEAST_COMMON * most:
            notes.append(
                f"{pair} aren't over the same occurrences, so their concepts are not matched. "
                "Give both the same corpus, --sample, --seed, --word-splitter and selection."
            )
            continue
        if not layers:
            notes.append(f"{pair} have no layers at the same depth, so their concepts are not matched.")
        elif len(rows[0]) < most:
            notes.append(f"{pair} are matched on the {len(rows[0]):,} occurrences that both have, of {most:,}.")
        for side, paired in zip((a, b), zip(*layers, strict=True), strict=False):
            alone = ", ".join(str(layer) for layer in side.run.layers if layer not in paired)
            if alone:
                notes.append(f"Between {pair}, layer(s) {alone} of {side.name} have no partner at the same depth.")
        for ours, theirs in layers:
            yield from matcher.concepts(a, b, (ours, theirs), rows)
            yield from matcher.concepts(b, a, (theirs, ours), rows[::-1])


def _tally(matches: list[Row]) -> list[Row]:
    """Count the verdicts for each pair of a run's layer and another run's."""
    keys = ("run", "other_run", "layer", "other_layer")
    counts: dict[tuple, Counter[str]] = {}
    for row in matches:
        counter = counts.setdefault(tuple(row[key] for key in keys), Counter())
        counter.update(["concepts", row["verdict"], row["verdict_against_itself"] + "_against_itself"])
    columns = ["concepts", *VERDICTS, *(f"{verdict}_against_itself" for verdict in VERDICTS)]
    rows = []
    for pair, counter in sorted(counts.items()):
        rows.append(dict(zip(keys, pair, strict=True)) | {name: counter[name] for name in columns})
    return rows
