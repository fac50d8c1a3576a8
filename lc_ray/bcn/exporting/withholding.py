"""Keeping a data set without text to those words of its corpus that are whole entries of the model's vocabulary.

Such a data set can get words in two ways: by a concept's automatic name, and by a label that a language model wrote.
"""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from lc_ray.bcn.building.ledger import Bcn
from lc_ray.bcn.packs.withholding import Secrets
from lc_ray.bcn.settings import BuildSettings, ExportSettings
from lc_ray.errors import InputError
from lc_ray.labels.consolidated import AUTOMATIC, MODEL, Naming, automatic_naming


@dataclass(frozen=True)
class Shared:
    """The concepts' namings as a data set gives them, and counts of what was withheld from those."""

    namings: list[Naming]
    words: int = 0  # of automatic names
    labels: int = 0  # a language model's
    has_vocabulary: bool = True  # Without the model, no word counts as an entry.

    def __add__(self, other: "Shared") -> "Shared":
        has_vocabulary = self.has_vocabulary and other.has_vocabulary
        return Shared(
            self.namings + other.namings, self.words + other.words, self.labels + other.labels, has_vocabulary
        )

    @property
    def notes(self) -> list[str]:
        """What the reader must be told of what was withheld."""
        counts = {"word(s) of automatic names": self.words, "model-written label(s) that quote a word": self.labels}
        withheld = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
        if not withheld:
            return []
        if self.has_vocabulary:
            reason = "the model's vocabulary lacks those words"
        else:
            reason = "the model can't be found to check them against its vocabulary; --model says where it is"
        return [f"{withheld} are withheld, since {reason}. --all-words adds them, for public text."]


def withhold_words(bcn: Bcn, namings: list[Naming], wanted: np.ndarray, settings: ExportSettings) -> Shared:
    """Take the words that are not whole entries of the vocabulary out of the namings that the data set may show.

    Nothing is taken out of a data set that has the text, or with --all-words, or out of a label that people chose.
    """
    # An instance may get a label from any concept, and an automatic name only from its own.
    sources = np.array([naming.source for naming in namings])
    unchecked = np.flatnonzero((sources == MODEL) | (wanted & (sources == AUTOMATIC))).tolist()
    if settings.text or settings.all_words or not unchecked:
        return Shared(namings)
    names = bcn.concepts()["name"].to_pylist()
    in_name: dict[int, list[str]] = {number: names[number].split(", ") if names[number] else [] for number in unchecked}
    # A pack's labels were made for sharing, and it has no run to look into.
    has_suggestions = not bcn.pins.pack and any(namings[number].source == MODEL for number in unchecked)
    # A model was shown whole sentences, so its label for one concept may quote any word of the run.
    of_run = bcn.table("words")["word"].to_pylist() if has_suggestions else []
    words = set(chain(*in_name.values(), of_run))
    found = _entries_among(list(words), bcn, settings)
    entries = found or set()
    secrets = Secrets(words - entries)

    shared = list(namings)
    withheld_words = 0
    withheld_labels = 0
    for number in unchecked:
        naming = namings[number]
        if naming.source == MODEL:
            # A pack's label is checked against its own concept's name.
            own = Secrets(set(in_name[number]) - entries)
            labels = (secrets if has_suggestions else own).not_quoted_in(naming.labels)
            withheld_labels += len(naming.labels) - len(labels)
            if labels:
                shared[number] = replace(naming, labels=tuple(labels))
                continue
        kept = [word for word in in_name[number] if word in entries]
        withheld_words += len(in_name[number]) - len(kept)
        shared[number] = automatic_naming(number, ", ".join(kept), naming.meaningful, naming.awaits_consolidation)
    return Shared(shared, withheld_words, withheld_labels, has_vocabulary=found is not None)


def _entries_among(words: list[str], bcn: Bcn, settings: ExportSettings) -> set[str] | None:
    """Select the words that are whole entries of the vocabulary, or return None if the model can't be found."""
    from lc_ray.encode.vocabulary import load_vocabulary

    model = settings.model or BuildSettings.of_record(bcn.state.settings).model
    try:
        vocabulary = load_vocabulary(bcn.spec.model, model, None, settings.trust_remote_code)
    except InputError:
        if settings.model:
            raise
        return None
    return set(vocabulary.among(words))
