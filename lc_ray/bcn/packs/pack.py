"""`Pack`, the public view of a concept pack."""

import os
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import pyarrow as pa

from lc_ray.arguments import checking_methods
from lc_ray.bcn.classifier.recall import with_recall
from lc_ray.bcn.classifier.spec import ClassifierSpec
from lc_ray.bcn.packs.archive import read_archive, without_strangeness
from lc_ray.bcn.packs.finding import lasting_location, read_pack_file
from lc_ray.bcn.packs.record import PackRecord
from lc_ray.errors import InputError
from lc_ray.labels.hierarchy import Hierarchy
from lc_ray.run.names import CANDIDATES, name_of
from lc_ray.store.checksums import checksum_of
from lc_ray.store.folder import Folder
from lc_ray.urls import redacted

if TYPE_CHECKING:
    from lc_ray.encode.model import ModelSource
    from lc_ray.encode.reading import Reading
    from lc_ray.encode.spec import ModelSpec

_NO_WORDS = "(words withheld)"
_CONCEPTS = pa.schema(
    {
        "concept": pa.int32(),
        "name": pa.string(),
        "labels": pa.list_(pa.string()),
        "label_source": pa.string(),
        "made_by": pa.string(),
        "meaningful": pa.string(),
        "size": pa.int64(),
        "words": pa.list_(pa.string()),
        "counts": pa.list_(pa.int64()),
        "held_out_precision": pa.float64(),
        "held_out_recall": pa.float64(),
    }
)


def open_pack(pack: str | os.PathLike[str]) -> "Pack":
    """Open a concept pack: a classifier with its labelled concepts, which needs no run.

    Args:
        pack: The path or URL of a file that `pack_concepts` made, or "bert-news", the pack that comes with lc-ray.

    Returns:
        The pack. Its model is not loaded until `assign` needs it.

    Raises:
        InputError: There is no such file, or it is no pack, is damaged, or was made by a later version of lc-ray.

    Examples:
        >>> made = lc_ray.pack_concepts("runs/bert", "mine.lcpack")
        >>> lc_ray.open_pack("mine.lcpack").concepts.num_rows == made["concepts"]
        True
    """
    place = os.fspath(pack)
    content = read_pack_file(place)
    record, weights = read_archive(content, place)
    return Pack(place, checksum_of(content), record, weights)


class PackCard(TypedDict):
    """What a pack is: its model and layer, who made its labels, its thresholds, and what it withholds."""

    pack: str
    about: str
    model: str
    revision: str
    layer: int
    unit: str
    language: str
    as_written: bool
    trained_in: str
    sentences: int
    occurrences: int
    concepts: int
    labelled: int
    labels: int
    made_by: dict[str, int]
    accuracy: float | None
    threshold: float
    thresholds: list[dict[str, Any]]
    withheld: dict[str, Any] | None


@checking_methods
class Pack:
    """A layer's classifier, with each concept's labels and commonest words. `open_pack` returns one.

    Attributes:
        name: The pack's name, path or URL, as it was given.
        location: The same, in a form that holds from any working directory.
        checksum: A hash of the pack's file.

    Examples:
        >>> pack = lc_ray.open_pack("mine.lcpack")
        >>> pack.concepts.column_names[:3]
        ['concept', 'name', 'labels']
    """

    def __init__(self, name: str, checksum: str, record: PackRecord, weights: bytes) -> None:
        self.name = name
        self.checksum = checksum
        self.location = lasting_location(name)
        self._record = record
        self._weights = weights
        # This holds a model, so it has at most one entry, by the device and the model that were asked for.
        self._assigners: dict[tuple[Any, ...], Callable[..., pa.Table]] = {}

    def __repr__(self) -> str:
        spec = self._record.spec
        return f"<lc_ray.Pack {redacted(self.name)!r}: {spec.model.name}, layer {spec.layer}, {spec.k} concepts>"

    @property
    def concepts(self) -> pa.Table:
        """A row for each concept.

        It has the concept's `labels`, their `label_source` and whom they were `made_by`, its `size` in the run, its
        commonest `words` with their `counts`, and the classifier's `held_out_precision` and `held_out_recall`.
        """
        rows = []
        for number, concept in enumerate(self._record.concepts):
            name = name_of(concept.name_words + concept.words[:CANDIDATES]) or _NO_WORDS
            rows.append({"concept": number, "name": name, **concept.model_dump()})
        return pa.Table.from_pylist(rows, _CONCEPTS)

    @property
    def left_out_words(self) -> list[str]:
        """The word types that the pack's run left out as frequent or closed-class. Its figures say nothing of them."""
        return self._record.all_left_out_words

    @property
    def card(self) -> PackCard:
        """What the pack is: its model and layer, who made its labels, its thresholds, and what it withholds."""
        record = self._record
        spec = record.spec
        labelled = [concept for concept in record.concepts if concept.labels]
        return {
            "pack": self.name,
            "about": record.about,
            "model": spec.model.name,
            "revision": spec.model.revision,
            "layer": spec.layer,
            "unit": spec.reading.unit,
            "language": spec.reading.language,
            "as_written": spec.reading.as_written,
            "trained_in": spec.trained_in,
            "sentences": record.sentences,
            "occurrences": sum(concept.size for concept in record.concepts),
            "concepts": spec.k,
            "labelled": len(labelled),
            "labels": len({label for concept in labelled for label in concept.labels}),
            "made_by": dict(Counter(concept.made_by for concept in labelled)),
            "accuracy": record.accuracy,
            "threshold": spec.threshold,
            "thresholds": [with_recall(with_recall(row.model_dump()), "unseen_") for row in record.thresholds],
            "withheld": record.withheld.model_dump() if record.withheld else None,
        }

    def assign(
        self,
        sentences: str | Iterable[str | Sequence[str]],
        *,
        words: Literal["known", "all"] = "known",
        model: Any = None,
        tokenizer: Any = None,
        device: str = "auto",
        trust_remote_code: bool = False,
    ) -> pa.Table:
        """Give each word of some text one of the pack's concepts, and the labels that it is confident of.

        Args:
            sentences: One sentence, or several. A string is split into words, and a list of words is taken as it is.
            words: With "known", a word that is unlike anything that was clustered gets no concept and no label.
            model: A copy of the pack's model, if that isn't where the pack says: a folder, or the loaded model.
            tokenizer: The tokenizer of a loaded model.
            device: Where the model runs: "auto", "cpu", "cuda", "cuda:N" or "mps".
            trust_remote_code: Whether to run Python code that comes with the model.

        Returns:
            The table that `Run.assign` returns, with three more columns. `labels` has those that reach the threshold,
                which a label may do although `confident` is false. `name` is the concept's automatic name, and
                `label_confidences` has a number for each label.

        Raises:
            InputError: The model can't be found, or is not the one that the pack was made with.

        Examples:
            >>> pack.assign("The bank opens on Monday.").column_names[3:]
            ['concept', 'confidence', 'confident', 'labels', 'name', 'label_confidences']
        """
        key = (device, model, tokenizer, words)
        if key not in self._assigners:
            self._assigners = {key: self._load_assigner(model, tokenizer, device, trust_remote_code, words)}
        assigned = self._assigners[key]([sentences] if isinstance(sentences, str) else list(sentences), self._hierarchy)
        names = self.concepts["name"].take(assigned["concept"])
        return assigned.add_column(assigned.num_columns - 1, "name", names)

    @cached_property
    def _hierarchy(self) -> Hierarchy:
        return Hierarchy([concept.labels for concept in self._record.concepts])

    def _load_assigner(
        self, model: Any, tokenizer: Any, device: str, trust: bool, words: str
    ) -> Callable[..., pa.Table]:
        from lc_ray.bcn.classifier.assigner import Assigner
        from lc_ray.bcn.classifier.typed_text import TypedText

        source = recall_for_pack(self._record.spec.model, model, tokenizer, trust)
        folder = Folder(f"memory://lc-ray-pack-{uuid.uuid4().hex}")
        try:
            unpacked = unpack(self, folder, words)
            assigner = replace(Assigner.of_classifier(folder, unpacked.spec), left_out=tuple(unpacked.left_out))
            return TypedText(assigner, source, unpacked.spec.dtype, device)
        finally:
            folder.remove("", recursive=True)


@dataclass(frozen=True)
class Unpacked:
    """A pack whose classifier has been written into a folder."""

    spec: ClassifierSpec  # Its files are in that folder.
    record: PackRecord
    left_out: list[str]  # The words that get no concept, whatever their vectors are.


def reading_of(pack: Pack) -> "Reading":
    """Tell how a pack reads text."""
    return pack._record.spec.reading


def unpack(pack: Pack, folder: Folder, words: str) -> Unpacked:
    """Write a pack's weights and phrases under `pinned` in a folder, as a BCN with this --words keeps them."""
    from lc_ray.bcn.classifier.strangeness import are_function_words

    record = pack._record
    content = pack._weights if words == "known" else without_strangeness(pack._weights)
    left_out = pa.array([] if words == "all" else record.all_left_out_words, pa.string())
    if words == "known" and record.measures_strangeness:
        left_out = left_out.filter(are_function_words(left_out))
    weights = folder.put_immutable("pinned/weights", "safetensors", memoryview(content), record.spec.k)
    phrases = None
    if record.phrases is not None:
        phrases = folder.put_table("pinned/phrases", pa.table({"word": pa.array(record.phrases, pa.string())}))
    return Unpacked(replace(record.spec, weights=weights, phrases=phrases), record, left_out.to_pylist())


def recall_for_pack(
    spec: "ModelSpec", model: Any, tokenizer: Any, trust_remote_code: bool, gpus: int = 1
) -> "ModelSource":
    """Find a pack's model, as `recall` does a run's, and check that it has the size that the pack states.

    Raises:
        InputError: The model can't be found, or is not the one that the pack was made with.
    """
    from lc_ray.encode.architectures import text_config
    from lc_ray.encode.model import recall

    try:
        source = recall(spec, model, tokenizer, trust_remote_code, gpus)
    except InputError as error:
        raise InputError(str(error).replace("that the run was made", "that the pack was made")) from None
    # `recall` takes a record's word for the size.
    config = text_config(source.loaded[0].config if source.loaded else source.config())
    if (config.num_hidden_layers, config.hidden_size) != (spec.depth, spec.width):
        raise InputError(
            f"The pack is for a model of {spec.depth} layers, {spec.width} wide, and {source.spec.name} has "
            f"{config.num_hidden_layers} layers, {config.hidden_size} wide. Get the pack again."
        )
    return source


def labelling_notes(pack: Pack, words: str) -> list[str]:
    """Say how the labelling of new text with this --words differs from the run's, because of what the pack lacks."""
    withheld = pack._record.withheld
    goes_by_list = words == "known" and not pack._record.measures_strangeness
    notes = []
    if goes_by_list:
        notes.append(
            "An earlier release made this pack, so it can't tell an unknown word by its vector. Only the words that "
            "its run left out count as unknown. `lc-ray bcn pack` makes one that can."
        )
    if withheld and withheld.phrases:
        notes.append(f"The pack withholds its run's {withheld.phrases:,} phrase(s), so only words get a concept.")
    if withheld and withheld.left_out_words and (words == "similar" or goes_by_list):
        notes.append(
            f"The pack withholds {withheld.left_out_words:,} of the words that its run left out as frequent. "
            "They are treated as words that the run never saw."
        )
    return notes


def describe_text(pack: Pack, text: str, **options: Any) -> dict[str, Any]:
    """Make the summary of `lc-ray bcn show` for a text, with a sentence a line. `options` are those of `assign`."""
    sentences = [line for line in text.splitlines() if line.strip()]
    if not sentences:
        raise InputError("The text is empty. Give a sentence in quotes, or none to see the pack's card.")
    left_out = set(pack.left_out_words)
    words = pack.assign(sentences, **options).to_pylist()
    for word in words:
        word["like_the_run"] = word["word"] not in left_out
    card = pack.card
    notes = labelling_notes(pack, options.get("words", "known"))
    if not all(word["like_the_run"] or word["concept"] is None for word in words):
        notes.append(
            "The words in brackets were left out of the clustering as too frequent. Each gets a concept of rarer "
            "words, which may fit it less well."
        )
    if card["made_by"]:
        notes.append(f"The labels are {'; '.join(card['made_by'])}.")
    return {"pack": pack.name, "threshold": card["threshold"], "words": words, "notes": notes}
