"""This module cuts a run's raw requests into chunks that its calls share, so that each is stored once."""

import re
from bisect import bisect_right
from dataclasses import replace
from typing import NamedTuple

from agtrace.cassettes.compression import decompressed
from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.recent_texts import RecentTexts
from agtrace.errors import InputError
from agtrace.providers.overlap import common_prefix
from agtrace.redaction.redactor import Redactor

_SHORTEST_CHUNK = 256
# The start of an object in a JSON array, or the key after an array. Inside a string, quotes are escaped.
_CHUNK_END = re.compile(r'[\[,](?=\s*\{\s*")|\],(?=\s*")')


class _CutText(NamedTuple):
    text: str
    starts: list[int]
    chunks: list[str]


class RequestCutter:
    """A RequestCutter cuts one run's requests in order, and reuses the chunks of a repeated start."""

    def __init__(self, redactor: Redactor | None) -> None:
        self._redactor = redactor
        self._recent: RecentTexts[_CutText] = RecentTexts()

    def cut(self, exchange: Exchange) -> list[str] | None:
        """Return the chunks of the request's body, or None if it cannot be decompressed."""
        try:
            if self._redactor:
                self._redactor.request(exchange := replace(exchange))
            body = decompressed(exchange.request_headers, exchange.request_body)[1]
        except InputError:
            return None
        text = body.decode(errors="backslashreplace")
        earlier = self._recent.likest(body) or _CutText("", [0], [])
        # Where a chunk ends depends on what follows, so the last one that is the same is cut again.
        kept = max(0, bisect_right(earlier.starts, common_prefix(earlier.text, text)) - 2)
        starts, chunks = earlier.starts[: kept + 1], earlier.chunks[:kept]
        while (start := starts[-1]) < len(text):
            found = _CHUNK_END.search(text, start + _SHORTEST_CHUNK)
            starts.append(found.end() if found else len(text))
            chunks.append(text[start : starts[-1]])
        self._recent.add(body, _CutText(text, starts, chunks))
        return chunks
