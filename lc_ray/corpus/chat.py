"""Conversations: lists of messages, each of which has a `role` and a `content`. `chat_forms.py` finds them in a row.

A whole conversation is one sentence of the corpus, so that the model reads each message after those before it. Only
the messages' contents have words. All else that a row says is kept for the model's chat template.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from lc_ray.corpus.chat_forms import ChatForm
from lc_ray.corpus.text import composed, parse_json, with_numbers
from lc_ray.errors import InputError

# This column holds a conversation as JSON. No column of a user's table is stored under a name with a space.
MESSAGES = "chat messages"
# This one gives each word its speaker's role.
ROLE = "role"
# These columns of a row are arguments of the chat template.
FOR_TEMPLATE = ("tools", "documents", "chat_template_kwargs")
# With this argument, a template ends with the opening of the assistant's turn.
FOR_REPLY = "add_generation_prompt"
# A conversation's text is its messages' contents, joined by this.
BETWEEN_MESSAGES = "\n"
# Chat templates know these roles only in this spelling.
_USUAL_ROLES = ("system", "developer", "user", "assistant", "tool")
Message = dict[str, Any]


class Chat(NamedTuple):
    """A conversation as its row gave it.

    Attributes:
        messages: Each has a role. Its content is a string, a list of parts of text, None or absent. A tool's
            may also be any other JSON, which has no words.
        arguments: What else the template is given, such as `tools`.
    """

    messages: list[Message]
    arguments: dict[str, Any]

    @classmethod
    def parse(cls, stored: str) -> "Chat":
        """Read a cell of the column `MESSAGES`."""
        value = json.loads(stored)
        return cls(value, {}) if isinstance(value, list) else cls(**value)

    def to_json(self) -> str:
        """Write the conversation as a cell of the column `MESSAGES`."""
        return json.dumps(self._asdict() if self.arguments else self.messages, ensure_ascii=False, default=str)

    @property
    def text(self) -> str:
        """The messages' contents, joined."""
        return BETWEEN_MESSAGES.join(map(text_of, self.messages))


def parts_of(message: Message) -> list[str]:
    """List the texts that make up a message's content."""
    content = message.get("content") or []
    if isinstance(content, str):
        return [content]
    return [] if is_data(content) else [part["text"] for part in content]


def is_data(content: Any) -> bool:
    """Tell whether a message's content is a value of JSON that a tool returned, and not text or a list of parts."""
    if isinstance(content, list):
        return not all(isinstance(part, dict) and str(part.get("type")).endswith("text") for part in content)
    return content is not None and not isinstance(content, str)


def text_of(message: Message) -> str:
    """Give a message's content as one string."""
    return "".join(parts_of(message))


def as_text_rows(
    rows: Iterable[tuple[int, dict[str, Any]]], url: str, form: ChatForm, pads_with_nulls: bool
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Give each numbered row a `text`, and its conversation as JSON. Raises InputError for a malformed message.

    `pads_with_nulls` says that the file gives every object the fields of all the others, as Parquet does.
    """
    for line, row in rows:
        where = f"{url}, line {line}"
        messages = [_checked(message, where) for message in form.messages(row)]
        chat = Chat(with_numbers(messages), with_numbers(_arguments(row, where)))
        if pads_with_nulls:
            chat = Chat(*map(_without_nulls, chat))
        others = {name: cell for name, cell in row.items() if name not in (*form.columns, *FOR_TEMPLATE, ROLE)}
        yield line, others | {"text": chat.text, MESSAGES: chat.to_json()}


def _arguments(row: dict[str, Any], where: str) -> dict[str, Any]:
    """Collect what a row has for the template beside its messages."""
    arguments = {name: _unpacked(row[name], f"{where}: {name}") for name in FOR_TEMPLATE if row.get(name)}
    named = arguments.pop("chat_template_kwargs", None) or {}
    are_lists = all(
        isinstance(value, list) and all(isinstance(item, dict) for item in value) for value in arguments.values()
    )
    if not are_lists or not isinstance(named, dict):
        raise InputError(f"{where}: tools and documents must be lists of objects, and chat_template_kwargs an object.")
    return named | arguments


def _unpacked(value: Any, where: str) -> Any:
    """Read a list or an object that was saved as a string of JSON, as tables with fixed types have them."""
    return parse_json(value, where) if isinstance(value, str) else value


def _without_nulls(value: Any) -> Any:
    """Remove the fields that are null, at any depth. A message keeps its content, which a tool call has as null."""
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {name for name, item in value.items() if item is not None or (name == "content" and "role" in value)}
    return {name: _without_nulls(item) for name, item in value.items() if name in kept}


def _checked(message: Any, where: str) -> Message:
    """Give a message with its role in the usual spelling, and without the fields that say nothing."""
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        raise InputError(f'{where} has the message {message!r:.80}. Give each as {{"role": ..., "content": ...}}.')
    role = message["role"].strip()
    checked: Message = {"role": role.lower() if role.lower() in _USUAL_ROLES else role}
    if "content" in message:
        is_from_tool = checked["role"] == "tool" and is_data(message["content"])
        checked["content"] = message["content"] if is_from_tool else _checked_content(message["content"], where)
    if message.get("tool_calls"):
        checked["tool_calls"] = _unpacked(message["tool_calls"], f"{where}: tool_calls")
    # Some templates take a message for a tool call if it has that field at all.
    others = {name: value for name, value in message.items() if name not in checked and value not in (None, [])}
    if not checked.keys() & {"content", "tool_calls"} and others.keys() & {"text", "value", "parts", "message"}:
        raise InputError(f'{where} has the message {message!r:.80}. Give its text as "content".')
    return checked | others


def _checked_content(content: Any, where: str) -> str | list[dict[str, str]] | None:
    """Give a message's content as a string, a list of parts of text, or None."""
    if content is None:
        return None
    if isinstance(content, str):
        return composed(str(content))
    texts = [_text_of_part(part) for part in content] if isinstance(content, list) else [None]
    if None in texts:
        raise InputError(f"{where} has a message whose content is not text. Remove its images or other parts.")
    return [{"type": "text", "text": composed(str(text))} for text in texts]


def _text_of_part(part: Any) -> str | None:
    """Find the text of one part of a content, or return None if it is something else."""
    if not isinstance(part, dict) or part.get("type") not in ("text", "input_text", "output_text"):
        return None
    return next((part[name] for name in ("text", "value", "content") if isinstance(part.get(name), str)), None)
