"""The main job: from a corpus to explained concepts."""

import os
from contextlib import ExitStack
from functools import partial
from typing import Any

from lc_ray import settings as config
from lc_ray.discovery import alignment, clustering, clustering_plan, concepts, occurrences
from lc_ray.discovery.report import write_report
from lc_ray.discovery.supplied import Imported
from lc_ray.discovery.tagging.choosing import choose_tagsets
from lc_ray.discovery.tagging.stage import Tagging
from lc_ray.discovery.word_lists import word_list
from lc_ray.progress import Reporter
from lc_ray.run.clusterings import register_clusterings
from lc_ray.run.manifest import State, manifest_to_continue
from lc_ray.run.reading import Run
from lc_ray.run.stored import Stored
from lc_ray.stages import ingest, sentences, vectors
from lc_ray.stages.context import Context, a_pass
from lc_ray.stages.model import Model, resolve_layers, resolve_model, with_model
from lc_ray.store.folder import Folder
from lc_ray.tags.catalogue import TagSet


def discover(
    corpus: ingest.Corpus | None,
    output: str | os.PathLike[str],
    *,
    model: Any = None,
    tokenizer: Any = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Find and explain a model's concepts in a corpus, and return the run.

    `corpus` is a file or folder, a list of files, a list of sentences (strings, or lists of words), or None
    for the corpus that `output` already holds. `output` is the run folder: a path or an fsspec URL.
    `model` is a Hugging Face name, a folder, or a loaded model, whose `tokenizer` may be given too.
    `settings` are the flags of `lc-ray run` with underscores, such as `layers=[0, 12]` and `k=1000`.

    Calling again on the same folder resumes, inherits the settings left out, and redoes only what a changed
    setting affects. Raises InputError for input that can't be used.
    """
    config.checked(settings, config.Settings)
    adopted, given = with_model(settings, model, tokenizer)

    folder = Folder(output)
    manifest = manifest_to_continue(folder)
    previous = manifest.pending or manifest.current or State()
    with ExitStack() as cleanup:
        resolved = config.resolve(given, previous.settings)
        context = Context(folder, manifest, resolved, set(given), previous, Reporter(not progress), cleanup)
        # All that can be checked without work is checked before the folder is touched.
        imported = Imported(context, corpus is not None) if "imported" in previous.resolved else None
        sources = ingest.find_sources(context, corpus)
        always = word_list(context, "words", resolved.words) if resolved.words else []
        tagsets = choose_tagsets(context, {column for s in sources for column in s.word_columns})
        chosen = imported.stand_in() if imported and not imported.has_model else resolve_model(context, adopted)
        layers = resolve_layers(resolved.layers, chosen.spec)

        with a_pass(context, resolved):
            _stages(context, sources, always, tagsets, chosen, layers, imported)
            for finished in filter(None, (context.manifest.current, context.state)):
                register_clusterings(Stored(folder, finished))
            write_report(stored := Stored(folder, context.state))
    return Run(stored, chosen.loaded)


def _stages(
    context: Context,
    sources: list[ingest.Source],
    always: list[str],
    tagsets: list[TagSet],
    model: Model,
    layers: list[int],
    imported: Imported | None,
) -> None:
    corpus = ingest.ingest(context, sources)
    split = sentences.split_sentences(context, corpus)
    if imported:
        chosen = imported.occurrences(split, model)
    else:
        chosen = occurrences.choose_occurrences(context, split, occurrences.selection_rule(context, always), model)
    recipe = clustering_plan.choose_recipe(context, chosen, model.spec.width)
    tagging = Tagging(context, tagsets, split, chosen, vectors.resolve_dtype(context))
    tagging.read_label_files(corpus)
    memory = partial(clustering_plan.memory_needed, context, recipe)
    if imported and not imported.has_model:
        extracted = imported.vectors(layers)
    else:
        extracted = vectors.extract(context, split, chosen, model, layers, tagging.layers_wanted(model), memory)
    found = imported.concepts(chosen, layers) if imported else {}
    if unclustered := {layer: extracted[layer] for layer in layers if layer not in found}:
        fits = clustering.cluster_layers(context, recipe, chosen, unclustered)
        found |= concepts.cut_layers(context, recipe, chosen, fits)
    concepts.score_stability(context, recipe, chosen, extracted, found)
    alignment.align(context, chosen, found, tagging.finish(model, extracted))
