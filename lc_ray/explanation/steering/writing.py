"""Having a language model write with a vector added to one layer: continuing prompts, or filling their blanks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import torch
import transformers

from lc_ray.corpus.letter_case import folded
from lc_ray.corpus.phrases import PhraseList
from lc_ray.corpus.units import PHRASE
from lc_ray.corpus.words import WORDS
from lc_ray.encode.intervening import Intervention
from lc_ray.encode.layers import Inputs
from lc_ray.encode.whole import WholeModel
from lc_ray.encode.words import Words
from lc_ray.errors import InputError
from lc_ray.explanation.blanks import with_one_blank
from lc_ray.explanation.steering.promoting import pieces_of_whole_words
from lc_ray.explanation.steering.prompts import Draws

# Each piece of a continuation is drawn from this many of the likeliest.
TOP_PIECES = 50
# A blank is said to be filled with this many of its likeliest words.
_FILLS = 10
# The texts that are written together hold at most this many pieces, which bounds the model's cache.
_PIECES_AT_ONCE = 8192
_NOISE_VALUES = 2**20


@dataclass(frozen=True)
class Written:
    """What a model wrote, with an entry for each text.

    Attributes:
        texts: The continuations, or the likeliest words for a blank.
        words: The words of each.
        losses: The unsteered model's mean loss on a written piece, in nats.
        variety: The share of a text's pieces that it hasn't had before. A blank has 1.
        probabilities: For a blank, the probability of each piece there, as (texts, vocabulary).
    """

    texts: list[str]
    words: list[list[str]]
    losses: np.ndarray
    variety: np.ndarray
    probabilities: np.ndarray | None = None


class Writer(Protocol):
    """Writes after a list of prompts, or in their blanks."""

    def write(self, intervention: Intervention, draws: Draws, added: np.ndarray) -> Written:
        """Write each of `draws`, with its row of `added` added to the intervention's layer."""

    def rates(self, written: Written, words: list[str]) -> np.ndarray:
        """Measure the share that a concept's `words` have in each text."""


class Continuer:
    """Continues prompts with a decoder. A vector is added at every piece but the first.

    A text's random numbers depend on its number alone, so that it differs only because of what is added.
    """

    def __init__(self, model: WholeModel, prompts: list[str], length: int, seed: int) -> None:
        """Prepare to write `length` pieces after each prompt. Raises InputError if the model has no room for that."""
        self._model = model
        self._length = length
        self._seed = seed
        self._prompts = [model.reader.prompt(prompt) for prompt in prompts]
        for prompt, pieces in zip(prompts, self._prompts, strict=True):
            if not pieces or len(pieces) + length > model.reader.max_length:
                raise InputError(
                    f"The prompt {prompt!r:.60} has {len(pieces):,} pieces and --length is {length:,}. Together they "
                    f"may have {model.reader.max_length:,}, and the prompt needs at least one."
                )
        noise = np.random.default_rng(seed).gumbel(size=_NOISE_VALUES).astype(np.float32)
        self._noise = torch.tensor(noise, device=model.device)
        # No text may end early, so that all have one length.
        ends = model.module.generation_config.eos_token_id
        self._ends = torch.tensor([] if ends is None else ends, dtype=torch.int64, device=model.device).reshape(-1)

    def write(self, intervention: Intervention, draws: Draws, added: np.ndarray) -> Written:
        """Write each of `draws`, with its row of `added` added to the intervention's layer."""
        prompts = [self._prompts[number] for number in draws.prompt]
        texts = [""] * len(draws)
        losses = np.empty(len(draws))
        variety = np.empty(len(draws))
        for rows in self._batches(np.array([len(prompt) for prompt in prompts])):
            of_rows = [prompts[row] for row in rows]
            pieces = self._generate(intervention, of_rows, draws.number[rows], added[rows])
            places = np.array([len(prompt) for prompt in of_rows])[:, None] + np.arange(self._length)
            losses[rows] = self._losses(pieces, places)
            continuations = np.take_along_axis(pieces.cpu().numpy(), places, 1).tolist()
            variety[rows] = [len(set(continuation)) / self._length for continuation in continuations]
            for row, text in zip(rows, self._model.tokenizer.batch_decode(continuations), strict=True):
                texts[row] = text
        return Written(texts, self._words_of(texts), losses, variety)

    def rates(self, written: Written, words: list[str]) -> np.ndarray:
        """Measure the share that a concept's `words` have among the words of each text, in any case."""
        language = self._model.reader.reading.language
        wanted = {folded(word, language) for word in words}
        phrases = PhraseList((word for word in words if " " in word), ignore_case=True, language=language)
        units = Words.every_unit(pa.array(written.words, WORDS), PHRASE, phrases)
        is_of_concept = [folded(text, language) in wanted for text in units.texts.to_pylist()]
        word_counts = [max(1, len(of_text)) for of_text in written.words]
        return np.bincount(units.sentence, is_of_concept, len(word_counts)) / word_counts

    def _batches(self, lengths: np.ndarray) -> Iterator[np.ndarray]:
        """Group the texts, by their rows, so that the prompts of a batch have much the same length."""
        rows: list[int] = []
        for row in np.argsort(lengths, kind="stable").tolist():
            is_full = (len(rows) + 1) * (lengths[row] + self._length) > _PIECES_AT_ONCE
            if rows and (is_full or lengths[row] > lengths[rows[0]] + self._length // 2):
                yield np.array(rows)
                rows = []
            rows.append(row)
        yield np.array(rows)

    def _generate(
        self, intervention: Intervention, prompts: list[list[int]], numbers: np.ndarray, added: np.ndarray
    ) -> torch.Tensor:
        """Give the prompts' pieces, each followed by at least `length` written ones, as (texts, pieces).

        All start from as many pieces as the shortest prompt has, and a longer one is then made to write its own rest.
        So there is no padding, which some models would read as text.
        """
        model = self._model
        shortest = min(map(len, prompts))
        total = max(map(len, prompts)) + self._length
        given = np.full((len(prompts), total), -1)
        offsets = np.zeros_like(given)
        for row, (prompt, number) in enumerate(zip(prompts, numbers.tolist(), strict=True)):
            given[row, : len(prompt)] = prompt
            random = np.random.default_rng([self._seed, 3, number])
            offsets[row, len(prompt) : len(prompt) + self._length] = random.integers(_NOISE_VALUES, size=self._length)
        arrays = model.upload({"given": given, "offsets": offsets, "added": added[:, None]})
        beginnings = arrays["given"][:, :shortest]
        passes = 0

        def add(state: torch.Tensor) -> torch.Tensor:
            nonlocal passes
            if model.cancelled.is_set():
                raise InterruptedError
            steered = state + arrays["added"]
            # Decoders keep a vector of another kind at the first piece. Later passes read only the newest piece.
            if passes == 0 or state.shape[1] > 1:
                steered[:, 0] = state[:, 0]
            passes += 1
            return steered

        sampler = _Sampler(arrays["given"], arrays["offsets"], self._noise, self._ends)
        with torch.inference_mode(), intervention.editing(add):
            return model.module.generate(
                beginnings,
                attention_mask=torch.ones_like(beginnings),
                logits_processor=[sampler],
                max_new_tokens=total - shortest,
                **self._plain_decoding(),
            )

    def _plain_decoding(self) -> dict[str, Any]:
        """Return the options that override a checkpoint's own way of generating."""
        plain = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "no_repeat_ngram_size": 0}
        # A chat template has the piece that ends a text inside its prompts, so no piece may stand for the end.
        no_piece = np.iinfo(np.int32).max
        return plain | {"eos_token_id": no_piece, "pad_token_id": self._model.reader.splitter.pad_id}

    def _words_of(self, texts: list[str]) -> list[list[str]]:
        spaced = [" ".join(text.split()) for text in texts]
        table = pa.table({"source": [""] * len(texts), "text": spaced, "words": pa.nulls(len(texts), WORDS)})
        return self._model.reader.reading.for_typed_text.split(table)["words"].to_pylist()

    def _losses(self, pieces: torch.Tensor, places: np.ndarray) -> np.ndarray:
        """Measure the unsteered model's mean loss on the pieces at some `places` of each row."""
        at_once = max(1, self._model.budget // pieces.shape[1])
        on_device = torch.tensor(places, device=pieces.device)
        losses = []
        with torch.inference_mode():
            for rows, counted in zip(pieces.split(at_once), on_device.split(at_once), strict=True):
                read = rows[:, :-1]
                logits = self._model.logits({"input_ids": read, "attention_mask": torch.ones_like(read)})
                of_pieces = logits.logsumexp(-1) - logits.gather(-1, rows[:, 1:, None])[..., 0]
                losses.append(of_pieces.gather(1, counted - 1).mean(1))
        return self._model.check_finite(torch.cat(losses).cpu().numpy())


class _Sampler(transformers.LogitsProcessor):
    """Chooses each text's next piece: the one that is `given`, or a fair draw from the likeliest.

    The draw is the highest logit after Gumbel noise is added. A piece's noise is read from a fixed table, at the
    piece's id plus the offset of its text and place. So it is the same on every device and in every batch.
    """

    def __init__(self, given: torch.Tensor, offsets: torch.Tensor, noise: torch.Tensor, barred: torch.Tensor) -> None:
        self._given = given
        self._offsets = offsets
        self._noise = noise
        self._barred = barred

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> Any:
        place = input_ids.shape[1]
        every_piece = torch.arange(scores.shape[1], device=self._barred.device)
        allowed = scores.to(self._barred.device).masked_fill(torch.isin(every_piece, self._barred), -torch.inf)
        logits, pieces = allowed.topk(min(TOP_PIECES, scores.shape[1]))
        noisy = logits + self._noise[(pieces + self._offsets[:, place, None]) % len(self._noise)]
        drawn = pieces.gather(1, noisy.argmax(1, keepdim=True))
        given = self._given[:, place, None]
        chosen = torch.where(given < 0, drawn, given)
        return torch.full_like(scores, -torch.inf).scatter_(1, chosen.to(scores.device), 0)


class Filler:
    """Fills prompts' blanks with a masked language model. A vector is added at the blank.

    Its rates and losses are exact means over all that it could write.
    """

    def __init__(self, model: WholeModel, prompts: list[str]) -> None:
        """Prepare to fill the blank of each prompt. Raises InputError unless each has one, and fits the model."""
        self._model = model
        self._prompts = [self._encoded(prompt) for prompt in prompts]

    def write(self, intervention: Intervention, draws: Draws, added: np.ndarray) -> Written:
        """Fill the blank of each of `draws`, with its row of `added` added to the intervention's layer."""
        found: dict[int, np.ndarray] = {}
        losses = np.empty(len(draws))
        for prompt in np.unique(draws.prompt).tolist():
            rows = np.flatnonzero(draws.prompt == prompt)
            inputs, blank = self._prompts[prompt]
            unsteered, steered = self._fill(intervention, inputs, blank, added[rows])
            losses[rows] = -steered.astype(np.float64) @ unsteered
            found |= zip(rows.tolist(), steered, strict=True)
        probabilities = np.array([found[row] for row in range(len(draws))])
        words = [self._likeliest(row) for row in probabilities]
        return Written([", ".join(of_row) for of_row in words], words, losses, np.ones(len(draws)), probabilities)

    def rates(self, written: Written, words: list[str]) -> np.ndarray:
        """Measure the total probability of those of a concept's `words` that are one piece."""
        assert written.probabilities is not None
        pieces = sorted(set(pieces_of_whole_words(self._model, words).values()))
        return written.probabilities[:, pieces].sum(1, dtype=np.float64)

    def likeliest_overall(self, written: Written) -> list[str]:
        """List the words that are likeliest on average over all the blanks that were filled."""
        assert written.probabilities is not None
        return self._likeliest(written.probabilities.mean(0))

    def _likeliest(self, probabilities: np.ndarray) -> list[str]:
        """Spell the pieces that have the highest of these probabilities."""
        pieces = np.argsort(-probabilities, kind="stable")[:_FILLS].tolist()
        return [self._model.tokenizer.decode([piece]).strip() for piece in pieces]

    def _encoded(self, prompt: str) -> tuple[Inputs, int]:
        """Make the model's inputs for a prompt, and find the place of its blank."""
        model = self._model
        encoded = model.tokenizer(with_one_blank(prompt, model.tokenizer.mask_token, model.spec.name), verbose=False)
        pieces = encoded["input_ids"]
        if len(pieces) > model.reader.max_length:
            raise InputError(
                f"The prompt {prompt!r:.60} has {len(pieces):,} pieces, and the model reads "
                f"{model.reader.max_length:,}."
            )
        inputs = model.upload({name: np.array([encoded[name]]) for name in model.probe})
        return inputs, pieces.index(model.tokenizer.mask_token_id)

    def _fill(
        self, intervention: Intervention, inputs: Inputs, blank: int, added: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the unsteered log-probabilities at a blank, and the probabilities there with each row of `added`."""
        distinct, which = np.unique(added, axis=0, return_inverse=True)
        found = []
        with torch.inference_mode():
            state, logits = intervention.read(inputs)
            for vector in torch.tensor(distinct, device=self._model.device):
                steered = state.clone()
                steered[0, blank] += vector
                found.append(intervention.resume(inputs, steered)[0, blank].softmax(-1).cpu().numpy())
        return logits[0, blank].log_softmax(-1).cpu().numpy(), self._model.check_finite(np.array(found))[which]
