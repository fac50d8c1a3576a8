"""The annotators' page: their questions, and the concepts that those are about."""

from dataclasses import replace

from lc_ray.explorer import concept_page
from lc_ray.explorer.answering import last_to_undo, question_of, said, spellings
from lc_ray.explorer.layers import Layer
from lc_ray.explorer.settings import ServeSettings
from lc_ray.explorer.views import Json, Place, Views
from lc_ray.labels.answers import Answer, Item, clean_annotator
from lc_ray.labels.changes import ANSWER, Change
from lc_ray.labels.names import Names

_CLOUD_WORDS = 60
# This ends the description of the change by which a lone annotator accepts their answers.
OF_YOUR_OWN = "of your own"


def questions(views: Views, settings: ServeSettings, number: int, annotator: str) -> Json:
    """List a layer's sampled questions with this annotator's answers, and nobody else's."""
    layer = views.layer(number)
    typed_name = clean_annotator(annotator)
    with views.store.lock:
        history = views.store.history()
        name = Names(history).annotator(typed_name)

        def is_theirs(answer: Answer) -> bool:
            return not answer.model and answer.annotator.casefold() == name.casefold() and layer.is_subject_of(answer)

        def is_their_answer(change: Change, answer: Answer) -> bool:
            # A stored change may have no kind. The explorer stores one answer at a time, and an import many.
            is_one_answer = change.kind == ANSWER or (not change.kind and len(history.of_change(change)) == 1)
            # An acceptance comes after the answers that it copies, and so is taken back before them.
            is_acceptance = change.by == name.casefold() and change.text.endswith(OF_YOUR_OWN)
            return (is_one_answer and is_theirs(answer)) or (is_acceptance and layer.is_subject_of(answer))

        theirs = {answer.item: answer for answer in history.standing() if is_theirs(answer)}
        shared = spellings(history) | {"undo": last_to_undo(history, is_their_answer)}
    asked = [question_of(blank) | said(theirs.get(item)) for item, blank in sampled_questions(layer, settings).items()]
    notes = views.earlier_answers(layer)
    if name.casefold() != typed_name.casefold():
        notes.append(f"The annotator {typed_name} has been renamed, so you are answering as {name}.")
    return {"clustering": layer.clustering.id, "annotator": name, "questions": asked, "notes": notes, **shared}


def shown(views: Views, place: Place) -> Json:
    """Show a concept to an annotator. Its tags and labels are left out, since they would suggest an answer."""
    sentences = concept_page.sentences(views, place)
    concept = place.concept or 0
    (portrait,) = views.layer(place.layer).concepts.portraits([concept])
    card = portrait.card(views.index, _CLOUD_WORDS) | {"concept": concept, "tags": [], "unions": []}
    return sentences | {"concept": card}


def sampled_questions(layer: Layer, settings: ServeSettings) -> dict[Item, Answer]:
    """Make a blank answer to q1 for each sampled concept, and to q2 for each pair of siblings among them."""
    blanks: dict[Item, Answer] = {}
    for concept in layer.clustering.sample(settings.sample, settings.seed):
        first = Answer(layer.number, layer.clustering.id, concept, "", "q1", None)
        blanks.setdefault(first.item, first)
        sibling = layer.clustering.siblings[concept]
        if sibling is not None:
            second = replace(first, question="q2", sibling=sibling)
            blanks.setdefault(second.item, second)
    return blanks
