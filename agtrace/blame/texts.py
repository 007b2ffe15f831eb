"""This module lists the distinct texts of a run's prompts."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import orjson

from agtrace.billing.tokens.pieces import PieceKind
from agtrace.blame.mcp import ToolLists
from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.recent_texts import RecentTexts
from agtrace.cassettes.run import Run
from agtrace.cassettes.sources import Source
from agtrace.providers.overlap import common_prefix
from agtrace.providers.registry import api_of

_REMEMBERED_REPLIES = 50
_SHORT_HISTORY_BYTES = 4096
_MAX_CUTS_TRIED = 6
_MANY_OBJECTS = 8
_OBJECT_END = re.compile(rb"\},")
_HISTORY = re.compile(rb'"(?:messages|input|contents)"\s*:\s*\[')


class PromptText(NamedTuple):
    """A PromptText is one text of a request, with what is known not to come from a file."""

    kind: PieceKind
    text: str
    replies: Iterable[str] = ()
    """What the model said before. No file wrote that, whatever words it shares with one."""
    given: Iterable[str] = ()
    """What the task handed to the framework, and so no library wrote."""
    name: str = ""
    """For a schema, its name."""
    server: Source | None = None
    """For a tool's schema, the MCP server that listed it in the recorded traffic."""


def quoted_mask(text: str, quotes: Iterable[str]) -> bytearray | None:
    """Return a 1 for each character that belongs to a quote, or None if the text holds no quote."""
    mask = None
    for quote in {quote.strip() for quote in quotes} - {""}:
        at = text.find(quote)
        while at >= 0:
            mask = mask or bytearray(len(text))
            mask[at : at + len(quote)] = b"\1" * len(quote)
            at = text.find(quote, at + len(quote))
    return mask


def distinct_texts(run: Run) -> Iterator[PromptText]:
    """Yield each text of the run's prompts once, in order."""
    distinct = DistinctTexts()
    for key in run.cassettes:
        sample = run.samples.get(key)
        given = [text for texts in sample.given.values() for text in texts] if sample else []
        yield from distinct.in_sample(run.exchanges(key), given)


class DistinctTexts:
    """DistinctTexts yields the texts of a run's prompts, and remembers which it has already yielded."""

    def __init__(self) -> None:
        self._seen: set[int] = set()  # hashes, so that memory does not grow with the prompts
        self._tool_lists = ToolLists()

    def in_sample(self, exchanges: Iterable[Exchange], given: Iterable[str] = ()) -> Iterator[PromptText]:
        """Yield the new texts of one sample's exchanges. `given` is what its task handed to the framework."""
        from agtrace.billing.tokens.counting import count_calls

        seen, tool_lists = self._seen, self._tool_lists
        replies: deque[str] = deque(maxlen=_REMEMBERED_REPLIES)
        for call in count_calls(_without_old_turns(tool_lists.reading(exchanges)), counted=False):
            for kind, text, _, name in call.pieces:
                if hash(text) not in seen and kind not in ("media", "framing"):
                    seen.add(hash(text))
                    if not (kind == "assistant" and name):  # a tool call is the model's
                        server = tool_lists.server_of(name, text) if kind == "tool_schema" else None
                        said = tuple(replies) if kind != "instructions" else ()
                        yield PromptText(kind, text, said, given, name, server)
            replies.extend([call.reply.text, *(tool_call.arguments for tool_call in call.reply.tool_calls)])


def _without_old_turns(exchanges: Iterable[Exchange]) -> Iterator[Exchange]:
    """Cut from each request the messages that an earlier one began with, so each is parsed only once."""
    recent: RecentTexts[tuple[bytes, set[str]]] = RecentTexts()
    for exchange in exchanges:
        body = exchange.request_body
        history = api_of(exchange.method, exchange.url) and _HISTORY.search(body)
        if not history or len(body) - history.end() < _SHORT_HISTORY_BYTES or not _has_many_objects(body):
            yield exchange
            continue
        earlier, keys = recent.likest(body) or (b"", set())
        same, middle = common_prefix(body, earlier), (history.end() + len(body)) // 2
        if same >= middle and (shorter := _cut(body, history.end(), same, keys)):
            recent.add(body, (body, keys))
            yield replace(exchange, request_body=shorter)
        else:
            recent.add(body, (body, _keys(body)))
            yield exchange


def _has_many_objects(body: bytes) -> bool:
    return len(list(islice(_OBJECT_END.finditer(body, 0, 2**20), _MANY_OBJECTS))) == _MANY_OBJECTS


def _cut(body: bytes, start: int, end: int, keys: set[str]) -> bytes | None:
    """Return the body without the messages from `start` to the last boundary before `end`.

    A cut anywhere but between two messages leaves invalid JSON, or loses one of the request's `keys`.
    """
    for _ in range(_MAX_CUTS_TRIED):
        reach = max(start, end - 2**18)
        if (end := max(body.rfind(b"},{", reach, end), body.rfind(b"}, {", reach, end))) < 0:
            break
        if keys and _keys(shorter := body[:start] + body[end + 2 :]) == keys:
            return shorter
    return None


def _keys(body: bytes) -> set[str]:
    try:
        request = orjson.loads(body)
    except orjson.JSONDecodeError:
        return set()
    return set(request) if isinstance(request, dict) else set()
