"""Having a language model write with a vector added to one layer: continuing a prompt, or filling its blank."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import transformers

from lc_ray.corpus.letter_case import folded
from lc_ray.corpus.phrases import PhraseList
from lc_ray.corpus.units import PHRASE
from lc_ray.corpus.words import WORDS
from lc_ray.encode.intervening import Intervention
from lc_ray.encode.whole import WholeModel
from lc_ray.encode.words import Words
from lc_ray.errors import InputError
from lc_ray.explanation.blanks import with_one_blank
from lc_ray.explanation.steering.promoting import pieces_of_whole_words

# Each piece of a continuation is drawn from this many of the likeliest.
TOP_PIECES = 50
_SHOWN_FILLS = 10


@dataclass(frozen=True)
class Written:
    """What a model wrote with each of some vectors added.

    Attributes:
        texts: The continuations, or the likeliest words for the blank.
        rates: For each vector, the share of the written words that are the concept's.
        losses: For each vector, the unsteered model's mean loss on a written piece, in nats.
    """

    texts: list[str]
    rates: np.ndarray
    losses: np.ndarray


class Continuer:
    """Continues a prompt with a decoder.

    Continuation i uses the same random numbers whatever is added, so that it differs only because of what is added.
    """

    def __init__(
        self,
        model: WholeModel,
        intervention: Intervention,
        prompt: str,
        words: list[str],
        length: int,
        seed: int,
    ) -> None:
        """Prepare to write `length` pieces after `prompt`, and to count the concept's `words` in them."""
        self._model = model
        self._intervention = intervention
        self._language = model.reader.reading.language
        self._words = {folded(word, self._language) for word in words}
        self._phrases = PhraseList((word for word in words if " " in word), ignore_case=True, language=self._language)
        self._length = length
        self._seed = seed
        self._prompt = model.reader.prompt(prompt)
        if not self._prompt or len(self._prompt) + length > model.reader.max_length:
            raise InputError(
                f"The prompt has {len(self._prompt):,} pieces and --length is {length:,}. Together they may have "
                f"{model.reader.max_length:,}, and the prompt needs at least one."
            )

    def __call__(self, added: np.ndarray) -> Written:
        """Write a continuation for each row of `added`, which is added to the layer at every piece but the first."""
        model = self._model
        vectors = torch.tensor(added, device=model.device)[:, None]
        prompts = torch.tensor([self._prompt] * len(added), device=model.device)
        passes = 0

        def add(state: torch.Tensor) -> torch.Tensor:
            nonlocal passes
            steered = state + vectors
            # Decoders keep a vector of another kind at the first piece. Later passes read only the newest piece.
            if passes == 0 or state.shape[1] > 1:
                steered[:, 0] = state[:, 0]
            passes += 1
            return steered

        with torch.inference_mode(), self._intervention.editing(add):
            written = model.module.generate(
                prompts,
                attention_mask=torch.ones_like(prompts),
                logits_processor=[transformers.TopKLogitsWarper(TOP_PIECES), _SharedNoise(self._seed)],
                **self._plain_decoding(),
            )
        texts = model.tokenizer.batch_decode(written[:, len(self._prompt) :].cpu().tolist())
        return Written(texts, self._rates(texts), self._losses(written))

    def _plain_decoding(self) -> dict[str, Any]:
        """Return the options that override a checkpoint's own way of generating, and give every text one length."""
        plain = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "no_repeat_ngram_size": 0}
        lengths = {"min_new_tokens": self._length, "max_new_tokens": self._length}
        return plain | lengths | {"pad_token_id": self._model.reader.splitter.pad_id}

    def _rates(self, texts: list[str]) -> np.ndarray:
        spaced = [" ".join(text.split()) for text in texts]
        table = pa.table({"source": [""] * len(texts), "text": spaced, "words": pa.nulls(len(texts), WORDS)})
        sentences = self._model.reader.reading.for_typed_text.split(table)["words"].combine_chunks()
        units = Words.every_unit(sentences, PHRASE, self._phrases)
        is_of_concept = [folded(text, self._language) in self._words for text in units.texts.to_pylist()]
        word_counts = np.diff(sentences.offsets.to_numpy())
        return np.bincount(units.sentence, is_of_concept, len(texts)) / np.maximum(word_counts, 1)

    def _losses(self, written: torch.Tensor) -> np.ndarray:
        """Measure the unsteered model's mean loss on each continuation."""
        start = len(self._prompt)
        losses = []
        with torch.inference_mode():
            for rows in written.split(max(1, self._model.budget // written.shape[1])):
                logits = self._model.logits({"input_ids": rows, "attention_mask": torch.ones_like(rows)})
                of_pieces = logits[:, start - 1 : -1].log_softmax(-1).gather(-1, rows[:, start:, None])
                losses.append(-of_pieces.mean((1, 2)))
        return self._model.check_finite(torch.cat(losses).cpu().numpy())


class _SharedNoise(transformers.LogitsProcessor):
    """Adds seeded Gumbel noise, after which the highest logit is a fair draw. It is the same on every device."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> Any:
        noise = self._random.gumbel(size=tuple(scores.shape)).astype(np.float32)
        return scores + torch.tensor(noise, device=scores.device)


class Filler:
    """Fills a prompt's blank with a masked language model. Its figures are exact means over all that it could write."""

    def __init__(self, model: WholeModel, intervention: Intervention, prompt: str, words: list[str]) -> None:
        """Prepare to fill the blank of `prompt`, and to measure the probability of the concept's `words` there."""
        self._model = model
        self._intervention = intervention
        tokenizer = model.tokenizer
        encoded = tokenizer(with_one_blank(prompt, tokenizer.mask_token, model.spec.name), verbose=False)
        piece_ids = encoded["input_ids"]
        if len(piece_ids) > model.reader.max_length:
            raise InputError(
                f"The prompt has {len(piece_ids):,} pieces, and the model reads {model.reader.max_length:,}."
            )
        self._blank = piece_ids.index(tokenizer.mask_token_id)
        self._inputs = model.upload({name: np.array([encoded[name]]) for name in model.probe})
        whole = pieces_of_whole_words(model, words)
        self.whole_words = len(whole)
        self._pieces = sorted(set(whole.values()))
        with torch.inference_mode():
            self._state, logits = intervention.read(self._inputs)
        self._unsteered = logits[0, self._blank].log_softmax(-1).cpu().numpy()

    def __call__(self, added: np.ndarray) -> Written:
        """Fill the blank once for each row of `added`, which is added to the layer at the blank."""
        distinct, which = np.unique(added, axis=0, return_inverse=True)
        found = []
        with torch.inference_mode():
            for vector in torch.tensor(distinct, device=self._model.device):
                state = self._state.clone()
                state[0, self._blank] += vector
                logits = self._intervention.resume(self._inputs, state)
                found.append(logits[0, self._blank].softmax(-1).cpu().numpy())
        probabilities = self._model.check_finite(np.array(found, np.float64))[which]
        likeliest = np.argsort(-probabilities.mean(0), kind="stable")[:_SHOWN_FILLS].tolist()
        texts = [self._model.tokenizer.decode([piece]).strip() for piece in likeliest]
        return Written(texts, probabilities[:, self._pieces].sum(1), -probabilities @ self._unsteered)
