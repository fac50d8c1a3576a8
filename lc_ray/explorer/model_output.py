"""The pages that need the model's head: a typed text's explanation, and the words that a concept promotes."""

import threading
from dataclasses import asdict
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.views import Json, Views

if TYPE_CHECKING:
    from lc_ray.encode.reading import Reading
    from lc_ray.encode.whole import WholeModel
    from lc_ray.explanation.subject import Subject


class Asked(BaseModel):
    """A text to explain. `position` chooses the word whose tag a token classifier is asked about."""

    layer: int
    text: str = Field(max_length=2000)
    position: int | None = Field(None, ge=0)


class ModelOutput:
    """Runs the run's model with its head, for one request at a time. It loads the model for the first of them."""

    def __init__(self, settings: ServeSettings) -> None:
        self._settings = settings
        self._one_at_a_time = threading.Lock()
        # Each of these has at most one entry: by the run's edition, and by the model's revision and reading.
        self._subjects: dict[str, Subject] = {}
        self._models: dict[tuple[str, Reading], WholeModel] = {}

    def explain(self, views: Views, asked: Asked) -> Json:
        """Explain a text by a layer's concepts. Without a classifier, a word takes that of the nearest centroid."""
        from lc_ray.bcn.classifier.assigner import best_way
        from lc_ray.encode.tasks import Task
        from lc_ray.explanation.explaining.explain import question_of
        from lc_ray.explanation.explaining.explainer import Explainer
        from lc_ray.explanation.explaining.one_text import explain_text
        from lc_ray.explanation.explaining.texts import one_text
        from lc_ray.explanation.settings import ExplainSettings
        from lc_ray.explanation.wording import headline

        layer = views.layer(asked.layer)
        assign = best_way(views.stored, layer.number)
        settings = ExplainSettings.model_validate({"layer": layer.number, "assign": assign, "position": asked.position})
        with self._one_at_a_time:
            subject = self._subject(views, "explain")
            text = one_text(subject, asked.text, pretokenized=None)
            explainer = Explainer(self._model(subject), question_of(subject, settings))
            found = asdict(explain_text(subject, explainer, layer.number, asked.text, text, settings.top))
        cards = views.cards(layer, [concept["concept"] for concept in found["concepts"]])
        about = {"headline": headline(found), "assign": assign, "byWord": subject.task is Task.TOKEN}
        return found | about | {"cards": cards}

    def promoted(self, views: Views, layer: int, concept: int) -> Json:
        """List the words that a concept's centroid promotes, each with its gain in log-probability."""
        from lc_ray.encode.intervening import Intervention
        from lc_ray.explanation.means import layer_means
        from lc_ray.explanation.steering.promoting import promoted_by, require_language_model

        number = views.layer(layer).number
        with self._one_at_a_time:
            subject = self._subject(views, "read words from")
            require_language_model(subject)
            subject.check_concept(number, concept)
            model = self._model(subject)
            intervention = Intervention(model, number, subject.reading.site)
            return {"words": promoted_by(model, intervention, layer_means(subject, number), concept)}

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
