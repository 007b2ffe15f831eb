"""This module tells a resumed recording which of its paid calls it has not played yet."""

from collections.abc import Iterable
from itertools import accumulate, chain
from zlib import crc32

from agtrace.cassettes.exchange import Exchange
from agtrace.replay.on_demand import registry
from agtrace.replay.player import Player
from agtrace.replay.shared_files import SharedList, SharedTable, table_key, write_once
from agtrace.startup_cost import compile_on_use

_TIME_OR_ID = compile_on_use(
    rb"\d{4}-\d\d-\d\d[T ]?|\d\d?:\d\d[\d:.]*|\b1\d{9}[\d.]*"
    rb"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![a-z\d])[0-9a-f]{8,}\b"
)


class PaidCalls:
    """PaidCalls indexes the answered, paid requests of a recording, once for all the session's processes."""

    def __init__(self, player: Player) -> None:
        self._player = player
        write_once(player.scratch / "paid", self._write)
        self._table = SharedTable(player.scratch / "paid")
        self._most_at_once, are_shared = SharedList(player.scratch / "paid-lanes")[0]
        self.lanes_are_shared: bool = are_shared
        """Whether jobs reached their lanes by chance, as they reach the workers of a process pool."""

    def _write(self) -> None:
        entries: list[tuple[int, list[int]]] = []
        times: dict[str, list[tuple[float, float]]] = {}
        for position, exchange in enumerate(self._player.exchanges):
            if registry.may_cost_money(exchange) and not (registry.call_of(exchange) or exchange).failed:
                groups = ("all", f"lane {exchange.lane}", _without_times_and_ids(exchange))
                entries += [(table_key(group), [position]) for group in groups]
                times.setdefault(exchange.lane, []).append((exchange.started, exchange.ended))
        are_shared = any("@" in lane or _most_at_once(spans) > 1 for lane, spans in times.items())
        at_once = _most_at_once(chain(*times.values()))
        SharedList.write(self._player.scratch / "paid-lanes", [(at_once, are_shared)])
        SharedTable.write(self._player.scratch / "paid", entries)

    def _any_unplayed(self, group: str) -> bool:
        key = table_key(group)
        return next(self._player.ledger.unplayed((self._table, key), self._table[key]), None) is not None

    def any_played(self) -> bool:
        """Return whether any process has played one of the calls."""
        return any(position in self._player.ledger for position in self._table[table_key("all")])

    def any_unplayed(self, lane: str | None = None) -> bool:
        """Return whether any of the calls, or any that this lane made, is still unplayed."""
        return self._any_unplayed("all" if lane is None else f"lane {lane}")

    def may_start_early(self) -> bool:
        """Return whether one more new job may start while other workers are still playing their last ones.

        Over all processes, that is allowed once for each other worker that the recording had.
        """
        with (self._player.scratch / "early-starts").open("ab", buffering=0) as starts:
            starts.write(b".")
            return bool(starts.tell() < self._most_at_once)

    def has_unplayed_twin(self, request: Exchange) -> bool:
        """Return whether an unplayed call differs from this request in nothing but dates, times and ids."""
        return self._any_unplayed(_without_times_and_ids(request))


def _without_times_and_ids(exchange: Exchange) -> str:
    body = _TIME_OR_ID.sub(b"", exchange.request_body)
    return f"body {len(body)} {crc32(body)}"


def _most_at_once(spans: Iterable[tuple[float, float]]) -> int:
    changes = sorted(change for started, ended in spans for change in ((started, 1), (ended, -1)))
    return max(accumulate(step for _, step in changes), default=0)
