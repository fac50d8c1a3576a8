"""The pages that need the model's head: a typed text's explanation, and the words that a concept promotes."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from lc_ray.errors import InputError
from lc_ray.explorer.messages import notes_for_page
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.slow_answers import SlowAnswers
from lc_ray.explorer.typed_text import TypedIn
from lc_ray.explorer.views import Json, Views

if TYPE_CHECKING:
    from lc_ray.encode.reading import Reading
    from lc_ray.encode.whole import WholeModel
    from lc_ray.explanation.subject import Subject


class Asked(BaseModel, frozen=True):
    """A text to explain. `position` chooses the word whose tag a token classifier is asked about."""

    layer: int
    text: TypedIn
    position: int | None = Field(None, ge=0)
    all_words: bool = False  # whether a word that is unlike anything clustered gets a concept too


class ModelOutput:
    """Runs the run's model with its head, for one request at a time. It loads the model for the first of them."""

    def __init__(self, settings: ServeSettings) -> None:
        self._settings = settings
        self._answers = SlowAnswers()
        # Each of these has at most one entry: by the run's edition, and by the model's revision and reading.
        self._subjects: dict[str, Subject] = {}
        self._models: dict[tuple[str, Reading], WholeModel] = {}

    def head(self, views: Views) -> Json:
        """Say what `kind` of head the model has, or None if it has none. `isKnown` is False if that can't be told here.

        This reads only the model's config, and only if that is on this machine, so that browsing downloads nothing.
        """
        from huggingface_hub import try_to_load_from_cache

        from lc_ray.encode.model import ModelSource
        from lc_ray.encode.tasks import task_of

        spec = views.stored.model
        if self._settings.model:
            spec = replace(spec, name=self._settings.model, origin="folder")
        if spec.origin == "hub":
            is_here = isinstance(try_to_load_from_cache(spec.name, "config.json", revision=spec.revision), str)
        elif spec.origin == "folder":
            is_here = Path(spec.name).is_dir()
        else:
            # The run was imported, or made from a model that Python had loaded, so there is no model to ask.
            return {"kind": None, "isKnown": True, "hasModel": False}
        if not is_here:
            return {"kind": None, "isKnown": False}
        try:
            task = task_of(ModelSource(spec, self._settings.trust_remote_code))
        except InputError:
            return {"kind": None, "isKnown": False}
        return {"kind": task and task.value, "isKnown": True, "hasModel": True}

    def explain(self, views: Views, asked: Asked) -> Json:
        """Explain a text by a layer's concepts. Without a classifier, a word takes that of the nearest centroid."""
        layer = views.layer(asked.layer)
        found = self._answers.answer((views.edition, views.classifiers(), asked), lambda: self._explained(views, asked))
        # The labels may have changed since that was worked out.
        concepts = {unit["concept"] for unit in found["words"] + found["phrases"]} - {None}
        return found | {"cards": views.cards(layer, sorted(concepts))}

    def promoted(self, views: Views, layer: int, concept: int) -> Json:
        """List the words that a concept's centroid promotes, each with its gain in log-probability."""
        number = views.layer(layer).number
        return self._answers.answer((views.edition, number, concept), lambda: self._promoted(views, number, concept))

    def _explained(self, views: Views, asked: Asked) -> Json:
        from lc_ray.bcn.classifier.assigner import best_way
        from lc_ray.explanation.explaining.explain import question_of
        from lc_ray.explanation.explaining.explainer import Explainer
        from lc_ray.explanation.explaining.one_text import explain_text
        from lc_ray.explanation.explaining.texts import one_text
        from lc_ray.explanation.settings import ExplainSettings
        from lc_ray.explanation.wording import faithfulness

        assign = best_way(views.stored, asked.layer)
        words = "all" if asked.all_words else "known"
        settings = ExplainSettings.model_validate(
            {"layer": asked.layer, "assign": assign, "position": asked.position, "words": words}
        )
        subject = self._subject(views, "explain")
        text = one_text(subject, asked.text, pretokenized=None)
        question = question_of(subject, settings)
        explainer = Explainer(self._model(subject), question)
        found = asdict(explain_text(subject, explainer, asked.layer, asked.text, text, settings.top))
        return found | {
            "kind": subject.task.value,
            "isMultiLabel": subject.is_multi_label,
            "threshold": question.assigner.threshold,
            "check": faithfulness(found),
            "notes": notes_for_page(found["notes"]),
        }

    def _promoted(self, views: Views, layer: int, concept: int) -> Json:
        from lc_ray.encode.intervening import Intervention
        from lc_ray.explanation.means import layer_means
        from lc_ray.explanation.steering.promoting import promoted_by, require_language_model

        subject = self._subject(views, "read words from")
        require_language_model(subject)
        subject.check_concept(layer, concept)
        model = self._model(subject)
        intervention = Intervention(model, layer, subject.reading.site)
        return {"words": promoted_by(model, intervention, layer_means(subject, layer), concept)}

    def _subject(self, views: Views, purpose: str) -> "Subject":
        from lc_ray.encode.model import recall
        from lc_ray.encode.tasks import require_task
        from lc_ray.explanation.subject import Subject

        if views.edition not in self._subjects:
            source = recall(views.stored.model, self._settings.model, None, self._settings.trust_remote_code)
            self._subjects = {views.edition: Subject(views.stored, source, require_task(source, purpose))}
        return self._subjects[views.edition]

    def _model(self, subject: "Subject") -> "WholeModel":
        key = (subject.source.spec.revision, subject.reading)
        if key not in self._models:
            self._models = {key: subject.load("auto", self._settings.device, for_gradients=True)}
        return self._models[key]
