"""Stages `search` and `probes`. Each is one start of the workers, which share out its many small fits."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lc_ray.engine.base import Advance, Team
from lc_ray.errors import InputError
from lc_ray.point_of_view import fitting
from lc_ray.point_of_view.context import StudyContext
from lc_ray.point_of_view.features import CLUSTERS, COMPONENTS
from lc_ray.point_of_view.fitting import Budget
from lc_ray.point_of_view.probe_inputs import INPUTS, REACH, Contexts, Input
from lc_ray.point_of_view.settings import PovSettings
from lc_ray.point_of_view.study import SPLITS
from lc_ray.run.catalogue import PROBES, SEARCH, STRUCTURE
from lc_ray.run.facts import ProbeFacts, SearchFacts
from lc_ray.run.records import Result, Slot, digest
from lc_ray.run.stage import Stage
from lc_ray.run.tables import read_table
from lc_ray.store.folder import Folder, StoredFile

Fit = Callable[..., dict[str, float]]  # (job, budget, shuffled=False), on a worker


@dataclass(frozen=True)
class ProbeJob:
    """One probe to fit: a kind of input, and one target of one layer."""

    layer: int
    probe: str
    target: str
    features: StoredFile
    content: str  # a digest of the target's values

    @property
    def kind(self) -> tuple[str, bool]:
        """The input, and whether the target is a clustering. Jobs of one kind share a budget."""
        return self.probe, self.target in CLUSTERS

    def __str__(self) -> str:
        return f"{self.layer}/{self.probe}/{self.target}"


def fit_probes(
    context: StudyContext, instances: Result, structure: dict[int, Result], probes: list[str], settings: PovSettings
) -> None:
    """Fit every kind of probe to every target of every layer, after a search for their budgets if that is asked."""
    jobs = [job for layer, result in structure.items() for job in _jobs_of_layer(context, layer, result, probes)]
    table = read_table(context.folder, instances.parts, ["words", "position", "split"])
    if {"pos", "position"} & set(probes):
        _note_far_words(context, table)

    quick = fitting.quick_budget(pc.sum(pc.equal(table["split"], "train")).as_py())
    full = settings.budget == "full"
    grid = _Grid(context, instances, settings.seed)
    if settings.search:
        budgets = _search(grid, jobs, settings.trials, None if full else quick.patience)
    else:
        budgets = {job.kind: _full_budget(job) if full else quick for job in jobs}
    grid.run(PROBES, {job: asdict(budgets[job.kind]) for job in jobs}, _with_control, 2, "Probing")


def _jobs_of_layer(context: StudyContext, layer: int, structure: Result, probes: list[str]) -> list[ProbeJob]:
    file = structure.tables["features"]
    targets = STRUCTURE.facts(structure).targets
    lacking = [name for name in (*CLUSTERS, *COMPONENTS) if name not in targets]
    if lacking:
        context.note(f"Layer {layer} has too few different vectors for {', '.join(lacking)}, which are not probed.")
    table = context.folder.get_table(file)
    contents = {target: digest(table[target].to_numpy().view(np.int32)) for target in targets}
    return [ProbeJob(layer, probe, target, file, contents[target]) for probe in probes for target in targets]


def _note_far_words(context: StudyContext, instances: pa.Table) -> None:
    before = instances["position"].to_numpy()
    after = pc.list_value_length(instances["words"]).to_numpy() - before - 1
    far = int((np.maximum(before, after) > REACH).sum())
    if far:
        context.note(f"{far:,} instance(s) have words over {REACH} from the target, which pos and position don't see.")


def _full_budget(job: ProbeJob) -> Budget:
    """Look up the paper's budget. An input that the paper lacks gets that of the bag of words."""
    _, is_clustering = job.kind
    return fitting.FULL_BUDGETS.get(job.kind, fitting.FULL_BUDGETS["bow", is_clustering])


def _search(grid: "_Grid", jobs: list[ProbeJob], trials: int, patience: int | None) -> dict[tuple[str, bool], Budget]:
    """Search for a budget on a few jobs of each kind, drawn by a hash, and pool each kind's results."""
    from lc_ray.point_of_view import search

    drawn = {}
    for kind in dict.fromkeys(job.kind for job in jobs):
        of_kind = [job for job in jobs if job.kind == kind]
        drawn[kind] = sorted(of_kind, key=lambda job: digest(grid.seed, str(job)))[: search.SETTINGS_SEARCHED]
    request = {"trials": trials, "patience": patience, "seed": grid.seed}
    requests = {job: request for of_kind in drawn.values() for job in of_kind}
    found = grid.run(SEARCH, requests, _one_search, trials, "Searching")
    return {kind: search.pooled([SEARCH.facts(found[job]).trials for job in drawn[kind]], patience) for kind in drawn}


def _with_control(fit: Fit, job: ProbeJob, slot: Slot, budget: dict, advance: Advance) -> None:
    """Fit a probe to its targets and to shuffled ones, and store both scores."""
    info = ProbeFacts(real=fit(job, Budget(**budget)), control=fit(job, Budget(**budget), shuffled=True), budget=budget)
    slot.publish(info=info)
    advance(2)


def _one_search(fit: Fit, job: ProbeJob, slot: Slot, request: dict, advance: Advance) -> None:
    """Try budgets for one job, and save the trials after each so that the search can resume."""
    from lc_ray.point_of_view.search import more_trials

    def score(values: dict) -> float:
        return fit(job, Budget(**values, patience=request["patience"]))["eval"]

    path = f"{slot.path}/trials.json"
    trials = slot.folder.get_json(path) or []
    seed = request["seed"] + int(digest(str(job))[:6], 16)
    for trial in more_trials(trials, request["trials"], seed, score):
        trials = [*trials, trial]
        slot.folder.put_json(path, trials)
        advance(1)
    slot.publish(info=SearchFacts(trials))


@dataclass(frozen=True)
class _Grid:
    """Spreads a stage's jobs over the workers."""

    context: StudyContext
    instances: Result
    seed: int

    def run(
        self, stage: Stage, requests: dict[ProbeJob, dict], work: Callable[..., None], fits: int, title: str
    ) -> dict[ProbeJob, Result]:
        """Call `work`, which makes `fits` fits, for each unfinished job. A job's request is part of its key."""
        context = self.context

        def make(todo: dict[ProbeJob, Slot]) -> list[Result]:
            items = [(job, slot, requests[job]) for job, slot in todo.items()]
            with context.reporter.task(title, fits * len(todo), "fits") as advance:
                context.engine.train(
                    partial(_on_worker, context.folder, self.instances, self.seed, work, items), advance
                )
            results = list(filter(None, (slot.finished() for slot in todo.values())))
            if len(results) < len(todo):
                raise InputError(
                    f"The workers' files are missing from {context.folder.url}. Every node must see that folder."
                )
            return results

        slots = {
            job: context.slot(stage, instances=self.instances.path, job=[str(job), job.content], asked=request)
            for job, request in requests.items()
        }
        return context.results(stage.name, slots, make)


def _on_worker(
    folder: Folder, instances: Result, seed: int, work: Callable[..., None], items: list, team: Team, advance: Advance
) -> None:
    """Do this worker's share of the jobs, with each kind of input built once."""
    table = read_table(folder, instances.parts, ["words", "tags", "position", "split"])
    split = pc.index_in(table["split"], pa.array(SPLITS)).to_numpy()
    words, tags = (table[name].combine_chunks() for name in ("words", "tags"))
    contexts = Contexts.of(
        words, None if tags.null_count else tags, table["position"].to_numpy(), split == fitting.TRAIN
    )
    inputs: Callable[[str], Input] = cache(lambda probe: INPUTS[probe](contexts))

    def fit(job: ProbeJob, budget: Budget, shuffled: bool = False) -> dict[str, float]:
        answers = folder.get_table(job.features, [job.target])[job.target].to_numpy()
        answers = np.random.default_rng(seed).permutation(answers) if shuffled else answers
        return fitting.fit(inputs(job.probe), answers, split, budget, seed, team.device)

    for job, slot, request in items[team.rank :: team.size]:
        # After a worker is lost, all of them start again, and find some jobs finished.
        if not slot.finished():
            work(fit, job, slot, request, advance)
