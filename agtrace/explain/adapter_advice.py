"""This module reads the advice that a run stores from its adapter, and picks what applies to a diff."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

_WITHDRAWN = (
    "It adds no text. Each tool's schema goes with every call",
    "It adds no prompt of its own while `markdown`",
    "Pass `system_message=None` to drop its prompt; `reflect_on_tool_use",
    "Wrap each tool as `tool(f, parse_docstring=True)`, or its raw docstring",
    "Delete the `title` of `tool.params_json_schema`",
    "Pass `output_type=ToolOutput(Schema, description=yours)`",
    'Pass `prompt_templates={**EMPTY_PROMPT_TEMPLATES, "system_prompt": yours}`',
)
"""How the advice in runs of the first release begins. It was never measured, and some breaks the agent."""


class StoredAdvice(NamedTuple):
    """StoredAdvice is one piece of an adapter's advice, for the API of the run that holds it."""

    text: str
    kind: str = ""
    """The kind of part that it shrinks. It is empty if the adapter did not say where its advice applies."""
    removes: str = ""

    def shrinks(self, kind: str, text: str) -> bool:
        """Return whether following it would shrink this text of a prompt."""
        return kind == self.kind and self.removes in text


def stored_advice(about: Mapping[str, Any]) -> tuple[StoredAdvice, ...]:
    """Return the advice in a run's `about`. Withdrawn advice has an empty text."""
    if isinstance(pieces := about.get("advice_pieces"), list):
        return tuple(
            StoredAdvice(*(str(piece.get(name, "")) for name in StoredAdvice._fields))
            for piece in pieces
            if isinstance(piece, dict)
        )
    text = str(about.get("advice") or "")
    return (StoredAdvice("" if text.startswith(_WITHDRAWN) else text),) if text else ()


def joined(pieces: Iterable[StoredAdvice]) -> str:
    """Return pieces of advice as one text."""
    return " ".join(piece.text for piece in pieces)
