"""This module defines the parts of a prompt."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from agtrace.billing.tokens.pieces import WITHOUT_TEXT
from agtrace.cassettes.sources import Source

Kind = Literal[
    "instructions",
    "user",
    "wrapper",
    "tool_schema",
    "output_schema",
    "assistant",
    "tool_result",
    "media",
    "thinking",
    "builtin_tool",
    "stored",
    "framing",
    "unexplained",
]
Origin = Literal["framework", "app", "model", "tool", "provider", "unknown"]

DESCRIBED: frozenset[Kind] = frozenset({*WITHOUT_TEXT, "unexplained"})
"""The kinds whose `text` describes the tokens, instead of holding them."""

SCHEMAS: frozenset[Kind] = frozenset({"tool_schema", "output_schema"})

# Begins at the underscore, since a search for a literal is many times faster than one for a choice.
_AFTER_PREFIX = "|".join(
    rf"(?<=\b{prefix}_)" for prefix in ("call", "toolu", "tooluse", "fc", "msg", "rs", "resp")
)
_NUMBER = re.compile(r"\d+")
_SERVER_ID = re.compile(rf"_(?:{_AFTER_PREFIX})(?=[\w-]{{20}}|[A-Za-z_-]*\d)[\w-]+")


class Group(NamedTuple):
    """A Group is what parts share when a view puts them on one line, or a diff makes them one cause."""

    kind: Kind
    origin: Origin
    name: str
    package: str | None
    file: str | None


class Part(NamedTuple):
    """A Part is some of a prompt's tokens, with what they are and who wrote them."""

    kind: Kind
    origin: Origin
    tokens: int
    """This is below zero only if `unexplained`, where the provider billed less than was counted."""
    text: str
    source: Source | None = None
    name: str = ""
    """The tool, for its schema, call or result. For a wrapper, the kind of text that it is around. For a
    schema's description that a framework set among other text, the kind of that schema."""
    resent: bool = False
    """Whether an earlier call of the sample carried it too."""
    inferred: bool = False
    """Whether its size comes from the bill, and not from a count."""

    def __repr__(self) -> str:
        return f"<Part {self.kind} by {self.origin}: {self.tokens:,} tokens, {preview(self.text)}>"

    @property
    def group(self) -> Group:
        """Return the group that this part is added up in."""
        if self.kind == "output_schema" or (self.kind == "assistant" and self.origin == "model"):
            return Group(self.kind, self.origin, "", None, None)
        if self.source is None or self.origin == "tool" or self.kind == "tool_schema":
            return Group(self.kind, self.origin, self.name, None, None)
        return Group(self.kind, self.origin, self.name, self.source.package, self.source.file)


def preview(text: str, length: int = 40) -> str:
    """Return the start of a text as a Python literal, for a short `repr`."""
    return repr(text if len(text) <= length else f"{text[: length - 3]}...")


@lru_cache(maxsize=32)
def without_digits(text: str) -> str:
    """Return the text with every number as 0, since prompts count steps and tell the time."""
    return _NUMBER.sub("0", text)


@lru_cache(maxsize=32)
def without_values(text: str) -> str:
    """Return the words that have no digit in them, which leaves out times, counters and ids."""
    return " ".join(word for word in text.split() if not _NUMBER.search(word))


def without_ids(text: str) -> str:
    """Return the text without the ids that a server made, which differ from run to run."""
    return _SERVER_ID.sub("_*", text)
