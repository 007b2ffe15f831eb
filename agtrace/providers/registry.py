"""This module tells model calls from other traffic. No body, however odd, makes it raise."""

import functools
import importlib
import pkgutil
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from agtrace.cassettes.exchange import Exchange, header
from agtrace.cassettes.gaps import Gap
from agtrace.providers import apis, scrubbed, unread
from agtrace.providers.api import Api
from agtrace.providers.background import BackgroundCalls
from agtrace.providers.batches import Batches, submitted_url
from agtrace.providers.cached_contents import CachedContents
from agtrace.providers.call import DEPLOYMENT, Call, outcome_without_reply
from agtrace.providers.hosts import known_provider
from agtrace.providers.recent import RecentRequests
from agtrace.providers.threads import Threads


@functools.cache
def _apis() -> list[Api]:
    names = (f"{apis.__name__}.{module.name}" for module in pkgutil.iter_modules(apis.__path__))
    return [importlib.import_module(name).API for name in names]


@functools.lru_cache(1024)
def _route(path: str) -> tuple[Api, str] | None:
    """Return the API at this path, and the model if the path names it."""
    for api in _apis():
        if found := re.search(f"(?:{api.path})/?$", path):
            return api, unquote(next(filter(None, found.groups()), ""))
    return None


def _path(url: str) -> str:
    return url.partition("?")[0].partition("#")[0]


@functools.lru_cache(256)
def _find(method: str, url: str) -> tuple[Api, str] | None:
    path = _path(url)
    return _route(path) if method == "POST" and len(path) < 4096 else None


def api_of(method: str, url: str) -> str | None:
    """Return the API that a request may be for, by its path alone. `is_model_request` also reads the body."""
    found = _find(method.upper(), url)
    return found[0].name if found else None


def _called(exchange: Exchange) -> tuple[Api, str] | None:
    found = _find(exchange.method, exchange.url)
    if not found and exchange.method == "POST" and scrubbed.is_scrubbed(exchange.url):
        api = scrubbed.api_by_shape(exchange, _apis())
        return (api, "") if api else None
    if not found or found[1] or not found[0].fields:
        return found
    body = exchange.request_body
    # Searched for and not parsed, since this is on the request path.
    present = (field for field in found[0].fields if f'"{field}"'.encode() in body)
    if next(present, None) and next(present, None):
        return found
    unseen = not body or header(exchange.request_headers, "content-encoding")
    named = DEPLOYMENT.search(exchange.url) or known_provider(exchange.url) == found[0].provider
    return found if unseen or named else None


def is_model_request(exchange: Exchange) -> bool:
    """Return whether the request, judged by its path and body, asks a model for something."""
    return _called(exchange) is not None


def may_cost_money(exchange: Exchange) -> bool:
    """Return whether a provider may charge for this request, whether or not agtrace reads its API.

    Only the request is looked at, so this can be asked before it is sent.
    """
    return is_model_request(exchange) or bool(submitted_url(exchange)) or unread.is_paid_request(exchange)


def gap_of(exchange: Exchange) -> Gap | None:
    """Return a gap if this is a paid request on an API that agtrace does not read, and otherwise None."""
    if (
        is_model_request(exchange)
        or 300 <= exchange.status < 400
        or outcome_without_reply(exchange) == "refused"
    ):
        return None
    if (in_batch := submitted_url(exchange)) and api_of("POST", in_batch):
        return None
    if not may_cost_money(exchange) and not unread.reports_tokens(exchange):
        return None
    return Gap(
        "unread_api",
        f"agtrace does not read the API of {exchange.method} {unread.address(exchange.url)}, "
        "so that request's tokens and cost are not in the totals.",
    )


def call_of(exchange: Exchange) -> Call | None:
    """Return the model call that this exchange is, or None for any other traffic.

    This is the one definition of a model call. A redirect is only a hop on the way to one.
    """
    found = None if 300 <= exchange.status < 400 else _called(exchange)
    return Call(exchange, *found) if found else None


def calls_in(exchanges: Iterable[Exchange], *, for_prompts: bool = False) -> Iterator[Call]:
    """Yield the model calls among the exchanges, whatever their outcome.

    A call in the background or in a batch is yielded once, when its result is fetched. If it never is, the
    call comes last, as `unanswered`. Pass `for_prompts` if every prompt will be read, which is then faster.
    """
    background, batches, threads = BackgroundCalls(), Batches(), Threads()
    cached_contents, recent = CachedContents(), RecentRequests() if for_prompts else None
    for exchange in exchanges:
        if call := call_of(exchange):
            call.recent = recent
            threads.complete(call)
            cached_contents.complete(call)
            if not background.hold(call):
                yield call
        else:
            cached_contents.note(exchange)
            yield from background.finished_by(exchange)
            yield from _batched(batches.results_in(exchange))
    yield from background.never_finished()
    for call in _batched(batches.never_fetched()):
        if outcome_without_reply(call.exchange) != "refused":
            yield call.with_result(None)


def _batched(exchanges: Iterable[Exchange]) -> Iterator[Call]:
    for exchange in exchanges:
        if found := _find("POST", exchange.url):
            call = Call(exchange, *found)
            call.batched = True
            yield call
