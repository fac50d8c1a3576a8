"""The forms in which conversations are published. Each turns a row into a list of messages with roles and contents."""

import ast
import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

Cells = dict[str, Any]
_ROLES_IN_SHAREGPT = {"human": "user", "gpt": "assistant", "function_call": "assistant", "observation": "tool"}


class ChatForm(NamedTuple):
    """One way to lay a conversation out in a table.

    Attributes:
        required: The columns that mark a table as being of this form.
        optional: The other columns that belong to the conversation.
        turns: Makes a row's messages, but for a system prompt that has a column of its own.
    """

    required: tuple[str, ...]
    optional: tuple[str, ...]
    turns: Callable[[Cells], list[Any]]

    @property
    def columns(self) -> tuple[str, ...]:
        """All the columns that make up a conversation."""
        return (*self.required, *self.optional)

    def messages(self, row: Cells) -> list[Any]:
        """List a row's messages. They are not checked here."""
        turns = [_with_usual_names(turn) for turn in self.turns(row)]
        has_system = any(isinstance(turn, dict) and turn.get("role") == "system" for turn in turns[:1])
        return turns if has_system or not turns else [*_said("system", row.get("system")), *turns]


def form_of(rows: list[Cells]) -> ChatForm | None:
    """Find the form of a table's conversations from its first rows, or return None if it has none."""
    for name in ("messages", "conversations", "conversation"):
        lists = list(filter(None, (_turns_in(name, row) for row in rows)))
        if lists and all(isinstance(turns[0], dict) for turns in lists):
            return ChatForm((name,), ("system",), partial(_turns_in, name))
    names = {name for row in rows for name in row}
    return next((form for form in _IN_COLUMNS if names.issuperset(form.required)), None)


def _turns_in(column: str, row: Cells) -> list[Any]:
    turns = _unpacked(row.get(column)) or []
    return list(map(_unpacked, turns)) if isinstance(turns, list) else [turns]


def _unpacked(cell: Any) -> Any:
    """Read messages that were saved as a string: of JSON, or as pandas prints them into CSV. Other text stays text."""
    if isinstance(cell, str) and re.match(r"""\s*(\[\s*\]\s*$|\[?\s*\{\s*["'])""", cell):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell)
    return cell


def _with_usual_names(turn: Any) -> Any:
    """Rename the fields and the roles of a message in ShareGPT's form."""
    if not isinstance(turn, dict) or turn.get("role") or not isinstance(turn.get("from"), str):
        return turn
    role = _ROLES_IN_SHAREGPT.get(turn["from"].strip().lower(), turn["from"])
    renamed = {"content" if name == "value" else name: value for name, value in turn.items() if name != "from"}
    return renamed | {"role": role}


def _said(role: str, cell: Any) -> list[Any]:
    """Make the messages of a cell that holds one speaker's text, or a list of messages."""
    if isinstance(cell, list):
        return cell
    return [{"role": role, "content": cell}] if cell else []


def _prompt_and_completion(row: Cells) -> list[Any]:
    return _said("user", row.get("prompt")) + _said("assistant", row.get("completion"))


def _alpaca(row: Cells) -> list[Any]:
    request = "\n\n".join(str(row[name]) for name in ("instruction", "input") if row.get(name))
    return _said("user", request) + _said("assistant", row.get("output"))


_IN_COLUMNS = (
    ChatForm(("prompt", "completion"), ("system",), _prompt_and_completion),
    ChatForm(("instruction", "output"), ("input", "system"), _alpaca),
)
