"""Writing a conversation out with a model's chat template, and finding its messages in the result."""

import re
from typing import Any, NamedTuple

from jinja2 import TemplateError

from lc_ray.corpus.chat import BETWEEN_MESSAGES, Message
from lc_ray.encode.pieces import Splitter
from lc_ray.errors import InputError

# A stand-in for a message's content: its number between two private characters, inside spaces that may be trimmed.
_STAND_IN = "\u2003\ue000{}\ue001\u2003"
_FOUND_STAND_IN = re.compile("(\u2003?)\ue000(\\d+)\ue001\u2003?")


class Stretch(NamedTuple):
    """The characters start..stop-1 of the messages' joined text, which lie `shift` later in the conversation."""

    start: int
    stop: int
    shift: int


class Conversation(NamedTuple):
    """A conversation as the model sees it.

    Attributes:
        text: The messages inside the template.
        stretches: Where each message is, in order.
        is_exact: False if the template would have changed or dropped part of a message. That part is kept here.
    """

    text: str
    stretches: list[Stretch]
    is_exact: bool

    @property
    def own_parts(self) -> list[tuple[int, int]]:
        """The ranges of the text's characters that are messages."""
        return [(start + shift, stop + shift) for start, stop, shift in self.stretches]


def template_of(tokenizer: Any, name: str) -> str:
    """Return a tokenizer's chat template, or raise InputError if it has none. `name` is the model's."""
    if not tokenizer.chat_template:
        raise InputError(
            f"The corpus holds conversations, and {name} has no chat template. Give --model a chat model, or "
            "--encode words to read the messages as plain text."
        )
    return tokenizer.get_chat_template()


def write_out(splitter: Splitter, messages: list[Message], for_reply: bool = False) -> Conversation:
    """Apply the chat template. It is applied to stand-ins too, so that no search can mistake its text for a message.

    With `for_reply`, the text ends with the opening of the assistant's turn.
    """
    stand_ins = [message | {"content": _STAND_IN.format(number)} for number, message in enumerate(messages)]
    frame = _rendered(splitter, stand_ins, for_reply)
    found = list(_FOUND_STAND_IN.finditer(frame))
    if [int(match[2]) for match in found] != list(range(len(messages))):
        roles = ", ".join(message["role"] for message in messages)
        raise InputError(
            f"The model's chat template leaves out or reorders messages with the roles {roles:.200}. "
            "Remove those that it doesn't know, or give --encode words."
        )
    text = ""
    stretches = []
    end_of_last = 0
    start = 0
    for match, message in zip(found, messages, strict=True):
        content = message["content"]
        shown = content if match[1] else content.strip()
        text += frame[end_of_last : match.start()]
        first = start + content.index(shown)
        stretches.append(Stretch(first, first + len(shown), len(text) - first))
        text += shown
        end_of_last = match.end()
        start += len(content) + len(BETWEEN_MESSAGES)
    text += frame[end_of_last:]
    return Conversation(text, stretches, text == _rendered(splitter, messages, for_reply))


def _rendered(splitter: Splitter, messages: list[Message], for_reply: bool) -> str:
    template = splitter.chat_template or template_of(splitter.tokenizer, "the model")
    try:
        return splitter.tokenizer.apply_chat_template(
            messages, chat_template=template, add_generation_prompt=for_reply, tokenize=False
        )
    except TemplateError as error:
        roles = ", ".join(message["role"] for message in messages)
        raise InputError(
            f"The model's chat template refuses a conversation with the roles {roles:.200}: {error} "
            "Mend such conversations, or give --encode words."
        ) from None
