"""The one way to run a job: its settings, the folder's lock, the engine, its stages, its notes and its commit.

A pass is pending while it works, and becomes current only when it ends. Readers follow the current pass, so a rerun
that fails leaves the folder as it was.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

from lc_ray import engine
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.lock import exclusive
from lc_ray.run.manifest import State, files_without_checksums, library_versions, manifest_to_continue
from lc_ray.run.records import Result, Slot
from lc_ray.run.resolved import FilesResolved, Resolved, SharedResolved
from lc_ray.run.stage import Stage
from lc_ray.settings.base import Base
from lc_ray.settings.shared import SharedSettings, WorkerSettings
from lc_ray.store.folder import Folder
from lc_ray.store.outputs import Outputs, discard_staged
from lc_ray.store.set_aside import SetAside

Name = TypeVar("Name")
S = TypeVar("S", bound=Base)
Kind = TypeVar("Kind", bound=Resolved)
R = TypeVar("R", bound=SharedResolved)


def previous_state(folder: Folder, kind: type[Kind]) -> State[Kind]:
    """Read the last pass that began on an output folder. A new folder gives an empty state."""
    return manifest_to_continue(folder, kind).newest or State({}, kind())


class Context(ExitStack, Generic[S, Kind]):
    """One pass of a command on its output folder. Use it in a `with`, at whose end the engine stops.

    Making it touches nothing, so a command checks its input first, and then does its work inside `writing()`.

    Attributes:
        folder: The output folder.
        manifest: Its manifest, which is read again once the folder is held.
        settings: The command's settings.
        given: The names of the settings given for this pass. The others are inherited or defaults.
        reporter: Shows progress and notes.
        outputs: Inside `writing()`, takes the files for people. They replace the earlier ones as the pass ends.
    """

    outputs: Outputs
    _set_aside: SetAside

    def __init__(
        self, folder: Folder, kind: type[Kind], settings: S, reporter: Reporter, given: Iterable[str] = ()
    ) -> None:
        """Raise InputError unless the folder is new, empty, or of this `kind`, such as `RunResolved`."""
        super().__init__()
        self.folder = folder
        self.manifest = manifest_to_continue(folder, kind)
        self.settings = settings
        self.given = set(given)
        self.reporter = reporter
        self._is_writing = False
        # The pending pass that stays if this one's input is refused.
        self._to_resume = self.manifest.pending

    @cached_property
    def state(self) -> State[Kind]:
        """This pass, which the stages fill in."""
        return State(self.settings.to_record(), self.manifest.kind(), versions=library_versions())

    @cached_property
    def previous(self) -> State[Kind]:
        """The pass before this one. A new folder has an empty one."""
        return self.manifest.newest or State({}, self.manifest.kind())

    @cached_property
    def shared(self) -> SharedSettings:
        """The settings that the shared stages read, with defaults for any that the command lacks."""
        # A command may spell its layers in its own way, so the stages get them as an argument.
        return SharedSettings(**self.settings.model_dump(include=set(SharedSettings.model_fields) - {"layers"}))

    @cached_property
    def engine(self) -> engine.Engine:
        """The engine, started on first use: a rerun with nothing to compute needs neither Ray nor torch."""
        # A command without --device has no work for a GPU.
        chosen = {"device": "cpu"} | self.settings.model_dump(include=set(WorkerSettings.model_fields))
        workers = WorkerSettings.model_validate(chosen)
        return self.enter_context(engine.start_for(workers, self.reporter.say, self.folder.url))

    def unchanged(self, *names: str) -> bool:
        """Tell whether these settings are as in the previous pass, so that what it resolved them to still holds."""
        before = self.settings.completed(self.previous.settings) if self.previous.settings else {}
        return all(before.get(name) == getattr(self.settings, name) for name in names)

    def note(self, text: str) -> None:
        """Tell the user something now, and again in the summary and the report."""
        self.state.notes.append(text)
        self.reporter.say(f"Note: {text}", "yellow")

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Keep other commands off the folder, for work that ends no pass. Raises InputError if one holds it."""
        with exclusive(self.folder):
            # Another command may have written the folder before the lock was taken.
            self.manifest = manifest_to_continue(self.folder, self.manifest.kind)
            self._to_resume = self.manifest.pending
            self._set_aside = SetAside(self.folder)
            try:
                yield
            finally:
                # The next pass does this too, and a failure here must not hide what went wrong before.
                with suppress(OSError):
                    discard_staged(self.folder)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the folder while the pass works, and make the pass current if the block ends.

        Raises InputError if another command holds the folder, or if one of its files for people has been edited.
        """
        with self.holding():
            kind = self.manifest.kind
            self.outputs = Outputs(self.folder, partial(files_without_checksums, self.folder, kind), self.begin)
            if issubclass(kind, SharedResolved):
                self._carry_over()
            self._is_writing = True
            try:
                yield
                if self.outputs.files:
                    self.outputs.publish()
            except InputError:
                self._withdraw()
                raise
            self.note_files_set_aside()
            self.manifest.current = self.state
            self.manifest.pending = None
            self.manifest.save(self.folder)

    def note_files_set_aside(self) -> None:
        """Tell the user of the files that were set aside since the folder was taken hold of."""
        for note in self._set_aside.notes():
            self.note(note)

    def claim(self) -> None:
        """Write the manifest as it stands, so that a rerun knows the folder, without making this pass pending."""
        self.manifest.save(self.folder)

    def begin(self) -> None:
        """Save this pass as the pending one, to be resumed whatever becomes of it."""
        if isinstance(self.state.resolved, FilesResolved):
            self.state.resolved.files = self.outputs.files
        self._to_resume = self.state
        self._save_as_pending()

    def _save_as_pending(self) -> None:
        """Write the manifest. This comes before any other file, so that a rerun knows the folder."""
        self.manifest.pending = self.state
        self.manifest.save(self.folder)

    def _withdraw(self) -> None:
        """Take this pass out of the manifest unless it has begun, so that no rerun inherits a refused setting."""
        if self.manifest.pending is not self._to_resume:
            self.manifest.pending = self._to_resume
            self.manifest.save(self.folder)

    def _carry_over(self) -> None:
        """Keep what the previous pass measured and resolved, for the stages that this one will only look up."""
        previous: State[Any] = self.previous
        state: State[Any] = self.state
        state.timings = dict(previous.timings)
        state.rates = dict(previous.rates)
        revisions = {model.revision for model in (previous.resolved.model, state.resolved.model) if model}
        if self.unchanged("dtype") and len(revisions) < 2:
            # An interruption must not lose what `auto` meant before this pass gets to it.
            state.resolved.dtype = previous.resolved.dtype
        if self.manifest.loss:
            self.note(self.manifest.loss)

    def key_inputs(self, stage: Stage) -> dict[str, Any]:
        """Collect the settings that are declared to be in a stage's key."""
        return self.shared.key_inputs(stage.name) | self.settings.key_inputs(stage.name)

    def slot(self, stage: Stage, /, **inputs: Any) -> Slot:
        """Find the place of a stage's result under this pass's settings. `inputs` are as for `Stage.slot`."""
        return stage.slot(self.folder, None, **self.key_inputs(stage) | inputs)

    def result(self, name: str, slot: Slot, make: Callable[[], Result]) -> Result:
        """Return a slot's result, calling `make` if no earlier pass finished it. The manifest lists it as `name`."""
        stage = name.split("/")[0]
        return self.results(stage, {name: slot}, lambda _: [make()], naming=str)[name]

    def results(
        self,
        stage: str,
        slots: Mapping[Name, Slot],
        make: Callable[[dict[Name, Slot]], list[Result]],
        naming: Callable[[Name], str] | None = None,
    ) -> dict[Name, Result]:
        """Return the results of several slots, making those that no earlier pass finished.

        Args:
            stage: The name under which the work is timed.
            slots: The slots, by a name such as their layer.
            make: Takes the unfinished slots, and returns their results in that order.
            naming: Spells a result's name in the manifest. By default that is `stage/name`.
        """
        listed_as = {name: naming(name) if naming else f"{stage}/{name}" for name in slots}
        results = {}
        unfinished = {}
        for name, slot in slots.items():
            self.state.results[listed_as[name]] = slot.path
            result = slot.finished()
            if result:
                results[name] = result
            else:
                unfinished[name] = slot
        if unfinished:
            if self._is_writing:
                self._save_as_pending()
            with self._timed(stage, len(unfinished)):
                results.update(zip(unfinished, make(unfinished), strict=True))
            self.state.computed += [listed_as[name] for name in unfinished]
        return {name: results[name] for name in slots}

    @contextmanager
    def _timed(self, stage: str, result_count: int) -> Iterator[None]:
        """Time a stage's work, adding to any that this pass has already done for the stage."""
        has_worked = any(name.split("/")[0] == stage for name in self.state.computed)
        seconds_so_far = self.state.timings[stage] if has_worked else 0
        began = time.monotonic() - seconds_so_far
        # A stage that shows progress replaces this count with its own.
        self.reporter.counted = (result_count, "results")
        yield
        self.state.timed(stage, time.monotonic() - began, *self.reporter.counted)
