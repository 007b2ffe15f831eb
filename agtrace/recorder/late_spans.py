"""This module writes the spans of a program's model calls once its recording has ended.

The span of a call directly under the run holds nothing that its exchange does not. So the program need not
wait for it, and if agtrace is killed first, an export makes it from the cassette.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator

from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.run import Run
from agtrace.errors import InputError, RecordingError
from agtrace.otel.spans import read_spans
from agtrace.otel.tracing import Spans
from agtrace.providers.recent import RecentRequests
from agtrace.providers.registry import call_of


def writing_spans(
    exchanges: Iterable[Exchange],
    run: Run,
    spans: Spans,
    parent: str | None,
    on_failure: Callable[[str], None],
) -> Iterator[Exchange]:
    """Yield the run's exchanges, and write the span of each call that has none yet, under `parent`."""
    stored: set[str] = set()
    with contextlib.suppress(InputError):  # a damaged span is no reason to fail a paid recording
        stored.update(span.span_id for span in read_spans(run))
    recent, can_write = RecentRequests(), True
    for exchange in exchanges:
        if can_write and exchange.span_id and exchange.span_id not in stored and (call := call_of(exchange)):
            call.recent = recent
            try:
                spans.write_model_call(call, parent)
            except RecordingError as error:
                can_write = False
                on_failure(str(error))
        yield exchange
