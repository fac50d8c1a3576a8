"""Writing a conversation out with a model's chat template, and finding its messages' words in the result.

The model gets exactly what `apply_chat_template` writes. To learn where the messages went, the template is applied
once more to contents with marks around them, so that no search can mistake the template's text for a message.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lc_ray.corpus.chat import BETWEEN_MESSAGES, MESSAGES, Chat, Message, is_data, parts_of, text_of
from lc_ray.corpus.written import word_spans
from lc_ray.encode.reading import OWN_TEMPLATE, Reading
from lc_ray.errors import InputError

# A template that prints today's date gets this one, or the vectors would change from day to day. Llama 3.1 and 3.2
# print it where they have no clock.
DATE = datetime(2024, 7, 26)
# Transformers passes no function to a template, so a macro takes the place of its clock.
_DIRECTIVES = {f"%{letter}": DATE.strftime(f"%{letter}") for letter in "aAbBdHIjmMpSyY"} | {"%-d": "26", "%-m": "7"}
_STOPPED_CLOCK = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f" | replace({directive!r}, {value!r})" for directive, value in _DIRECTIVES.items())
    + " }}{% endmacro %}\n"
)
# Unicode reserves these characters for a program's own use. The number is the stretch's.
_MARKED = "\ufdd0{}\ufdd1{}\ufdd2"
_FOUND_MARKED = re.compile("\ufdd0(\\d+)\ufdd1([^\ufdd0\ufdd2]*)\ufdd2")
_ANY_MARK = re.compile("\ufdd0\\d+\ufdd1|\ufdd2")
# This finds the markup that a template looks for in a message, as in `'</think>' in content`.
_SOUGHT_MARKUP = re.compile(
    r"""(?:split|partition|replace|startswith|endswith)\(\s*(['"])(?P<argument>[<\[/][^'"]+)\1"""
    r"""|(['"])(?P<operand>[<\[/][^'"]+)\3\s+(?:not\s+)?in\b"""
)
_COMPARED_UNIT = re.compile(r"\w+|.", re.DOTALL)


class Conversation(NamedTuple):
    """A conversation as the model sees it.

    Attributes:
        text: What the template writes.
        places: For each character of `Chat.text`, where it is in `text`, or -1 if the template doesn't show it.
        own_parts: The ranges of the characters of `text` that are the messages' contents.
        is_adapted: Whether the template couldn't take the contents as they were, and got them in another form.
    """

    text: str
    places: np.ndarray
    own_parts: list[tuple[int, int]]
    is_adapted: bool


class _Stretch(NamedTuple):
    """Some characters of a message between which the template isn't expected to cut. `start` is in `Chat.text`."""

    start: int
    text: str
    is_from_parts: bool


@dataclass(frozen=True)
class ChatTemplate:
    """A tokenizer's way of writing conversations.

    Attributes:
        tokenizer: It applies the template, and supplies its special pieces.
        default: The template's source.
        for_tools: The source for conversations with tools, if the model has another for those.
    """

    tokenizer: Any
    default: str
    for_tools: str | None = None

    @classmethod
    def of(cls, tokenizer: Any) -> "ChatTemplate | None":
        """Return a tokenizer's own template, or None if it has none."""
        if not tokenizer.chat_template:
            return None
        default = tokenizer.get_chat_template()
        for_tools = tokenizer.get_chat_template(tools=[])
        return cls(tokenizer, default, None if for_tools == default else for_tools)

    @classmethod
    def of_reading(cls, reading: Reading, tokenizer: Any) -> "ChatTemplate | None":
        """Return the template with which a reading writes conversations, or None if it reads them as plain text."""
        if reading.chat_template not in (None, OWN_TEMPLATE):
            return cls(tokenizer, str(reading.chat_template), reading.template_for_tools)
        return cls.of(tokenizer) if reading.as_written else None

    def write_out(self, chat: Chat) -> Conversation:
        """Apply the template.

        Raises:
            InputError: The template refuses the conversation.
        """
        failures = []
        without_contents = None
        for messages in _forms(chat.messages):
            marked_messages, stretches = self._marked(messages, chat.messages)
            try:
                text = self._rendered(messages, chat.arguments)
                marked = self._rendered(marked_messages, chat.arguments)
            except Exception as error:  # A template is a program, and can fail in any way.
                failures.append(error)
                continue
            places, own_parts = _located(stretches, marked, text, len(chat.text))
            conversation = Conversation(text, places, own_parts, messages is not chat.messages)
            # A template that expects another form prints the contents as Python would, or not at all.
            telling = [stretch for stretch in stretches if stretch.is_from_parts] or stretches
            if not telling or any(places[stretch.start] >= 0 for stretch in telling):
                return conversation
            without_contents = without_contents or conversation
        if without_contents and not failures:
            return without_contents
        roles = ", ".join(message["role"] for message in chat.messages)
        raise InputError(
            f"The model's chat template refuses the conversation {chat.text!r:.80}, with the roles {roles:.200}: "
            f"{str(failures[0]).rstrip('.'):.300}. Mend such conversations, or give --encode words."
        )

    def with_words(self, stored: str, words: Sequence[str]) -> tuple[Conversation, np.ndarray]:
        """Write out a cell of the column `MESSAGES`, and find each word's range of characters in the result.

        The ranges are an array of (words, 2). A word that the template doesn't show has -1 for both.
        """
        chat = Chat.parse(stored)
        spans = word_spans(chat.text, words)
        if spans is None:
            raise InputError(
                f"The words of the conversation {chat.text!r:.100} aren't its pieces. Give --pretokenized."
            )
        conversation = self.write_out(chat)
        first_and_last = conversation.places[
            np.array([(start, stop - 1) for start, stop in spans], np.int64).reshape(-1, 2)
        ]
        is_shown = (first_and_last >= 0).all(1, keepdims=True)
        return conversation, np.where(is_shown, first_and_last + np.array([0, 1]), -1)

    def hidden_words(self, words: pa.ListArray, written: pa.Table) -> np.ndarray:
        """Mark the words of some conversations, laid end to end, that the model isn't given as words.

        A template may drop a message or its reasoning, and takes markup such as `<think>` for its own.
        """
        pairs = zip(written[MESSAGES].to_pylist(), words.to_pylist(), strict=True)
        return np.concatenate([np.zeros(0, bool), *(self.with_words(*pair)[1][:, 0] < 0 for pair in pairs)])

    def _rendered(self, messages: list[Message], arguments: dict[str, Any]) -> str:
        source = self.default if self.for_tools is None or arguments.get("tools") is None else self.for_tools
        # A row's arguments can't replace these.
        fixed = {"chat_template": _STOPPED_CLOCK + source, "tokenize": False}
        return self.tokenizer.apply_chat_template(messages, **arguments | fixed)

    @cached_property
    def _markup(self) -> re.Pattern[str]:
        """The pattern of the markup that the template looks for in a message, and of the tags that pair with that."""
        found = _SOUGHT_MARKUP.finditer(self.default + (self.for_tools or ""))
        sought = {match["argument"] or match["operand"] for match in found}
        sought |= {re.sub(r"^([<\[])/", r"\1", markup) for markup in sought}
        longest_first = sorted(sought, key=len, reverse=True)
        return re.compile("(" + ("|".join(map(re.escape, longest_first)) or "(?!)") + ")")

    def _marked(self, messages: list[Message], given: list[Message]) -> tuple[list[Message], list[_Stretch]]:
        """Put numbered marks around the stretches of the messages' contents. Return the new messages, and those.

        The marks leave out markup and the spaces beside it, so that the template still cuts and trims as it did.
        `messages` are the `given` ones in some form.
        """
        stretches: list[_Stretch] = []
        marked_messages = []
        at = 0
        for message, original in zip(messages, given, strict=True):
            has_parts = isinstance(message.get("content"), list)
            marked_parts = []
            for part in parts_of(message) if text_of(original) else []:
                pieces = self._markup.split(part)
                for number, piece in enumerate(pieces):
                    inner = piece.strip()
                    if inner and number % 2 == 0:
                        pieces[number] = piece.replace(inner, _MARKED.format(len(stretches), inner), 1)
                        stretches.append(_Stretch(at + piece.index(inner), inner, has_parts))
                    at += len(piece)
                marked_parts.append("".join(pieces))
            at += len(BETWEEN_MESSAGES)
            content = _as_parts(marked_parts) if has_parts else "".join(marked_parts)
            marked_messages.append(message | {"content": content} if marked_parts else message)
        return marked_messages, stretches


def _as_parts(texts: list[str]) -> list[dict[str, str]]:
    return [{"type": "text", "text": text} for text in texts]


def _as_string(message: Message) -> str:
    content = message.get("content")
    return json.dumps(content, ensure_ascii=False) if is_data(content) else text_of(message)


def _forms(messages: list[Message]) -> Iterator[list[Message]]:
    """Yield the messages as they were given, then with every content as a string, and then as a list of parts."""
    yield messages
    as_strings = [message | {"content": _as_string(message)} for message in messages]
    if as_strings != messages:
        yield as_strings
    yield [message | {"content": _as_parts(parts_of(message))} for message in as_strings]


def _located(
    stretches: list[_Stretch], marked: str, text: str, length: int
) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Find `Conversation.places` and `own_parts`, given what the template writes with the marks and without."""
    places = np.full(length, -1)
    # A template that compares a content with a fixed text may have gone another way because of the marks.
    into_text = np.append(_moved(_ANY_MARK.sub("", marked), text), -1)
    own_parts = []
    at = 0
    end_of_last = 0
    for match in _FOUND_MARKED.finditer(marked):
        at += len(_ANY_MARK.sub("", marked[end_of_last : match.start()]))
        stretch = stretches[int(match[1])] if int(match[1]) < len(stretches) else _Stretch(0, "", False)
        inside = _moved(stretch.text, match[2])
        found = into_text[np.where(inside < 0, -1, at + inside)]
        shown = found[found >= 0]
        if len(shown):
            own_parts.append((int(shown[0]), int(shown[-1]) + 1))
            # Of a message that is written twice, the first copy counts.
            slot = places[stretch.start : stretch.start + len(found)]
            if (slot < 0).all():
                slot[:] = found
        at += len(match[2])
        end_of_last = match.end()
    return places, own_parts


def _moved(before: str, after: str) -> np.ndarray:
    """Find where each character of a text is in an edited copy of it. One that is gone gets -1."""
    if before == after:
        return np.arange(len(before))
    # Templates write a tool's answer as a string of JSON.
    if json.dumps(before, ensure_ascii=False)[1:-1] == after:
        return np.cumsum([len(json.dumps(character, ensure_ascii=False)) - 2 for character in before]) - 1
    units = [_COMPARED_UNIT.findall(text) for text in (before, after)]
    old_edges, new_edges = (np.r_[0, np.cumsum(list(map(len, of_text)), dtype=np.int64)] for of_text in units)
    places = np.full(len(before), -1)
    for old, new, count in SequenceMatcher(None, units[0], units[1]).get_matching_blocks():
        places[old_edges[old] : old_edges[old + count]] = np.arange(new_edges[new], new_edges[new + count])
    return places
