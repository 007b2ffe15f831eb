"""This module lists the distinct texts of a run's prompts."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from agtrace.billing.tokens.pieces import Piece, PieceKind
from agtrace.blame.mcp import ToolLists
from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.run import Run
from agtrace.cassettes.sources import Source
from agtrace.providers.overlap import common_prefix

_REMEMBERED_REPLIES = 50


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
        earlier: tuple[Piece, ...] = ()
        for call in count_calls(tool_lists.reading(exchanges), counted=False):
            new, earlier = call.pieces[common_prefix(earlier, call.pieces) :], call.pieces
            for kind, text, _, name in new:
                if hash(text) not in seen and kind not in ("media", "framing"):
                    seen.add(hash(text))
                    if not (kind == "assistant" and name):  # a tool call is the model's
                        server = tool_lists.server_of(name, text) if kind == "tool_schema" else None
                        said = tuple(replies) if kind != "instructions" else ()
                        yield PromptText(kind, text, said, given, name, server)
            replies.extend([call.reply.text, *(tool_call.arguments for tool_call in call.reply.tool_calls)])
