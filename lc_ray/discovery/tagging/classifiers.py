"""Tag sets of a classifier's predictions: identifying the classifier, and finding it again later."""

from typing import TYPE_CHECKING

from lc_ray.corpus.pairs import NO_PAIRS, Partner, find_partners
from lc_ray.discovery.context import RunContext
from lc_ray.discovery.tagging.corpus_labels import CorpusLabels
from lc_ray.encode.spec import IMPORTED, NEEDS_MODEL
from lc_ray.errors import InputError
from lc_ray.stages.model import Model
from lc_ray.tags.catalogue import PREDICTION
from lc_ray.tags.tag_set import TagSet

if TYPE_CHECKING:
    from lc_ray.encode.model import ModelSource


def own_predictions(context: RunContext, name: str, model: Model) -> TagSet:
    """Describe the tag set of the run's own model's predictions. Raises InputError unless it is a classifier."""
    if model.spec.origin == IMPORTED:
        raise InputError(f"--tagset {name} needs the model's predictions. {NEEDS_MODEL}")
    kept = context.previous.resolved.sources.get(name)
    if kept and (kept.rule, kept.source, kept.content) == (PREDICTION, "", model.spec.revision):
        return kept
    return _predictions(name, model.source, place="")


def other_predictions(context: RunContext, name: str, place: str) -> TagSet:
    """Describe the tag set of the predictions of the classifier at `place`."""
    source = _found(context, place)
    return _predictions(name, source, source.spec.name)


def is_text_classifier(context: RunContext, place: str) -> bool:
    """Tell whether `place` names a Hugging Face model that classifies whole texts."""
    from lc_ray.encode.tasks import Task, task_of

    try:
        return task_of(_found(context, place)) is Task.SEQUENCE
    except InputError:
        return False


def classifier_of(context: RunContext, tagset: TagSet, model: Model) -> "ModelSource":
    """Find the model whose predictions a tag set holds. `model` is the run's."""
    return other_classifier(context, tagset) if tagset.source else model.source


def other_classifier(context: RunContext, tagset: TagSet) -> "ModelSource":
    """Find the model of a tag set that names one. Raises InputError if it has changed since it was identified."""
    source = _found(context, tagset.source)
    if source.spec.revision != tagset.content:
        raise InputError(
            f"{tagset.source} has changed since this run took the tag set {tagset.name} from it. "
            "Give the --tagset flags again to use it as it is now."
        )
    return source


def partners_of(context: RunContext, labels: CorpusLabels, tagsets: list[TagSet]) -> list[Partner]:
    """Find the columns that make pairs with the corpus's text, if a classifier of texts is to read it."""
    settings = context.settings
    resolved = context.state.resolved
    is_named = labels.text_columns is not None
    resolved.text_columns = labels.text_columns if is_named else context.previous.resolved.text_columns
    if not any(tagset.rule == PREDICTION and tagset.of_sentences for tagset in tagsets):
        if "pair_column" in context.given and settings.pair_column not in (None, NO_PAIRS):
            raise InputError("--pair-column is for a text classifier's predictions. Add --tagset prediction.")
        return []
    return find_partners(labels.sentence_columns, resolved.text_columns, settings.text_column, settings.pair_column)


def _found(context: RunContext, place: str) -> "ModelSource":
    from lc_ray.encode.model import ModelSource, find

    trust_remote_code = context.settings.trust_remote_code
    return ModelSource(find(place, None, trust_remote_code), trust_remote_code)


def _predictions(name: str, source: "ModelSource", place: str) -> TagSet:
    from lc_ray.encode.tasks import CLASSIFIERS, Task, task_of

    task = task_of(source)
    model_name = source.spec.name
    if task not in CLASSIFIERS:
        raise InputError(
            f"--tagset {name}: {model_name} has no head that classifies texts or words. Give --model a fine-tuned "
            f"classifier, or take another model's predictions with --tagset {name}=prediction:MODEL."
        )
    config = source.loaded[0].config if source.loaded else source.config()
    gives_number = getattr(config, "problem_type", None) == "regression" or config.num_labels == 1
    # An adapter's config is its base model's, which says nothing of the head.
    if gives_number and not source.spec.base:
        raise InputError(f"--tagset {name}: {model_name} gives a score, and not a class. Leave this tag set out.")
    description = f"Predicted by {model_name.rpartition('/')[2]}"
    return TagSet(
        name, description, PREDICTION, source=place, content=source.spec.revision, of_sentences=task is Task.SEQUENCE
    )
