"""This module joins a call that runs in the background to the later request that fetches its result."""

from collections.abc import Iterator

from agtrace.cassettes.exchange import Exchange
from agtrace.providers.call import Call


class BackgroundCalls:
    """BackgroundCalls holds calls until their results arrive, so that each is counted once."""

    def __init__(self) -> None:
        self._waiting: dict[str, Call] = {}

    def hold(self, call: Call) -> bool:
        """Hold the call if its result is still to come, and return whether it was held."""
        if call.api not in ("responses", "interactions") or call.rare_field("background") is not True:
            return False
        if not call.reply.id or call.reply.error or _is_finished(call):
            return False
        self._waiting.setdefault(call.reply.id, call)
        return True

    def finished_by(self, exchange: Exchange) -> Iterator[Call]:
        """Yield the held call whose result this exchange brings, if there is one."""
        if not self._waiting or exchange.status != 200:
            return
        id = exchange.url.partition("?")[0].rstrip("/").removesuffix("/cancel").rpartition("/")[2]
        if id in self._waiting and _is_finished(call := self._waiting[id].with_result(exchange)):
            del self._waiting[id]
            yield call

    def never_finished(self) -> Iterator[Call]:
        """Yield the calls that are still held, as unanswered."""
        return (call.with_result(None) for call in self._waiting.values())


def _is_finished(call: Call) -> bool:
    reply = call.reply
    # A call that is cancelled without any usage may still have been billed for what it did.
    return bool(reply.finish_reason) and (reply.finish_reason != "cancelled" or reply.usage is not None)
