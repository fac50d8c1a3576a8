"""`Reading`: how a run turns text into words, pieces and vectors. Importing this needs no torch.

A run, a classifier, a BCN and a pack each store the record whole. Every feature that shows the model a text gets its
words from the record's methods, and its pieces from a `Reader` of the record, so none can read in a way of its own.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import pyarrow as pa

from lc_ray.corpus.chat import FOR_REPLY, MESSAGES, Chat
from lc_ray.corpus.languages import LANGUAGE_CODE, language_in_name, with_languages
from lc_ray.corpus.phrases import PhraseList
from lc_ray.corpus.readers import read_list
from lc_ray.corpus.units import WORD
from lc_ray.corpus.words import ENGLISH, SIMPLE, with_words
from lc_ray.corpus.written import WITH_SPACING
from lc_ray.encode.places import Site
from lc_ray.encode.spec import ModelSpec
from lc_ray.encode.words import Words

# This stands for the tokenizer's chat template in a run that kept no copy of it.
OWN_TEMPLATE = "the tokenizer's"


@dataclass(frozen=True)
class Embedder:
    """How a Sentence Transformers model reads a text.

    Attributes:
        prompt: The text that comes before each.
        max_length: The most pieces that it reads at once, if it states that apart from its tokenizer.
        lower_case: Whether the text is put in lower case first.
        width: The length of a sentence's vector, if the model's modules make that.
        digest: Stands for those modules, where the model's revision doesn't.
    """

    prompt: str = ""
    max_length: int | None = None
    lower_case: bool = False
    width: int | None = None
    digest: str | None = None


@dataclass(frozen=True)
class Reading:
    """How text is read. A field's default is what a stored record means if it lacks the field.

    Attributes:
        pretokenized: Whether the text of a corpus is split at spaces. A text that a person types never is.
        language: The code of the language whose rules split a text.
        by_language: Whether a sentence is split by its own language, where its row or its file's name gives one.
        word_splitter: The value of --word-splitter, which also says where --split-sentences ends a sentence.
        as_written: Whether the model is given each text whole, and not word by word.
        chat_template: The template that conversations are written out with, if the run's corpus was conversations.
        template_for_tools: The model's other template, for conversations with tools, if it has one.
        unit: What gets a vector: a word, a word or a phrase, or a sentence.
        drops_first_word: Whether a word or phrase that begins its sentence is left out.
        pooling: Which pieces give a vector: "mean", "first" or "last", for a sentence after `spec.OF_SENTENCE`.
            It may also be `spec.BY_MODULES`.
        site: Where the vectors are read, if that is not the residual stream.
        embedder: What a Sentence Transformers model adds to the text as it was written.
    """

    pretokenized: bool = False
    language: str = ENGLISH
    by_language: bool = False
    word_splitter: str = SIMPLE
    as_written: bool = False
    chat_template: str | None = None
    template_for_tools: str | None = None
    unit: str = WORD
    drops_first_word: bool = False
    pooling: str = "mean"
    site: Site | None = None
    embedder: Embedder | None = None

    @property
    def vector_key(self) -> dict[str, Any]:
        """The part of a key that stands for how chosen words become vectors. None stays out of a key."""
        site = self.site.key if self.site else None
        of_text = {"as_written": self.as_written or None, "embedder": self.embedder and astuple(self.embedder)}
        return {"pooling": self.pooling, "site": site, **of_text, **self.template_key}

    @property
    def template_key(self) -> dict[str, Any]:
        """The part of a key that stands for the chat template, which a model's revision doesn't cover."""
        is_kept = self.chat_template not in (None, OWN_TEMPLATE)
        return {"templates": [self.chat_template, self.template_for_tools] if is_kept else None}

    def width(self, model: ModelSpec) -> int:
        """Give the length of the vectors that are read from a model."""
        if self.embedder and self.embedder.width:
            return self.embedder.width
        return self.site.width if self.site else model.width

    def split(self, block: pa.Table) -> pa.Table:
        """Fill in the `words` of those sentences of a corpus file that came as text."""
        return with_words(self.with_language_codes(block), self.pretokenized, self.language, self.word_splitter)

    def with_language_codes(self, block: pa.Table) -> pa.Table:
        """Give each sentence of one file its language, if the reading goes by those and the block lacks them."""
        if not self.by_language or LANGUAGE_CODE in block.column_names:
            return block
        of_file = language_in_name(block["source"][0].as_py()) if len(block) else None
        return with_languages(block, of_file or self.language)

    def split_typed(self, sentences: Iterable[str | Sequence[str]], source: str = "<list>") -> Iterator[pa.Table]:
        """Make blocks of sentences that a person gives. A string is raw text, and a list of words is split already."""
        return map(self.as_user_turns, map(self.for_typed_text.split, read_list(list(sentences), source)))

    def as_user_turns(self, block: pa.Table) -> pa.Table:
        """Make each typed text a user's turn that is about to be answered, if the run is of conversations.

        A run that kept no copy of its template goes on reading typed text as it did.
        """
        if self.chat_template in (None, OWN_TEMPLATE):
            return block
        texts = (row.get(WITH_SPACING) or row["text"] for row in block.to_pylist())
        turns = [Chat([{"role": "user", "content": text}], {FOR_REPLY: True}).to_json() for text in texts]
        return block.append_column(MESSAGES, [turns])

    @property
    def for_typed_text(self) -> "Reading":
        """The same reading for raw text, however the run's corpus came."""
        return replace(self, pretokenized=False)

    def units(self, block: pa.Table, phrases: PhraseList | None) -> Words:
        """Choose every word, phrase or sentence of a block that is split into words."""
        return Words.every_unit(block["words"].combine_chunks(), self.unit, phrases).written_as(block)
