"""The point-of-view study: from a corpus and its targets to probes' scores."""

import os
from typing import Any

from lc_ray.corpus.words import ENGLISH
from lc_ray.errors import InputError
from lc_ray.point_of_view.cleaning import clean_tweets
from lc_ray.point_of_view.context import StudyContext
from lc_ray.point_of_view.features import SAMPLE
from lc_ray.point_of_view.instances import InstanceRules, make_instances
from lc_ray.point_of_view.masks import Mask, parse_mask
from lc_ray.point_of_view.probe_inputs import INPUTS
from lc_ray.point_of_view.probing import fit_probes
from lc_ray.point_of_view.report import write_report
from lc_ray.point_of_view.settings import POV_PRESETS, PovSettings
from lc_ray.point_of_view.structure import find_structure
from lc_ray.point_of_view.study import Study, StudyResolved
from lc_ray.progress import Reporter
from lc_ray.run.context import Context, previous_state
from lc_ray.run.records import Result
from lc_ray.run.stored import StoredPass
from lc_ray.settings import checked, layered
from lc_ray.stages import ingest, sentences, vectors
from lc_ray.stages.model import Model, resolve_layers, resolve_model, with_model
from lc_ray.stages.sources import Corpus, find_sources
from lc_ray.store.folder import Folder
from lc_ray.tags.catalogue import NLTK_TAGGER, SETUP_COMMAND


def pov(
    corpus: Corpus | None,
    output: str | os.PathLike[str],
    *,
    model: Any = None,
    tokenizer: Any = None,
    progress: bool = True,
    **settings: Any,
) -> Study:
    """Mask targets in a corpus, cluster the masks' vectors, and probe what in the text predicts them.

    `settings` are the flags of `lc-ray pov`, such as `mask="word:bank"`. The other arguments, and what calling again
    does, are as for `discover`.
    """
    checked(settings, PovSettings)
    adopted, given = with_model(settings, model, tokenizer)
    folder = Folder(output)
    previous = previous_state(folder, StudyResolved)
    chosen = layered(PovSettings, POV_PRESETS, given, previous.settings)
    if not chosen.mask:
        raise InputError("Give --mask: word:WORD, regex:PATTERN, pos:TAG, synset:NAME or random.")
    if unknown := [name for name in chosen.probes if name not in INPUTS]:
        raise InputError(f"--probes has {unknown[0]!r:.40}. Give some of {', '.join(INPUTS)}.")
    if chosen.clean and chosen.language != ENGLISH:
        raise InputError(f"--clean tweets keeps English only, and --language is {chosen.language}. Leave out one.")
    with Context(folder, chosen, set(given), previous, Reporter(not progress)) as context:
        masks, sources = _masks(context, chosen), find_sources(context, corpus)
        found = resolve_model(context, adopted)
        usual = sorted({(found.spec.depth + 1) // 2, found.spec.depth})
        layers = resolve_layers(None if chosen.layers == "all" else chosen.layers or usual, found.spec)
        _check_mask_token(context, chosen, found)
        with context.writing():
            read = ingest.ingest(context, sources)
            split = sentences.split_sentences(context, [clean_tweets(context, read)] if chosen.clean else read)
            tags = _tag_source(context, chosen, split)
            instances = make_instances(
                context, split, InstanceRules(masks, bool(chosen.clean), tags, chosen.seed), chosen, found
            )
            n = instances.info["instances"]
            memory = n * found.spec.width * 4 + min(n, SAMPLE) ** 2 * 4
            extracted = vectors.extract(
                context, instances, instances, found, layers, [], lambda: memory, not chosen.unmasked
            )
            probes = [name for name in dict.fromkeys(chosen.probes) if name != "pos" or tags]
            fit_probes(context, instances, find_structure(context, extracted), probes, chosen)
            write_report(stored := StoredPass(folder, context.state))
    return Study(stored)


def _masks(context: StudyContext, settings: PovSettings) -> list[Mask]:
    """A synset's keys are kept, so that a rerun needs no WordNet."""
    kept = context.previous.resolved.synsets or {}
    masks = [
        Mask(text, "synset", tuple(kept[text])) if text in kept else parse_mask(text)
        for text in dict.fromkeys(settings.mask)
    ]
    context.state.resolved.synsets = {mask.name: mask.values for mask in masks if mask.kind == "synset"}
    return masks


def _check_mask_token(context: StudyContext, settings: PovSettings, model: Model) -> None:
    if settings.unmasked:
        return
    if context.previous.resolved.can_mask != model.spec.revision and model.source.tokenizer().mask_token_id is None:
        raise InputError(
            f"{model.spec.name} has no mask token. Give a masked language model such as BERT, or use --unmasked."
        )
    context.state.resolved.can_mask = model.spec.revision


def _tag_source(context: StudyContext, settings: PovSettings, split: Result) -> str | None:
    """Where the pos probe's tags come from: a column that every sentence has, or else NLTK."""
    from lc_ray.tags.nltk_tags import missing

    masks_by_tag = any(mask.startswith("pos:") for mask in settings.mask)
    if "pos" not in settings.probes and not (masks_by_tag and settings.language != ENGLISH):
        return None
    columns = ["xpos", "upos"]
    for part in split.parts:
        block = context.folder.get_table(part.file) if columns else None
        columns = [
            c
            for c in columns
            if block and c in block.column_names and all(own and any(own) for own in block[c].to_pylist())
        ]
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
    context.state.resolved.tags = source = next(iter(columns), "nltk")
    return source
