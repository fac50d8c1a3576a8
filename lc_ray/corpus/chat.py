"""Conversations: rows with a list of `messages`, each of which has a `role` and a `content`.

A whole conversation is one sentence of the corpus, so that the model reads each message after those before it.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from lc_ray.corpus.text import composed
from lc_ray.errors import InputError

# This column holds a conversation's messages as JSON. No column of a user's table is stored under a name with a space.
MESSAGES = "chat messages"
# This one gives each word its speaker's role.
ROLE = "role"
# A conversation's text is its messages' contents, joined by this.
BETWEEN_MESSAGES = "\n"
# Chat templates know these roles only in this spelling.
_USUAL_ROLES = ("system", "user", "assistant", "tool")
Message = dict[str, str]


def are_conversations(rows: list[dict[str, Any]]) -> bool:
    """Tell whether a table's first rows are conversations."""
    lists = [row.get("messages") for row in rows if row.get("messages")]
    return bool(lists) and all(isinstance(messages, list) and isinstance(messages[0], dict) for messages in lists)


def as_text_rows(rows: Iterable[tuple[int, dict[str, Any]]], url: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Give each numbered row a `text`, and its messages as JSON. Raises InputError for a malformed message."""
    for line, row in rows:
        given = row.get("messages") or []
        messages = [
            _checked(message, f"{url}, line {line}") for message in (given if isinstance(given, list) else [given])
        ]
        others = {name: cell for name, cell in row.items() if name not in ("messages", ROLE)}
        text = BETWEEN_MESSAGES.join(message["content"] for message in messages)
        yield line, others | {"text": text, MESSAGES: json.dumps(messages, ensure_ascii=False)}


def parse_messages(stored: str) -> list[Message]:
    """Read the messages that `as_text_rows` stored."""
    return json.loads(stored)


def _checked(message: Any, where: str) -> Message:
    """Reduce a message to its role and its text. Its content may be missing, as in a tool call, or a list of parts."""
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        raise InputError(f'{where} has the message {message!r:.80}. Give each as {{"role": ..., "content": ...}}.')
    content = message.get("content") or ""
    if isinstance(content, list) and all(isinstance(part, dict) and part.get("type") == "text" for part in content):
        content = "".join(str(part.get("text") or "") for part in content)
    if not isinstance(content, str):
        raise InputError(f"{where} has a message whose content is not text. Remove its images or other parts.")
    role = message["role"].strip()
    if role.lower() in _USUAL_ROLES:
        role = role.lower()
    return {"role": role, "content": composed(content)}
