"""What the stages of one pass share."""

import time
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from lc_ray import engine
from lc_ray.errors import InputError
from lc_ray.progress import Reporter
from lc_ray.run.lock import exclusive
from lc_ray.run.manifest import Manifest, State, library_versions, manifest_to_continue
from lc_ray.run.records import Result, Slot
from lc_ray.settings import Settings
from lc_ray.settings.fields import Base
from lc_ray.store.folder import Folder

Name = TypeVar("Name")


@dataclass
class Context:
    folder: Folder
    manifest: Manifest
    settings: Settings
    given: Set[str]  # the settings named for this pass; the others are inherited or defaults
    previous: State
    reporter: Reporter
    cleanup: ExitStack
    state: State = field(default_factory=State)

    @cached_property
    def engine(self) -> engine.Engine:
        """Started on first use: a rerun with nothing to compute needs neither Ray nor torch."""
        return self.cleanup.enter_context(engine.start_for(self.settings, self.reporter.say, self.folder.url))

    def kept(self, name: str, *settings: str) -> Any:
        """What the last pass resolved `name` to, unless one of the settings behind it has changed."""
        same = all(self.previous.settings.get(s) == getattr(self.settings, s) for s in settings)
        return self.previous.resolved.get(name) if same else None

    def note(self, text: str) -> None:
        """Tell the user now, and again in the summary and the report."""
        self.state.notes.append(text)
        self.reporter.say(f"Note: {text}", "yellow")

    def result(self, name: str, slot: Slot, make: Callable[[], Result]) -> Result:
        """The slot's result, made now if no earlier pass finished it."""
        return self.results(name.split("/")[0], {name: slot}, lambda _: [make()], str)[name]

    def results(
        self,
        stage: str,
        slots: Mapping[Name, Slot],
        make: Callable[[dict[Name, Slot]], list[Result]],
        naming: Callable[[Name], str] | None = None,
    ) -> dict[Name, Result]:
        """The slots' results. `make` gets the unfinished slots, and returns their results in that order.

        Each is listed in the manifest as `stage/name`, or as `naming` spells it.
        """
        listed = {name: naming(name) if naming else f"{stage}/{name}" for name in slots}
        self.state.results |= {listed[name]: slot.path for name, slot in slots.items()}
        found = {name: result for name, slot in slots.items() if (result := slot.finished())}
        if todo := {name: slot for name, slot in slots.items() if name not in found}:
            self.manifest.save(self.folder)
            with self._timed(stage, len(todo)):
                found |= dict(zip(todo, make(todo), strict=True))
            self.state.computed += [listed[name] for name in todo]
        return {name: found[name] for name in slots}

    @contextmanager
    def _timed(self, stage: str, results: int) -> Iterator[None]:
        again = any(name.split("/")[0] == stage for name in self.state.computed)
        began = time.monotonic() - (self.state.timings[stage] if again else 0)
        self.reporter.counted = results, "results"
        yield
        self.state.timed(stage, time.monotonic() - began, *self.reporter.counted)


@contextmanager
def a_pass(context: Context, settings: Base) -> Iterator[None]:
    """Hold the folder, with this pass as the pending one. It becomes the current one if it ends."""
    folder, state = context.folder, context.state
    with exclusive(folder):
        context.manifest = manifest = manifest_to_continue(folder, context.manifest.kind)
        state.settings = settings.model_dump(exclude={"address"})  # an address may hold a secret
        state.timings, state.rates = dict(context.previous.timings), dict(context.previous.rates)
        state.versions = library_versions()
        # Until this pass gets to them, an interruption must not lose what earlier ones resolved.
        for name, behind in (("dtype", ["dtype"]), ("backend", ["method", "backend"])):
            if kept := context.kept(name, *behind):
                state.resolved[name] = kept
        interrupted, manifest.pending = manifest.pending, state
        try:
            yield
        except InputError:
            manifest.pending = interrupted  # settings that were refused are not inherited
            manifest.save(folder)
            raise
        manifest.current, manifest.pending = state, None
        manifest.save(folder)
