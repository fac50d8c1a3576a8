"""What the stages of one pass share, and how a pass reuses the results that earlier passes finished."""

import time
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, Generic, TypeVar

from lc_ray import engine
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.manifest import State, library_versions, manifest_to_continue
from lc_ray.run.passes import Pass, start_pass
from lc_ray.run.records import Result, Slot
from lc_ray.run.resolved import SharedResolved
from lc_ray.run.stage import Stage
from lc_ray.settings.base import Base
from lc_ray.settings.shared import SharedSettings
from lc_ray.store.folder import Folder

Name = TypeVar("Name")
S = TypeVar("S", bound=Base)
R = TypeVar("R", bound=SharedResolved)


def previous_state(folder: Folder, kind: type[R]) -> State[R]:
    """Read the last pass that began on an output folder. A new folder gives an empty state."""
    return manifest_to_continue(folder, kind).newest or State({}, kind())


class Context(ExitStack, Generic[S, R]):
    """One pass of a command that runs stages. Use it in a `with`, at whose end the engine stops.

    Attributes:
        folder: The output folder.
        settings: The command's settings.
        shared: Those that the shared stages read, with defaults for any that the command lacks.
        given: The names of the settings given for this pass. The others are inherited or defaults.
        previous: The pass before this one.
        state: This pass, which the stages fill in.
        reporter: Shows progress and notes.
    """

    def __init__(self, folder: Folder, settings: S, given: Set[str], previous: State[R], reporter: Reporter) -> None:
        super().__init__()
        self.folder = folder
        self.settings = settings
        # A command may spell its layers in its own way, so the stages get them as an argument.
        shared_names = set(SharedSettings.model_fields) - {"layers"}
        self.shared = SharedSettings(**settings.model_dump(include=shared_names))
        self.given = given
        self.previous = previous
        self.state: State[R] = State(settings.to_record(), type(previous.resolved)())
        self.reporter = reporter
        self._pass: Pass[R] | None = None

    @cached_property
    def engine(self) -> engine.Engine:
        """The engine, started on first use: a rerun with nothing to compute needs neither Ray nor torch."""
        return self.enter_context(engine.start_for(self.shared, self.reporter.say, self.folder.url))

    def unchanged(self, *names: str) -> bool:
        """Tell whether these settings are as in the previous pass, so that what it resolved them to still holds."""
        return all(self.previous.settings.get(name) == getattr(self.settings, name) for name in names)

    def note(self, text: str) -> None:
        """Tell the user something now, and again in the summary and the report."""
        self.state.notes.append(text)
        self.reporter.say(f"Note: {text}", "yellow")

    @contextmanager
    def writing(self) -> Iterator[Pass[R]]:
        """Hold the folder while the stages run, and commit the pass if they all end."""
        with start_pass(self.folder, type(self.state.resolved)) as this_pass:
            self._pass = this_pass
            self.state.timings = dict(self.previous.timings)
            self.state.rates = dict(self.previous.rates)
            self.state.versions = library_versions()
            if self.unchanged("dtype"):
                # An interruption must not lose what `auto` meant before this pass gets to it.
                self.state.resolved.dtype = self.previous.resolved.dtype
            if this_pass.manifest.loss:
                self.note(this_pass.manifest.loss)
            this_pass.begin(self.state)
            try:
                yield this_pass
                this_pass.commit()
            except InputError:
                this_pass.withdraw()
                raise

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
            if self._pass:
                self._pass.save()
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
