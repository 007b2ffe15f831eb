"""This module cuts a run's raw requests into chunks that its calls share, so that each is stored once."""

import re
from bisect import bisect_right
from dataclasses import replace

from agtrace.cassettes.compression import decompressed
from agtrace.cassettes.exchange import Exchange
from agtrace.errors import InputError
from agtrace.providers.overlap import common_prefix
from agtrace.redaction.redactor import Redactor

_SHORTEST_CHUNK = 256
# The start of an object in a JSON array, or the key after an array. Inside a string, quotes are escaped.
_CHUNK_END = re.compile(r'[\[,](?=\s*\{\s*")|\],(?=\s*")')


class RequestCutter:
    """A RequestCutter cuts one run's requests in order, and reuses the chunks of a repeated start."""

    def __init__(self, redactor: Redactor | None) -> None:
        self._redactor = redactor
        self._text, self._starts = "", [0]
        self._chunks: list[str] = []

    def cut(self, exchange: Exchange) -> list[str] | None:
        """Return the chunks of the request's body, or None if it cannot be decompressed."""
        try:
            if self._redactor:
                self._redactor.request(exchange := replace(exchange))
            body = decompressed(exchange.request_headers, exchange.request_body)[1]
        except InputError:
            return None
        text = body.decode(errors="backslashreplace")
        # Where a chunk ends depends on what follows, so the last one that is the same is cut again.
        kept = max(0, bisect_right(self._starts, common_prefix(self._text, text)) - 2)
        del self._starts[kept + 1 :], self._chunks[kept:]
        self._text = text
        while (start := self._starts[-1]) < len(text):
            found = _CHUNK_END.search(text, start + _SHORTEST_CHUNK)
            self._starts.append(found.end() if found else len(text))
            self._chunks.append(text[start : self._starts[-1]])
        return self._chunks.copy()
