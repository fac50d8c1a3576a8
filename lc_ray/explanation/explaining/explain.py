"""`lc-ray explain`, for one text or for a corpus."""

import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

from lc_ray import engine
from lc_ray.bcn.classifier.assigner import Assigner
from lc_ray.encode.tasks import Task
from lc_ray.errors import InputError
from lc_ray.explanation.explaining.answers import find_answers
from lc_ray.explanation.explaining.explainer import Explainer, Question
from lc_ray.explanation.explaining.many_texts import Explanations, explain_on_workers, gather
from lc_ray.explanation.explaining.one_text import Explanation, explain_text
from lc_ray.explanation.explaining.texts import is_one_text, one_text, read_texts
from lc_ray.explanation.figures import table_files
from lc_ray.explanation.settings import ExplainSettings
from lc_ray.explanation.subject import RunLike, Subject, with_model_setting
from lc_ray.progress import Reporter
from lc_ray.run.context import Context
from lc_ray.run.resolved import FilesResolved
from lc_ray.settings import checked
from lc_ray.settings.options import ExplainOptions
from lc_ray.stages.precision import dtype_on_workers
from lc_ray.stages.sources import Corpus
from lc_ray.store.folder import Folder


@dataclass
class ExplanationResolved(FilesResolved):
    """What a pass of `lc-ray explain` records."""

    KIND = "explanation"


def explain(
    run: RunLike,
    text: str | Corpus,
    output: str | os.PathLike[str] | None = None,
    *,
    model: Any = None,
    tokenizer: Any = None,
    progress: bool = True,
    **settings: Unpack[ExplainOptions],
) -> Explanation | Explanations:
    """Explain a model's prediction by the words that drove it, and by those words' concepts.

    Args:
        run: A run whose model has a head, or the path of its folder.
        text: One text, or a corpus in any form that `discover` takes. A string is a text unless it names a file.
            For a pair of texts give the second as `pair`, and for several give a list of tuples.
        output: A folder for the tables of a corpus. It is new, empty, or an earlier explanation.
        model: The run's model, if it has moved or was loaded in Python: a folder, or the loaded model.
        tokenizer: The tokenizer of a loaded model.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray explain` with underscores, such as `layer=4` and `label_column="gold"`.

    Returns:
        An `Explanation` for one text, or `Explanations` for a corpus.

    Raises:
        InputError: The model has no head, or the text, a setting or the folder can't be used.
        MissingPartError: The layer has no classifier, and `assign` isn't "nearest".

    Examples:
        >>> explanation = lc_ray.explain("runs/sst", "the film was great", progress=False)
        >>> explanation.prediction, explanation.top[0]["word"]
        ('POSITIVE', 'great')
        >>> lc_ray.explain("runs/sst", "reviews.csv", sample=5, progress=False).texts.num_rows
        5
    """
    model, given = with_model_setting(settings, model)
    chosen = checked(given, ExplainSettings)
    subject = Subject.of(run, model, tokenizer, chosen, "explain")
    reporter = Reporter(not progress)
    if not (isinstance(text, str) and is_one_text(text)):
        return _explain_corpus(subject, text, output, chosen, reporter)
    if output is not None:
        raise InputError(
            f"-o is for the tables of a file, and there is no file {text!r:.80}. For one text, use --json."
        )
    split = one_text(subject, text, chosen.pretokenized, chosen.pair)
    whole_text = text if chosen.pair is None else f"{text} {chosen.pair}"
    question = question_of(subject, chosen)
    with reporter.task("Explaining", 1, "text") as advance:
        explainer = Explainer(subject.load(chosen.dtype, chosen.device, for_gradients=True), question)
        explanation = explain_text(subject, explainer, question.assigner.layer, whole_text, split, chosen.top)
        advance(1)
    return explanation


def question_of(subject: Subject, settings: ExplainSettings) -> Question:
    """Check the settings against the model, and settle the layer."""
    if settings.position is not None and subject.task is not Task.TOKEN:
        raise InputError(f"--position is for token classifiers, and this model is a {subject.task.value}.")
    target = subject.class_number(settings.target)
    assigner = Assigner.of_run(subject.stored, settings.layer, settings.assign, settings.words)
    return Question(assigner, target, settings.position, settings.steps, settings.seed)


def _explain_corpus(
    subject: Subject,
    corpus: Corpus,
    output: str | os.PathLike[str] | None,
    settings: ExplainSettings,
    reporter: Reporter,
) -> Explanations:
    if settings.pair is not None:
        raise InputError("--pair goes with one text. For the pairs in a file, name their column with --pair-column.")
    # A folder that holds something else is refused before the work.
    context = None if output is None else Context(Folder(output), ExplanationResolved, settings, reporter)
    texts = read_texts(subject, corpus, settings)
    answers = find_answers(subject, texts.table, settings.label_column, texts.class_names)
    question = question_of(subject, settings)
    layer = question.assigner.layer
    with engine.start_for(settings, reporter.say) as started:
        dtype = dtype_on_workers(settings.dtype, subject.source.spec, started, for_outputs=True)
        make_explainer = partial(Explainer.load, subject.loader(dtype, for_gradients=True), question)
        records = explain_on_workers(started, make_explainer, texts.table, answers, reporter)
    notes = texts.notes + answers.notes
    found = gather(layer, texts.table, records, subject.titles(layer), settings.top, notes)
    if context is None:
        return found
    with context, context.writing():
        for name, table in {"texts": found.texts, "words": found.words, "concepts": found.concepts}.items():
            context.outputs.put(table_files(name, table))
    return replace(found, files=[context.folder.shown(name) for name in context.outputs.files])
