"""`lc-ray labels suggest`: a language model proposes a label for each concept."""

from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
from scipy.stats import binomtest

from lc_ray.devices import local_device
from lc_ray.errors import InputError
from lc_ray.labels.answers import Answer
from lc_ray.labels.chat import Endpoint, LocalModel, RefusedError
from lc_ray.labels.examples import tasks_for
from lc_ray.labels.prompts import Chat, Suggestion, Task, suggest, suggest_by_list
from lc_ray.labels.settings import SuggestSettings
from lc_ray.labels.store import LabelStore
from lc_ray.progress import Reporter, silenced
from lc_ray.run.clusterings import current_clustering
from lc_ray.run.reading import RunLike, path_of
from lc_ray.run.records import digest
from lc_ray.run.stored import Stored, open_finished
from lc_ray.settings import checked
from lc_ray.settings.options import SuggestOptions

# After this many refusals, and fewer suggestions than refusals, the fault is taken not to be in the prompts.
_MOST_REFUSALS = 5
_SMALL_MODEL_PARAMETERS = 10**9


class SuggestionSummary(TypedDict):
    """A language model's labels for a layer's concepts, with their scores."""

    run: str
    layer: int
    model: str
    concepts: int
    suggested_now: int
    mean_score: float | None
    above_chance: bool | None
    suggestions: list[dict[str, Any]]
    notes: list[str]


def suggest_labels(run: RunLike, *, progress: bool = True, **settings: Unpack[SuggestOptions]) -> SuggestionSummary:
    """Have a language model propose a label for each concept, and score it. Calling again resumes.

    Each suggestion is stored as it is made, and a concept that has one from this model is not asked about again.

    Args:
        run: A `Run`, or the path or URL of its folder.
        progress: Whether to show progress on stderr.
        **settings: The flags of `lc-ray labels suggest` with underscores, of which `model` is needed.

    Returns:
        The summary of `lc-ray labels suggest --json`, with the `suggestions`.

    Raises:
        InputError: The model or its endpoint can't be used, or a setting is not valid.

    Examples:
        >>> lc_ray.suggest_labels("runs/bert", model="HuggingFaceTB/SmolLM2-360M-Instruct")  # doctest: +SKIP
    """
    chosen = checked(settings, SuggestSettings)
    stored = open_finished(path_of(run))
    if not chosen.model:
        raise InputError(
            "Give --model: a Hugging Face chat model such as HuggingFaceTB/SmolLM2-360M-Instruct, or with "
            "--endpoint a model that it serves."
        )
    if chosen.endpoint and chosen.prompt == "list":
        raise InputError("--prompt list needs a local model, since an endpoint only chats. Leave out one of the two.")
    suggester = _Suggester(stored, chosen, chosen.model)
    with silenced(not progress):
        suggester.fill_gaps()
    return suggester.summary(path_of(run))


def is_above_chance(scores: list[float]) -> bool:
    """Tell whether more concepts score above a half than below it, beyond luck: a one-sided sign test at 5%."""
    above = sum(score > 0.5 for score in scores)
    below = sum(score < 0.5 for score in scores)
    return above > 0 and bool(binomtest(above, above + below, alternative="greater").pvalue < 0.05)


class _Suggester:
    """One model's suggestions for the sampled concepts of one clustering."""

    def __init__(self, stored: Stored, settings: SuggestSettings, model: str) -> None:
        self._stored = stored
        self._settings = settings
        self._model = model
        self._layer = stored.chosen_layer(settings.layer)
        self._clustering = current_clustering(stored, self._layer)
        self._store = LabelStore(stored.folder)
        self._sample = self._clustering.sample(settings.sample, settings.seed)
        on_disk = not settings.endpoint and Path(model).is_dir()
        self._name = Path(model).resolve().name if on_disk else model
        # Two models can have one name, so each suggestion also records a hash of where its model was, and the seed.
        endpoint = settings.endpoint.rstrip("/") if settings.endpoint else settings.endpoint
        folder = str(Path(model).resolve()) if on_disk else False
        chosen_prompt = [] if settings.prompt == "auto" else [settings.prompt]
        self._asked_with = digest(endpoint, folder, settings.seed, *chosen_prompt)
        self._made_now: list[Suggestion] = []
        self._refusals: list[RefusedError] = []
        self._notes: list[str] = []

    def fill_gaps(self) -> None:
        """Ask about each sampled concept that has no suggestion, or one from another place, seed or --prompt."""
        made = self._made()
        stale = {n for n in self._sample if n in made and made[n].asked_with not in (None, self._asked_with)}
        if stale:
            self._notes.append(
                f"{len(stale):,} suggestion(s) came from another place or seed, or another --prompt, "
                "and were made again."
            )
        concepts = [concept for concept in self._sample if concept not in made or concept in stale]
        if not concepts:
            return
        chat = self._open_chat()
        if self._settings.prompt == "auto" and self._takes_list(chat):
            self._notes.append("The model is small, so it got --prompt list, and its labels are plain phrases.")
        self._ask_all(chat, tasks_for(self._stored, self._layer, concepts, self._settings.seed))
        if self._refusals:
            self._notes.append(f"{len(self._refusals):,} concept(s) were refused. {self._refusals[0]}")
        if isinstance(chat, Endpoint) and not chat.options:
            self._notes.append("The endpoint refuses a temperature of 0, so its replies may vary.")

    def summary(self, run: str) -> SuggestionSummary:
        """List the suggestions that the sample has now, with counts of what went wrong."""
        names = self._stored.names(self._layer).to_pylist()
        made = self._made()
        rows = [
            {"concept": n, "name": names[n], "label": "; ".join(made[n].labels), "score": made[n].score}
            for n in self._sample
            if n in made
        ]
        scores = [row["score"] for row in rows if row["score"] is not None]
        labelled_now = sum(bool(suggestion.label) for suggestion in self._made_now)
        without_label = len(self._made_now) - labelled_now - len(self._refusals)
        asked = sum(suggestion.asked for suggestion in self._made_now)
        unclear = sum(suggestion.unclear for suggestion in self._made_now)
        counts = {
            "reply(ies) held no label; the same command asks about those concepts again": without_label,
            "concept(s) have too few words to hold some out, and so no score": len(rows) - len(scores),
            f"of {asked:,} test replies named neither word or both, and count as half right": unclear,
        }
        notes = self._notes + [f"{count:,} {text}." for text, count in counts.items() if count]
        above_chance = is_above_chance(scores) if scores else None
        if above_chance is False:
            notes.append(
                f"The mean score of {np.mean(scores):.0%} over {len(scores):,} concept(s) can't be told from guessing. "
                "Don't rely on these labels: try a larger model, or a larger --sample."
            )
        return {
            "run": run,
            "layer": self._layer,
            "model": self._name,
            "concepts": len(self._sample),
            "suggested_now": labelled_now,
            "mean_score": float(np.mean(scores)) if scores else None,
            "above_chance": above_chance,
            "suggestions": rows,
            "notes": notes,
        }

    def _made(self) -> dict[int, Answer]:
        """Return this model's stored suggestions, by concept."""
        about = (self._layer, self._clustering.id, "q1")
        answers = self._store.answers()
        return {answer.concept: answer for answer in answers if answer.model == self._name and answer.item[:3] == about}

    def _open_chat(self) -> Chat:
        settings = self._settings
        if not settings.endpoint:
            return LocalModel(self._model, local_device(settings.device))
        return Endpoint(settings.endpoint, self._name, settings.key_variable, settings.timeout, settings.concurrency)

    def _takes_list(self, chat: Chat) -> bool:
        """Tell whether the model is to go on with a list, in place of answering a request."""
        if self._settings.prompt == "auto":
            return isinstance(chat, LocalModel) and chat.parameters < _SMALL_MODEL_PARAMETERS
        return self._settings.prompt == "list"

    def _suggest(self, chat: Chat, task: Task) -> Suggestion:
        if not isinstance(chat, LocalModel):
            return suggest(chat, task)
        if self._takes_list(chat):
            return suggest_by_list(chat.finish_line, task, chat.log_likelihoods)
        return suggest(chat, task, chat.log_likelihoods)

    def _ask_all(self, chat: Chat, tasks: list[Task]) -> None:
        threads = ThreadPoolExecutor(self._settings.concurrency if self._settings.endpoint else 1)
        try:
            with Reporter().task("Suggesting", len(tasks), "concepts") as advance:
                for future in as_completed([threads.submit(self._ask, chat, task) for task in tasks]):
                    self._made_now.append(future.result())
                    advance(1)
        finally:
            threads.shutdown(cancel_futures=True)

    def _ask(self, chat: Chat, task: Task) -> Suggestion:
        """Get and store one suggestion. A refusal is only counted, unless the endpoint seems to refuse everything."""
        try:
            suggestion = self._suggest(chat, task)
        except RefusedError as error:
            self._refusals.append(error)
            refused = len(self._refusals)
            if refused >= min(_MOST_REFUSALS, len(self._sample)) and refused > len(self._made()):
                raise
            return Suggestion(None, "")
        if suggestion.label:
            answer = Answer(
                layer=self._layer,
                clustering=self._clustering.id,
                concept=task.concept,
                annotator=self._name,
                question="q1",
                answer="yes",
                labels=(suggestion.label,),
                model=self._name,
                prompt=suggestion.prompt,
                score=suggestion.score,
                asked_with=self._asked_with,
            )
            self._store.add([answer])
        return suggestion
