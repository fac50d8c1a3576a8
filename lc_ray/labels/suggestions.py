"""`lc-ray labels suggest`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from lc_ray.devices import local_device
from lc_ray.errors import InputError
from lc_ray.labels.answers import Answer
from lc_ray.labels.chat import Endpoint, LocalModel, RefusedError
from lc_ray.labels.prompts import SHOWN_SENTENCES, SHOWN_WORDS, TRIALS, Suggestion, Task, suggest
from lc_ray.labels.settings import SuggestSettings
from lc_ray.labels.store import LabelStore
from lc_ray.progress import Reporter
from lc_ray.run.clusterings import current_clustering
from lc_ray.run.geometry import geometry
from lc_ray.run.reading import Run
from lc_ray.run.records import digest
from lc_ray.run.stored import Stored, open_finished

_MOST_REFUSALS = 5  # with fewer suggestions than that, the fault is not in the prompts
_NEIGHBOURS, _CONTEXT, _LONGEST_WORD = 4, 6, 40


def suggest_labels(run: str, settings: SuggestSettings) -> dict[str, Any]:
    """Each suggestion is stored as it is made, and a concept that has one from this model is not asked again."""
    stored = open_finished(run)
    if not settings.model:
        raise InputError(
            "Give --model: a Hugging Face chat model such as HuggingFaceTB/SmolLM2-360M-Instruct, or with "
            "--endpoint a model that it serves."
        )
    layer = stored.chosen_layer(settings.layer)
    clustering, store = current_clustering(stored, layer), LabelStore(stored.folder)
    on_disk = not settings.endpoint and Path(settings.model).is_dir()
    name = Path(settings.model).resolve().name if on_disk else settings.model
    sample = clustering.sample(settings.sample, settings.seed)

    def made() -> dict[int, Answer]:
        own = (a for a in store.answers() if a.model == name and a.item[:3] == (layer, clustering.id, "q1"))
        return {answer.concept: answer for answer in own}

    before = made()
    asked_with = digest(
        settings.endpoint and settings.endpoint.rstrip("/"),
        on_disk and str(Path(settings.model).resolve()),
        settings.seed,
    )
    stale = {
        concept for concept in sample if concept in before and before[concept].asked_with not in (None, asked_with)
    }
    todo = [concept for concept in sample if concept not in before or concept in stale]
    found: list[Suggestion] = []
    refused: list[RefusedError] = []
    notes = [f"{len(stale):,} suggestion(s) came from another place or seed, and were made again."] if stale else []
    if todo:
        chat: Endpoint | LocalModel = (
            Endpoint(settings.endpoint, name, settings.key_variable, settings.timeout, settings.concurrency)
            if settings.endpoint
            else LocalModel(settings.model, local_device(settings.device))
        )

        def work(task: Task) -> Suggestion:
            try:
                own = suggest(chat, task)
            except RefusedError as error:
                refused.append(error)
                if len(refused) >= min(_MOST_REFUSALS, len(sample)) and len(refused) > len(made()):
                    raise
                return Suggestion(None, "")
            if own.label:
                about = (layer, clustering.id, task.concept, name, "q1", "yes", (own.label,))
                store.add([Answer(*about, model=name, prompt=own.prompt, score=own.score, asked_with=asked_with)])
            return own

        tasks = _tasks(stored, layer, todo, settings.seed)
        threads = ThreadPoolExecutor(settings.concurrency if settings.endpoint else 1)
        try:
            with Reporter().task("Suggesting", len(tasks), "concepts") as advance:
                for future in as_completed([threads.submit(work, task) for task in tasks]):
                    found.append(future.result())
                    advance(1)
        finally:
            threads.shutdown(cancel_futures=True)
        notes += [f"{len(refused):,} concept(s) were refused. {refused[0]}"] if refused else []
        if isinstance(chat, Endpoint) and not chat.options:
            notes.append("The endpoint refuses a temperature of 0, so its replies may vary.")

    names, after = stored.names(layer).to_pylist(), made()
    rows = [
        {"concept": n, "name": names[n], "label": "; ".join(after[n].labels), "score": after[n].score}
        for n in sample
        if n in after
    ]
    scores = [row["score"] for row in rows if row["score"] is not None]
    counts = {
        "reply(ies) held no label; the same command asks about those concepts again": sum(not s.label for s in found)
        - len(refused),
        "concept(s) have too few words to hold some out, and so no score": len(rows) - len(scores),
        f"of {sum(s.asked for s in found):,} test replies named neither word or both, and count as half right": sum(
            s.unclear for s in found
        ),
    }
    return {
        "run": run,
        "layer": layer,
        "model": name,
        "concepts": len(sample),
        "suggested_now": sum(bool(s.label) for s in found),
        "mean_score": float(np.mean(scores)) if scores else None,
        "suggestions": rows,
        "notes": notes + [f"{count:,} {text}." for text, count in counts.items() if count],
    }


def _tasks(stored: Stored, layer: int, concepts: Sequence[int], seed: int) -> list[Task]:
    run, where = Run(stored), geometry(stored, layer)
    words = [_one_of_each(own) for own in run.summary(layer)["words"].to_pylist()]
    tokens = run.tokens().append_column("concept", [run.concepts(layer)])
    firsts = tokens.group_by(["concept", "word"]).aggregate([("token_id", "min")]).to_pydict()
    first = dict(zip(zip(firsts["concept"], firsts["word"], strict=True), firsts["token_id_min"], strict=True))
    sentence_id, position = tokens["sentence_id"].to_numpy(), tokens["position"].to_numpy()

    drawn = []
    for concept in concepts:
        random, own = np.random.default_rng([seed, concept]), words[concept]
        members = {word.casefold() for word in own}
        near = (
            [w for w in words[n][:SHOWN_WORDS] if w.casefold() not in members]
            for n in where.nearest(concept, _NEIGHBOURS)
        )
        others = [word for word in chain(*zip_longest(*(random.permutation(n).tolist() for n in near))) if word]
        held = random.permutation(own[1 : SHOWN_WORDS + TRIALS])[: min(TRIALS, len(own) // 3, len(others))].tolist()
        shown = [word for word in own if word not in held][:SHOWN_WORDS]
        drawn.append(
            (shown, [first[concept, word] for word in shown[:SHOWN_SENTENCES]], list(zip(held, others, strict=False)))
        )

    sentences = stored.sentences_with(sentence_id[[token for _, examples, _ in drawn for token in examples]])
    return [
        Task(
            concept,
            [word[:_LONGEST_WORD] for word in shown],
            [
                _snippet(sentences[sentence_id[t]], position[t], {member.casefold() for member, _ in trials})
                for t in examples
            ],
            trials,
        )
        for concept, (shown, examples, trials) in zip(concepts, drawn, strict=True)
    ]


def _one_of_each(words: list[str]) -> list[str]:
    """Without other spellings in letter case, or a held-out `The` would be given away by `the`."""
    first: dict[str, str] = {}
    for word in words:
        first.setdefault(word.casefold(), word)
    return list(first.values())


def _snippet(words: list[str], at: int, held_out: set[str]) -> str:
    """A word that the label will be tested on must not be seen beside the others either."""
    near = range(max(0, at - _CONTEXT), min(len(words), at + 1 + _CONTEXT))
    shown = ("..." if words[i].casefold() in held_out else words[i][:_LONGEST_WORD] for i in near)
    return "- " + " ".join(f"[{word}]" if i == at else word for i, word in zip(near, shown, strict=True))
