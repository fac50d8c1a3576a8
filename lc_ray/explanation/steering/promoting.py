"""The words that a concept's centroid promotes: those that it makes likelier, if it is handed straight to the head."""

from typing import Any, Unpack

import numpy as np
import pyarrow as pa
import torch

from lc_ray.encode.intervening import Intervention
from lc_ray.encode.tasks import CLASSIFIERS
from lc_ray.encode.whole import WholeModel
from lc_ray.errors import InputError
from lc_ray.explanation.means import Means, layer_means
from lc_ray.explanation.settings import PromoteSettings
from lc_ray.explanation.subject import RunLike, Subject, with_model_setting
from lc_ray.settings import checked
from lc_ray.settings.options import PromoteOptions

PROMOTED_WORDS = 20
# So many of the best pieces are searched for whole words.
_SEARCHED_PIECES = 1000
_PROMOTED = pa.schema({"word": pa.string(), "gain": pa.float64()})


def promoted_words(
    run: RunLike,
    layer: int,
    concept: int,
    *,
    model: Any = None,
    tokenizer: Any = None,
    **settings: Unpack[PromoteOptions],
) -> pa.Table:
    """List the words that a concept's centroid makes likelier than the layer's mean does, for a language model.

    Both vectors go straight to the model's head, past the layers above. So the list means most near the last layer.

    Args:
        run: A run of a decoder or a masked language model, or the path of its folder.
        layer: The concept's layer.
        concept: The concept's number in that layer.
        model: The run's model, if it has moved or was loaded in Python: a folder, or the loaded model.
        tokenizer: The tokenizer of a loaded model.
        **settings: `device`, `dtype`, `gpus_per_model` and `trust_remote_code`, as for `steer`.

    Returns:
        A row for each of 20 words, the most promoted first. `gain` is the rise in the word's log-probability.

    Raises:
        InputError: The model has no head that predicts words, or the run has no such layer or concept.

    Examples:
        >>> lc_ray.promoted_words("runs/gpt2", 2, 0).column_names
        ['word', 'gain']
    """
    model, given = with_model_setting(settings, model)
    chosen = checked(given, PromoteSettings)
    subject = Subject.of(run, model, tokenizer, chosen, "read words from")
    require_language_model(subject)
    subject.check_concept(subject.stored.chosen_layer(layer), concept)
    whole = subject.load(chosen.dtype, chosen.device)
    promoted = promoted_by(
        whole, Intervention(whole, layer, subject.reading.site), layer_means(subject, layer), concept
    )
    return pa.Table.from_pylist(promoted, _PROMOTED)


def require_language_model(subject: Subject) -> None:
    """Raise InputError unless the model's head predicts words."""
    if subject.task in CLASSIFIERS:
        raise InputError(
            f"{subject.source.spec.name} is a {subject.task.value}, and has no head that predicts words. Use a run of "
            "a decoder or a masked language model. For a classifier, see `lc-ray explain` and `lc-ray ablate`."
        )


def promoted_by(model: WholeModel, intervention: Intervention, means: Means, concept: int) -> list[dict[str, Any]]:
    """List the whole words of the vocabulary that a concept's centroid promotes most, each with its `gain`."""
    vectors = torch.tensor(np.stack([means.of_concepts[concept], means.of_layer]), device=model.device)
    with torch.inference_mode():
        at_centroid, at_mean = intervention.through_head(vectors).log_softmax(-1).cpu().numpy()
    # A model may have more outputs than its tokenizer has pieces.
    gains = model.check_finite(at_centroid - at_mean)[: len(model.tokenizer)]
    best = np.argsort(-gains, kind="stable")[:_SEARCHED_PIECES].tolist()
    spellings = [model.tokenizer.decode([piece]).strip() for piece in best]
    pieces = pieces_of_whole_words(model, spellings)
    words = [(piece, word) for piece, word in zip(best, spellings, strict=True) if pieces.get(word) == piece]
    return [{"word": word, "gain": float(gains[piece])} for piece, word in words[:PROMOTED_WORDS]]


def pieces_of_whole_words(model: WholeModel, words: list[str]) -> dict[str, int]:
    """Find the id of each word that the tokenizer keeps as one piece that it knows."""
    pieces, counts = model.reader.splitter.split(words)
    first_pieces = np.cumsum(counts) - counts
    whole = {
        word: int(pieces[first]) for word, first, count in zip(words, first_pieces, counts, strict=True) if count == 1
    }
    return {word: piece for word, piece in whole.items() if word and piece != model.reader.splitter.unknown_id}
