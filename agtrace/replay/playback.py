"""This module hands a recorded reply back, in its chunks and, if asked, at its recorded pace."""

import time
from collections.abc import AsyncIterator, Iterator

from agtrace.cassettes.exchange import Exchange
from agtrace.replay.player import Player

_TURN_SECONDS = 0.02
"""The head start that an identical call which ended earlier gets, so that callers finish in order."""
_PATIENCE_SECONDS = 1.0
"""How long to wait for the program to do as it did when recorded: to ask, to cancel or to hang up."""
_NO_WAIT = {"retry-after": ["0"], "retry-after-ms": ["1"]}


class Playback:
    """A Playback is one recorded reply on its way to the program.

    A client hook calls `wait`, sends the status and `headers`, and then iterates for the chunks of the body.
    """

    def __init__(
        self, exchange: Exchange, player: Player | None = None, position: int = 0, *, realtime: bool = False
    ):
        self.exchange = exchange
        self._player = player
        self._position = position
        self._realtime = realtime
        self._asked = time.monotonic()

    @property
    def breaks_off(self) -> bool:
        """Return whether a client that reads past the recorded chunks must get an error, not an end."""
        return self.exchange.outcome != "complete"

    @property
    def is_plain(self) -> bool:
        """Return whether the whole body can be handed over at once."""
        return not (self.exchange.chunks or self._realtime or self.breaks_off)

    @property
    def failure(self) -> tuple[str, str]:
        """Return the name of the exception to raise when the reply breaks off, and its message."""
        name, _, message = self.exchange.error.partition(": ")
        return name, message or "the recorded reply ends here"

    def headers(self) -> list[tuple[str, str]]:
        """Return the reply's headers. Unless the timing is kept, they tell a client to retry at once."""
        headers = self.exchange.response_headers
        if (self.exchange.status in (408, 409, 429) or self.exchange.status >= 500) and not self._realtime:
            headers = {name: headers[name] for name in headers if name.lower() not in _NO_WAIT} | _NO_WAIT
        is_head = self.exchange.method == "HEAD"
        framing = ("transfer-encoding",) if is_head else ("transfer-encoding", "content-length")
        listed = [(name, value) for name in headers if name.lower() not in framing for value in headers[name]]
        if self.is_plain and not is_head:
            listed.append(("content-length", str(len(self.exchange.response_body))))
        return listed

    def _until(self, seconds: float) -> float:
        return max(0.0, self._asked + seconds - time.monotonic())

    def _waits_before_reply(self) -> Iterator[float]:
        exchange, player = self.exchange, self._player
        if self._realtime:
            yield self._until(exchange.chunks[0][0] if exchange.chunks else exchange.seconds)
        elif player and self._position in player.finished_before:
            yield from self._waits_for_turn(player)
        if exchange.status == 0 and exchange.outcome == "closed":
            yield self._until(exchange.seconds + _PATIENCE_SECONDS)

    def _waits_for_turn(self, player: Player) -> Iterator[float]:
        """Yield the waits that make identical, overlapping calls finish in the recorded order."""
        delay, later = 0.0, self._position
        while (earlier := player.finished_before.get(later)) is not None and delay < _PATIENCE_SECONDS:
            while earlier not in player.ledger and self._until(min(self.exchange.seconds, _PATIENCE_SECONDS)):
                yield 0.002
            delay += min(player.exchanges[later].ended - player.exchanges[earlier].ended, _TURN_SECONDS)
            if earlier in player.reply_times:  # that one already waits for all before it
                delay += max(0.0, player.reply_times[earlier] - time.monotonic())
                break
            later = earlier
        delay = min(delay, _PATIENCE_SECONDS)
        player.reply_times[self._position] = time.monotonic() + delay
        yield delay

    def _posts_meanwhile(self) -> Iterator[tuple[int, Exchange | None]]:
        """Yield the posts to the server while this stream was open. As in MCP, its events may answer them."""
        stream = self.exchange
        if self._player and stream.method == "GET" and stream.chunks:
            exchanges = self._player.exchanges
            origin = "/".join(stream.url.split("/")[:3]) + "/"
            for position in range(self._position + 1, len(exchanges)):
                if (other := exchanges[position]).started > stream.ended:
                    return
                if other.method == "POST" and other.url.startswith(origin):
                    yield position, other

    def _steps(self) -> Iterator[float | bytes]:
        """Yield the chunks of the body, and between them the seconds to wait."""
        body, start = self.exchange.response_body, 0
        posts, ledger = self._posts_meanwhile(), self._player.ledger if self._player else ()
        position, post = next(posts, (0, None))
        for number, (seconds, size) in enumerate(self.exchange.chunks, 1):
            if self._realtime:
                yield self._until(seconds)
            while post and post.started < self.exchange.started + seconds:
                while position not in ledger and self._until(seconds + 5 * _PATIENCE_SECONDS):
                    yield 0.002
                position, post = next(posts, (0, None))
            # Redaction and decompression change the length, so the last chunk takes what is left.
            end = len(body) if number == len(self.exchange.chunks) else start + size
            if chunk := body[start:end]:
                yield chunk
            start = end
        if body and not self.exchange.chunks:
            yield body
        if self.exchange.outcome == "closed":
            yield self._until(self.exchange.seconds + _PATIENCE_SECONDS)

    def wait(self) -> None:
        """Sleep until the reply's headers are due."""
        for seconds in self._waits_before_reply():
            time.sleep(seconds)

    async def wait_async(self) -> None:
        """Sleep until the reply's headers are due, without blocking the event loop."""
        for seconds in self._waits_before_reply():
            await _sleep(seconds)

    def __iter__(self) -> Iterator[bytes]:
        for step in self._steps():
            if isinstance(step, bytes):
                yield step
            else:
                time.sleep(step)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for step in self._steps():
            if isinstance(step, bytes):
                yield step
            else:
                await _sleep(step)


async def _sleep(seconds: float) -> None:
    import anyio  # httpx also runs under trio

    await anyio.sleep(seconds)
