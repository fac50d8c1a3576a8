"""A file of NeuroX's activations, with its tokens matched to the words of the import's sentences."""

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from lc_ray.errors import InputError
from lc_ray.peers import neurox
from lc_ray.peers.pieces import NO_TOKEN, match_tokens, rebuild_words


class ActivationFile:
    """A file's tokens. Its vectors are checked, and read again when they are wanted.

    Attributes:
        url: The file.
        layer_count: How many layers it has.
        sentences: Each sentence's tokens, joined as in the file.
    """

    def __init__(self, url: str, encoding: str) -> None:
        self.url = url
        self.layer_count = 0
        self.sentences: list[str] = []
        self._encoding = encoding
        self._tokens: list[list[str]] = []
        # For each sentence, these are the numbers of the tokens whose vectors are all zeros.
        self._zero_tokens: list[list[int]] = []
        self._token_of_word: list[list[int]] = []
        for sentence, tokens, vectors in neurox.read_activations(url, encoding):
            self.sentences.append(sentence)
            self._tokens.append(tokens)
            self._zero_tokens.append(np.flatnonzero(~vectors.any((0, 2))).tolist())
            if tokens:
                self.layer_count = len(vectors)

    def rebuilt_sentences(self) -> list[str]:
        """Spell the sentences in words, for an import that has no file of them."""
        # Only lc-ray's own files state their layers, and those hold words already.
        if neurox.stated_layers(self.url):
            return self.sentences
        texts = []
        for sentence, tokens, words in zip(self.sentences, self._tokens, rebuild_words(self._tokens), strict=True):
            texts.append(sentence if words == tokens else " ".join(words))
        return texts

    def match(self, texts: list[str], origin: str) -> None:
        """Find each word's token. Raises InputError if `texts`, from the file `origin`, are other sentences."""
        for number, (text, tokens) in enumerate(zip_longest(texts, self._tokens), 1):
            text = text or ""
            tokens = tokens or []
            numbers = match_tokens(text, tokens)
            if numbers is None:
                raise InputError(
                    f"{self.url} and {origin} hold different sentences. Number {number} is {' '.join(tokens)!r:.80} "
                    f"in one and {text!r:.80} in the other. Import them one at a time."
                )
            self._token_of_word.append(numbers)

    def words_without_vectors(self) -> Iterator[tuple[int, int]]:
        """Yield the sentence and position of each word that has no token, or a vector of zeros."""
        for sentence, (numbers, zeros) in enumerate(zip(self._token_of_word, self._zero_tokens, strict=False)):
            for position, number in enumerate(numbers):
                if number == NO_TOKEN or number in zeros:
                    yield sentence, position

    def word_vectors(self) -> Iterator[np.ndarray]:
        """Yield each sentence's vectors as (layers, words, width). A word without a token gets zeros."""
        extracted = neurox.read_activations(self.url, self._encoding)
        for numbers, (_, _, vectors) in zip(self._token_of_word, extracted, strict=False):
            chosen = np.array(numbers, np.int64)
            by_word = vectors[:, chosen]
            by_word[:, chosen == NO_TOKEN] = 0
            yield by_word
