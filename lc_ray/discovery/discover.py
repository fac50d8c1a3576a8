"""The main job: from a corpus to explained concepts. `run_stages` lists its stages in order."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Unpack

from lc_ray.corpus.chat import ROLE
from lc_ray.corpus.pairs import Partner
from lc_ray.corpus.units import SENTENCE
from lc_ray.discovery import clustering_plan
from lc_ray.discovery.alignment import align
from lc_ray.discovery.clustering import cluster_layers
from lc_ray.discovery.concepts import cut_layers
from lc_ray.discovery.context import RunContext
from lc_ray.discovery.occurrences import Listed
from lc_ray.discovery.report import report_page
from lc_ray.discovery.rescaling import settle_normalising
from lc_ray.discovery.sharing import find_sharing
from lc_ray.discovery.stability import score_stability
from lc_ray.discovery.start import Start
from lc_ray.discovery.supplied import find_start
from lc_ray.discovery.supplied_labels import notes_on_earlier_answers
from lc_ray.discovery.tagging.choosing import choose_tagsets
from lc_ray.discovery.tagging.classifiers import partners_of
from lc_ray.discovery.tagging.corpus_labels import CorpusLabels
from lc_ray.discovery.tagging.stage import Tagging
from lc_ray.discovery.units import choose_phrase_source, with_pooling
from lc_ray.discovery.word_lists import word_list
from lc_ray.encode.reading import Reading
from lc_ray.progress import Reporter
from lc_ray.run.clusterings import register_clusterings
from lc_ray.run.context import Context, previous_state
from lc_ray.run.manifest import REPORT
from lc_ray.run.reading import Run
from lc_ray.run.resolved import RunResolved
from lc_ray.run.settings import RunSettings, run_settings
from lc_ray.run.shuffling import Shuffling
from lc_ray.run.stored import Stored
from lc_ray.settings import checked
from lc_ray.settings.options import RunOptions
from lc_ray.stages.budget import within_budget
from lc_ray.stages.ingest import ingest
from lc_ray.stages.languages import count_languages, languages_of_files
from lc_ray.stages.model import Model, resolve_layers, with_model
from lc_ray.stages.precision import resolve_dtype
from lc_ray.stages.reading import known_reading, layers_with_site, plain_reading, with_site, with_template
from lc_ray.stages.sentences import split_sentences
from lc_ray.stages.sources import Corpus, Source, Unopened, find_sources, listed_for, may_have_spacing, open_all
from lc_ray.stages.streaming import Split, files_ahead
from lc_ray.stages.vectors import extract
from lc_ray.store.folder import Folder
from lc_ray.tags.tag_set import TagSet

if TYPE_CHECKING:
    from lc_ray.encode.model import ModelSource


def discover(
    corpus: Corpus | None,
    output: str | os.PathLike[str],
    *,
    model: Any = None,
    tokenizer: Any = None,
    progress: bool = True,
    **settings: Unpack[RunOptions],
) -> Run:
    """Find a model's concepts in a corpus, explain them with tags, and write a report.

    Calling again on the same folder resumes. It inherits the settings that are left out, and redoes only what a
    changed setting affects.

    Args:
        corpus: A file or folder, a list of files, or a list of sentences, each a string or a list of words. None
            stands for the corpus that `output` already holds.
        output: The run folder, as a path or an fsspec URL. It must be new, empty, or an earlier run.
        model: A Hugging Face name, a folder, or a loaded model. The default is the run's model, or BERT-base for a
            new run.
        tokenizer: The tokenizer of a loaded model, if it can't be found from the model's name.
        progress: Whether to show progress and notes on stderr.
        **settings: The flags of `lc-ray run`, with underscores, such as `layers=[0, 12]` and `min_count=5`.

    Returns:
        The finished run. Its report is `report.html` in `output`.

    Raises:
        InputError: The corpus, the model, a setting or the folder can't be used. The message names the remedy.

    Examples:
        >>> import lc_ray
        >>> run = lc_ray.discover("news.txt", "runs/bert", layers=[0, 12], k=50, progress=False)
        >>> run.layers
        [0, 12]

        Cut the same trees into more concepts, without extracting or clustering again:

        >>> lc_ray.discover(None, "runs/bert", k=100, progress=False).summary(12).num_rows
        100
    """
    checked(settings, RunSettings)
    adopted, given = with_model(settings, model, tokenizer)
    folder = Folder(output)
    all_settings = run_settings(given, previous_state(folder, RunResolved).settings)
    with Context(folder, RunResolved, all_settings, Reporter(not progress), given) as context:
        inputs = check_inputs(context, corpus, adopted)
        clustering_plan.keep_backend(context)
        with context.writing():
            run_stages(context, inputs)
            if context.manifest.current:
                register_clusterings(Stored(folder, context.manifest.current))
            stored = Stored(folder, context.state)
            register_clusterings(stored)
            for note in notes_on_earlier_answers(stored):
                context.note(note)
            context.outputs.put({REPORT: report_page(stored)})
    return Run(stored, inputs.model.loaded)


@dataclass(frozen=True)
class Inputs:
    """What a pass works from."""

    start: Start
    sources: list[Source]
    listed: Listed
    tagsets: list[TagSet]
    model: Model
    layers: list[int]
    file_languages: list[str] | None
    partners: list[Partner]
    files: list[Unopened]  # all that the command names, of which --max-words may leave only the first


def check_inputs(
    context: RunContext, corpus: Corpus | None, adopted: "ModelSource | None", is_trial: bool = False
) -> Inputs:
    """Check all that can be checked without work, before the folder is touched.

    Under --max-words, this counts the corpus's words as far as that. A trial gets the first files, uncounted.
    """
    settings = context.settings
    # An iterator can be gone through only once.
    corpus = list(corpus) if isinstance(corpus, Iterator) else corpus
    start = find_start(context, has_new_corpus=corpus is not None)
    wants_text = settings.encode == "text"
    # A corpus that can't be used is reported before a model is looked for.
    files, sources = _open_corpus(context, corpus, wants_text, wants_text)
    get_model = cache(partial(start.model, adopted))
    if settings.encode is None and may_have_spacing(sources) and plain_reading(context, get_model()).as_written:
        files, sources = _open_corpus(context, corpus, True, _prefers_messages(context, get_model()))
    if files and settings.max_words and not is_trial:
        sources = within_budget(files, settings.max_words, word_splitting(settings), context.reporter)
    listed_words = word_list(context, "words", settings.words) if settings.words else []
    labels = CorpusLabels(sources)
    file_languages = languages_of_files(context, files or sources, labels.has_languages)
    file_languages = file_languages and file_languages[: len(sources)]
    listed = Listed(listed_words, choose_phrase_source(context, labels.word_columns))
    # A mistake in --tagset is reported before a model is looked for, unless the tag set needs the model.
    tagsets = choose_tagsets(context, labels, start.tagsets(), get_model)
    model = get_model()
    layers = resolve_layers(settings.layers, model.spec)
    reading = _resolve_reading(context, model, layers, labels.is_chat, corpus is not None)
    context.state.resolved.reading = reading
    layers = layers_with_site(model.spec, reading.site, layers, settings.layers is not None)
    context.state.resolved.speaker_tagset = ROLE if labels.is_chat else None
    partners = partners_of(context, labels, tagsets)
    return Inputs(start, sources, listed, tagsets, model, layers, file_languages, partners, files)


def _open_corpus(
    context: RunContext, corpus: Corpus | None, as_written: bool, prefers_messages: bool
) -> tuple[list[Unopened], list[Source]]:
    """List the files that are named, and open the corpus. Under --max-words, only its first files are opened."""
    if corpus is None:
        return [], find_sources(context, None, as_written)
    files = listed_for(context, corpus, as_written, prefers_messages)
    return files, open_all(files[: files_ahead(files)] if context.settings.max_words else files)


def _prefers_messages(context: RunContext, model: Model) -> bool:
    """Tell whether a table's conversations are read before its other text, for a model that reads text whole."""
    known = known_reading(context, model)
    if known and context.unchanged("encode"):
        return known.chat_template is not None
    return bool(model.source.tokenizer().chat_template)


def word_splitting(settings: RunSettings) -> Split:
    """Make the function that splits a block into words for a count, before the corpus's languages are known."""
    by_language = settings.languages != "none"
    return Reading(settings.pretokenized, settings.language, by_language, settings.word_splitter).split


def _resolve_reading(context: RunContext, model: Model, layers: list[int], is_chat: bool, is_named: bool) -> Reading:
    """Settle how the run reads text, but for its languages, which are known once the corpus has been read."""
    settings = context.settings
    drops_first_word = model.spec.is_decoder if settings.drop_first_word is None else settings.drop_first_word
    # Imported occurrences were chosen by another tool.
    is_ours = settings.unit != SENTENCE and not context.state.resolved.imported
    reading = replace(plain_reading(context, model), unit=settings.unit, drops_first_word=drops_first_word and is_ours)
    if is_chat:
        reading = with_template(context, reading, model, is_named)
    return with_pooling(context, with_site(context, reading, model, layers), model)


def run_stages(context: RunContext, inputs: Inputs) -> None:
    """Run the stages in order. Each reuses what an earlier pass finished."""
    start = inputs.start
    model = inputs.model
    layers = inputs.layers

    corpus = ingest(context, inputs.sources)
    languages = count_languages(context, corpus, inputs.file_languages)
    sentences = split_sentences(context, corpus, languages)
    reading = replace(context.state.resolved.reading, by_language=languages is not None)
    context.state.resolved.reading = reading
    occurrences = start.occurrences(sentences, inputs.listed, model)

    # Extraction is slow, so whatever may be refused about clustering and tagging is settled before it.
    plan = clustering_plan.plan_clustering(context, occurrences, reading.width(model.spec))
    tagging = Tagging(context, inputs.tagsets, sentences, occurrences, resolve_dtype(context), inputs.partners)
    tagging.read_label_files(corpus)

    memory = partial(clustering_plan.memory_needed, context, plan)
    for_taggers = tagging.layers_wanted(model)
    extraction = partial(extract, context, sentences, occurrences, model, layers, for_taggers, memory)
    vectors = start.vectors(layers, extraction)

    settle_normalising(context, vectors)
    concepts = start.concepts(occurrences, layers)
    unclustered = {layer: vectors[layer] for layer in layers if layer not in concepts}
    if unclustered:
        clusters = cluster_layers(context, plan, occurrences, unclustered)
        concepts |= cut_layers(context, plan, occurrences, clusters)
    score_stability(context, plan, occurrences, vectors, concepts)

    tags = tagging.finish(model, vectors)
    shuffling = Shuffling.of(Stored(context.folder, context.state), context.settings.seed)
    align(context, shuffling, concepts, tags)
    find_sharing(context, shuffling, concepts)
