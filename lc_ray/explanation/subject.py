"""What all three commands study: a run, one of its layers, and its model with the head."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from lc_ray.corpus.pairs import NO_PAIRS, Partner, columns_beside_text, find_partners
from lc_ray.corpus.units import SENTENCE
from lc_ray.devices import local_device
from lc_ray.encode.model import ModelSource, recall
from lc_ray.encode.pieces import Splitter
from lc_ray.encode.precision import choose_dtype
from lc_ray.encode.reading import Reading
from lc_ray.encode.spec import BY_MODULES
from lc_ray.encode.tasks import CLASSIFIERS, Task, class_names, is_multi_label, require_task
from lc_ray.encode.whole import WholeModel
from lc_ray.errors import InputError
from lc_ray.explanation.settings import SubjectSettings
from lc_ray.run.catalogue import CONCEPTS
from lc_ray.run.reading import Run, RunLike, path_of
from lc_ray.run.stored import Stored, open_finished
from lc_ray.settings import ReadSettings
from lc_ray.stages.sources import Corpus, Source, named_sources
from lc_ray.store.folder import Folder


@dataclass(frozen=True)
class Subject:
    """A finished run and its model."""

    stored: Stored
    source: ModelSource
    task: Task

    @classmethod
    def of(cls, run: RunLike, model: Any, tokenizer: Any, settings: SubjectSettings, purpose: str) -> "Subject":
        """Open a run and find its model again. Raises InputError if that has no output to `purpose`."""
        stored = open_finished(path_of(run))
        if model is None and isinstance(run, Run) and run._loaded:
            model, tokenizer = run._loaded
        source = recall(stored.model, model, tokenizer, settings.trust_remote_code, settings.gpus_per_model)
        return cls(stored, source, require_task(source, purpose))

    def __post_init__(self) -> None:
        if self.reading.pooling == BY_MODULES:
            raise InputError(
                "This run's vectors are made by the model's Sentence Transformers modules, so its layers don't hold "
                "them. Make a run with another --sentence-pooling, such as mean."
            )

    @property
    def reading(self) -> Reading:
        """How the run reads text."""
        return self.stored.reading

    def loader(self, dtype: str, for_gradients: bool = False) -> Callable[[str], WholeModel]:
        """Make a function that loads the model with its head onto a device. It can be sent to a worker."""
        return partial(WholeModel, self.source, self.task, dtype, reading=self.reading, for_gradients=for_gradients)

    def load(self, setting: str, device: str, for_gradients: bool = False) -> WholeModel:
        """Load the model with its head in this process, given the values of --dtype and --device."""
        device = local_device(device)
        return self.loader(choose_dtype(setting, self.source.spec, device, for_outputs=True), for_gradients)(device)

    @cached_property
    def run(self) -> Run:
        """The run's public view."""
        return Run(self.stored)

    @cached_property
    def classes(self) -> list[str]:
        """The classes of a classifier. A language model has none."""
        return class_names(self.source) if self.task in CLASSIFIERS else []

    @cached_property
    def is_multi_label(self) -> bool:
        """Whether a classifier decides on each class apart."""
        return is_multi_label(self.source.loaded[0].config if self.source.loaded else self.source.config())

    @cached_property
    def first_piece_is_special(self) -> bool:
        """Whether the model keeps a huge vector at a text's first word, as decoders without an opening piece do.

        That vector says little of the word, and would swamp any mean. Whether the word has a concept is for the run's
        reading to say.
        """
        if self.stored.unit == SENTENCE or self.task is Task.MASKED or self.reading.chat_template:
            return False
        splitter = Splitter(self.source.tokenizer())
        return not splitter.before and not splitter.after

    def sources(self, folder: Folder, corpus: Corpus, settings: ReadSettings) -> list[Source]:
        """Find a corpus's files, to be read as the run reads text."""
        return named_sources(folder, corpus, settings, self.reading)

    def partners(self, sources: list[Source], text_column: str | None, pair_column: str | None) -> list[Partner]:
        """Find the columns that make pairs with a corpus's text. Only a classifier of texts reads pairs."""
        if self.task is not Task.SEQUENCE:
            if pair_column not in (None, NO_PAIRS):
                self.require_pairs("--pair-column")
            return []
        files = [source.file for source in sources if source.file]
        columns = {name for file in files for name in columns_beside_text(pa.schema(file.columns))}
        return find_partners(columns, {file.text_column or "" for file in files}, text_column, pair_column)

    def require_pairs(self, asked_by: str) -> None:
        """Raise InputError unless the model can be given a pair of texts."""
        if self.task is not Task.SEQUENCE:
            raise InputError(f"{asked_by} is for text classifiers, and this model is a {self.task.value}.")

    def class_number(self, name: str | None) -> int | None:
        """Find the class that --target names, in any case or by its number. None stands for the predicted class."""
        if name is None:
            return None
        if not self.classes:
            raise InputError(f"--target is for classifiers, and {self.source.spec.name} is a {self.task.value}.")
        for spellings in (self.classes, map(str.casefold, self.classes), map(str, range(len(self.classes)))):
            for number, spelling in enumerate(spellings):
                if spelling in (name, name.casefold()):
                    return number
        raise InputError(f"--target is {name!r:.60}, and the model's classes are {', '.join(self.classes):.400}.")

    def check_concept(self, layer: int, concept: int) -> None:
        """Raise InputError unless a layer has this concept."""
        k = CONCEPTS.facts(self.stored[f"concepts/{layer}"]).k
        if not 0 <= concept < k:
            raise InputError(f"Layer {layer} has concepts 0 to {k - 1}, and no {concept}.")

    def titles(self, layer: int) -> list[dict[str, Any]]:
        """Give each of a layer's concepts its `name`, and its `label` and `label_source` if it has been labelled."""
        return [
            {"name": row["name"], "label": "; ".join(row["labels"]) or None, "label_source": row["label_source"]}
            for row in self.run.labels(layer).to_pylist()
        ]


def with_model_setting(settings: Mapping[str, Any], model: Any) -> tuple[Any, dict[str, Any]]:
    """Put a public function's `model` among its settings if it is a name or a folder, so that it is checked."""
    if isinstance(model, str | os.PathLike):
        return os.fspath(model), {**settings, "model": model}
    return model, dict(settings)
