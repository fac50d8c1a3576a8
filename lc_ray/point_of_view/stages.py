"""The point-of-view study: from a corpus and its targets to probes' scores."""

import os
from typing import Any, Unpack

from lc_ray.corpus.words import ENGLISH
from lc_ray.errors import InputError
from lc_ray.point_of_view.cleaning import clean_tweets
from lc_ray.point_of_view.context import StudyContext
from lc_ray.point_of_view.features import SAMPLE
from lc_ray.point_of_view.findings import INCLUDES, SEES
from lc_ray.point_of_view.instances import make_instances
from lc_ray.point_of_view.masks import Mask, parse_mask
from lc_ray.point_of_view.probe_inputs import INPUTS
from lc_ray.point_of_view.probing import fit_probes
from lc_ray.point_of_view.report import report_files
from lc_ray.point_of_view.settings import POV_PRESETS, PovSettings
from lc_ray.point_of_view.structure import find_structure
from lc_ray.point_of_view.study import Study, StudyResolved
from lc_ray.point_of_view.targets import InstanceRules
from lc_ray.progress import Reporter
from lc_ray.run.catalogue import INSTANCES
from lc_ray.run.context import Context, previous_state
from lc_ray.run.records import Result
from lc_ray.run.stored import StoredPass
from lc_ray.settings import checked, layered
from lc_ray.settings.options import PovOptions
from lc_ray.stages import ingest, sentences, vectors
from lc_ray.stages.model import Model, resolve_layers, resolve_model, with_model
from lc_ray.stages.reading import plain_reading
from lc_ray.stages.sources import Corpus, Source, find_sources
from lc_ray.store.folder import Folder
from lc_ray.tags.tag_set import NLTK_TAGGER, SETUP_COMMAND


def pov(
    corpus: Corpus | None,
    output: str | os.PathLike[str],
    *,
    model: Any = None,
    tokenizer: Any = None,
    progress: bool = True,
    **settings: Unpack[PovOptions],
) -> Study:
    """Mask targets in a corpus, find the structure among the masks' vectors, and probe what in the text predicts it.

    Calling again on the same folder resumes, inherits the settings that are left out, and redoes only what a changed
    setting affects.

    Args:
        corpus: A file or folder, a list of files, a list of sentences, or None for the corpus that `output` holds.
        output: The study's folder, as a path or a URL.
        model: A Hugging Face name, a folder, or a loaded model.
        tokenizer: The tokenizer of a loaded model, if it can't be found by the model's name.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray pov` with underscores. `mask` is needed, such as `mask="word:bank"`.

    Returns:
        The study, whose report is `report.html` in its folder.

    Raises:
        InputError: If a setting, the corpus or the model can't be used, or there are under 30 instances.

    Examples:
        >>> study = lc_ray.pov("news.txt", "runs/the", mask="word:the", layers=[12], max_k=2, probes="position")
        >>> study.scores().column_names
        ['layer', 'probe', 'target', 'split', 'score', 'control']
    """
    checked(settings, PovSettings)
    adopted, given = with_model(settings, model, tokenizer)
    folder = Folder(output)
    chosen = layered(PovSettings, POV_PRESETS, given, previous_state(folder, StudyResolved).settings)
    _check_settings(chosen)
    with Context(folder, StudyResolved, chosen, Reporter(not progress), given) as context:
        masks = _masks(context, chosen)
        sources = find_sources(context, corpus)
        studied = resolve_model(context, adopted)
        context.state.resolved.reading = plain_reading(context, studied)
        layers = _layers(chosen, studied)
        _check_mask_token(context, chosen, studied)
        with context.writing():
            _run_stages(context, sources, masks, studied, layers)
            stored = StoredPass(folder, context.state)
            context.outputs.put(report_files(stored))
    return Study(stored)


def _run_stages(
    context: StudyContext, sources: list[Source], masks: list[Mask], model: Model, layers: list[int]
) -> None:
    """Run the study's stages in order. Each one that an earlier pass finished is only looked up."""
    settings = context.settings
    corpus = ingest.ingest(context, sources)
    if settings.clean:
        corpus = [clean_tweets(context, corpus)]
    split = sentences.split_sentences(context, corpus)
    tags = _tag_source(context, settings, split)
    rules = InstanceRules(
        masks, bool(settings.clean), tags, settings.seed, context.state.resolved.reading.as_written or None
    )
    instances = make_instances(context, split, rules, settings, model)
    # Finding the structure holds the vectors, and all distances within the sample for the silhouettes, in float32.
    count = INSTANCES.facts(instances).instances
    memory = 4 * (count * model.spec.width + min(count, SAMPLE) ** 2)
    extracted = vectors.extract(context, instances, instances, model, layers, [], lambda: memory, not settings.unmasked)
    structure = find_structure(context, extracted)
    probes = [name for name in dict.fromkeys(settings.probes) if name != "pos" or tags]
    for name, part in INCLUDES.items():
        if name in probes and part not in probes:
            context.note(f"The probe {part} is fitted too, since {name} also sees {SEES[part]}.")
            probes.append(part)
    fit_probes(context, instances, structure, probes, settings)


def _check_settings(settings: PovSettings) -> None:
    if not settings.mask:
        raise InputError("Give --mask: word:WORD, regex:PATTERN, pos:TAG, synset:NAME or random.")
    for name in settings.probes:
        if name not in INPUTS:
            raise InputError(f"--probes has {name!r:.40}. Give some of {', '.join(INPUTS)}.")
    if settings.clean and settings.language != ENGLISH:
        raise InputError(f"--clean tweets keeps English only, and --language is {settings.language}. Leave out one.")


def _layers(settings: PovSettings, model: Model) -> list[int]:
    """Return the layers to study, which by default are the middle one and the last."""
    if settings.layers == "all":
        return resolve_layers(None, model.spec)
    depth = model.spec.depth
    return resolve_layers(settings.layers or sorted({(depth + 1) // 2, depth}), model.spec)


def _masks(context: StudyContext, settings: PovSettings) -> list[Mask]:
    """Parse the --mask flags. A synset's sense keys are recorded, so that a rerun needs no WordNet."""
    kept = context.previous.resolved.synsets or {}
    masks = [
        Mask(text, "synset", tuple(kept[text])) if text in kept else parse_mask(text, settings.language)
        for text in dict.fromkeys(settings.mask)
    ]
    context.state.resolved.synsets = {mask.name: mask.values for mask in masks if mask.kind == "synset"}
    return masks


def _check_mask_token(context: StudyContext, settings: PovSettings, model: Model) -> None:
    """Refuse a model that has no mask token. The answer is recorded, so that a rerun needs no tokenizer."""
    if settings.unmasked:
        return
    if context.previous.resolved.can_mask != model.spec.revision and model.source.tokenizer().mask_token_id is None:
        raise InputError(
            f"{model.spec.name} has no mask token. Give a masked language model such as BERT, or use --unmasked."
        )
    context.state.resolved.can_mask = model.spec.revision


def _tag_source(context: StudyContext, settings: PovSettings, split: Result) -> str | None:
    """Say where the pos probe's tags come from: a column that every sentence has, "nltk", or None if nowhere."""
    from lc_ray.tags.nltk_tags import missing

    masks_by_tag = any(mask.startswith("pos:") for mask in settings.mask)
    if "pos" not in settings.probes and not (masks_by_tag and settings.language != ENGLISH):
        return None
    columns = _full_tag_columns(context.folder, split)
    if masks_by_tag and not columns and settings.language != ENGLISH:
        raise InputError(f"With --language {settings.language}, --mask pos: needs a CoNLL-U corpus with its own tags.")
    if "pos" not in settings.probes:
        return None
    if columns:
        context.note(f"The pos probe reads the corpus's own {columns[0]} tags.")
    elif settings.language != ENGLISH:
        context.note(f"The pos probe is left out: NLTK's tagger is for English, and --language is {settings.language}.")
        return None
    elif missing([NLTK_TAGGER]) and context.previous.resolved.tags != "nltk":
        if "probes" in context.given:
            raise InputError(f"The pos probe needs NLTK's tagger. Run `{SETUP_COMMAND}`, or leave it out of --probes.")
        context.note(
            f"The pos probe is left out, since NLTK's tagger is missing. Run `{SETUP_COMMAND}`, then this again."
        )
        return None
    source = columns[0] if columns else "nltk"
    context.state.resolved.tags = source
    return source


def _full_tag_columns(folder: Folder, split: Result) -> list[str]:
    """List the corpus's columns of parts of speech in which every sentence has some tag."""
    columns = ["xpos", "upos"]
    for part in split.parts:
        if not columns:
            break
        block = folder.get_table(part.file)
        present = [name for name in columns if block.num_rows and name in block.column_names]
        columns = [name for name in present if all(tags and any(tags) for tags in block[name].to_pylist())]
    return columns
