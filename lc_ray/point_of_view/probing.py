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
from lc_ray.run.records import Result, Slot, digest
from lc_ray.run.stage import Stage
from lc_ray.run.tables import read_table
from lc_ray.store.folder import Folder, StoredFile

SEARCH = Stage("search", version=1)
PROBES = Stage("probes", version=1)
Fit = Callable[..., dict[str, float]]  # (job, budget, shuffled=False), on a worker


@dataclass(frozen=True)
class ProbeJob:
    layer: int
    probe: str
    target: str
    features: StoredFile
    content: str  # a digest of the target's values

    @property
    def kind(self) -> tuple[str, bool]:
        """Those of one kind share a budget."""
        return self.probe, self.target in CLUSTERS

    def __str__(self) -> str:
        return f"{self.layer}/{self.probe}/{self.target}"


def fit_probes(
    context: StudyContext, instances: Result, structure: dict[int, Result], probes: list[str], settings: PovSettings
) -> None:
    jobs = []
    for layer, result in structure.items():
        file, targets = result.tables["features"], result.info["targets"]
        table = context.folder.get_table(file)
        jobs += [
            ProbeJob(layer, p, t, file, digest(table[t].to_numpy().view(np.int32))) for p in probes for t in targets
        ]
        if lacking := [name for name in (*CLUSTERS, *COMPONENTS) if name not in targets]:
            context.note(f"Layer {layer} has too few different vectors for {', '.join(lacking)}, which are not probed.")
    held = read_table(context.folder, instances.parts, ["words", "position", "split"])
    before = held["position"].to_numpy()
    far = np.maximum(before, pc.list_value_length(held["words"]).to_numpy() - before - 1) > REACH
    if far.any() and {"pos", "position"} & set(probes):
        context.note(
            f"{far.sum():,} instance(s) have words over {REACH} from the target, which pos and position don't see."
        )

    quick = fitting.quick_budget(pc.sum(pc.equal(held["split"], "train")).as_py())
    full = settings.budget == "full"
    budgets = {
        j.kind: fitting.FULL_BUDGETS.get(j.kind, fitting.FULL_BUDGETS["bow", j.kind[1]]) if full else quick
        for j in jobs
    }
    grid = _Grid(context, instances, settings.seed)
    if settings.search:
        budgets = _search(grid, jobs, settings.trials, None if full else quick.patience)
    grid.run(PROBES, {job: asdict(budgets[job.kind]) for job in jobs}, _with_control, 2, "Probing")


def _search(grid: "_Grid", jobs: list[ProbeJob], trials: int, patience: int | None) -> dict[tuple[str, bool], Budget]:
    from lc_ray.point_of_view import search

    kinds = {job.kind: [other for other in jobs if other.kind == job.kind] for job in jobs}
    drawn = {
        kind: sorted(own, key=lambda job: digest(grid.seed, str(job)))[: search.SETTINGS_SEARCHED]
        for kind, own in kinds.items()
    }
    asked = {"trials": trials, "patience": patience, "seed": grid.seed}
    found = grid.run(SEARCH, {job: asked for own in drawn.values() for job in own}, _one_search, trials, "Searching")
    return {kind: search.pooled([found[job].info["trials"] for job in own], patience) for kind, own in drawn.items()}


def _with_control(fit: Fit, job: ProbeJob, slot: Slot, budget: dict, advance: Advance) -> None:
    info = {"real": fit(job, Budget(**budget)), "control": fit(job, Budget(**budget), shuffled=True), "budget": budget}
    slot.publish(info=info)
    advance(2)


def _one_search(fit: Fit, job: ProbeJob, slot: Slot, asked: dict, advance: Advance) -> None:
    from lc_ray.point_of_view.search import more_trials

    def score(values: dict) -> float:
        return fit(job, Budget(**values, patience=asked["patience"]))["eval"]

    trials = slot.folder.get_json(path := f"{slot.path}/trials.json") or []
    for trial in more_trials(trials, asked["trials"], asked["seed"] + int(digest(str(job))[:6], 16), score):
        slot.folder.put_json(path, trials := [*trials, trial])
        advance(1)
    slot.publish(info={"trials": trials})


@dataclass(frozen=True)
class _Grid:
    context: StudyContext
    instances: Result
    seed: int

    def run(
        self, stage: Stage, asked: dict[ProbeJob, dict], work: Callable[..., None], fits: int, title: str
    ) -> dict[ProbeJob, Result]:
        context = self.context

        def make(todo: dict[ProbeJob, Slot]) -> list[Result]:
            items = [(job, slot, asked[job]) for job, slot in todo.items()]
            with context.reporter.task(title, fits * len(todo), "fits") as advance:
                context.engine.train(
                    partial(_on_worker, context.folder, self.instances, self.seed, work, items), advance
                )
            if len(done := [result for slot in todo.values() if (result := slot.finished())]) < len(todo):
                raise InputError(
                    f"The workers' files are missing from {context.folder.url}. Every node must see that folder."
                )
            return done

        slots = {
            job: context.slot(stage, instances=self.instances.path, job=[str(job), job.content], asked=own)
            for job, own in asked.items()
        }
        return context.results(stage.name, slots, make)


def _on_worker(
    folder: Folder, instances: Result, seed: int, work: Callable[..., None], items: list, team: Team, advance: Advance
) -> None:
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

    for job, slot, asked in items[team.rank :: team.size]:
        if not slot.finished():  # it is, where the workers start again after losing one
            work(fit, job, slot, asked, advance)
