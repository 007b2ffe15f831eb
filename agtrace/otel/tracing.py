"""This module makes a run's spans, and writes each to the run as it ends.

It implements OpenTelemetry's tracing API and does not use the SDK. The SDK is the program's: frameworks pin
its version, and the program's `OTEL_*` variables must not switch off or trim what a run stores.
"""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from agtrace.cassettes.run import Run
from agtrace.otel import conventions
from agtrace.otel.current import current_span, new_id
from agtrace.otel.spans import OWN_LIBRARY, Span, to_line
from agtrace.providers.call import Call
from agtrace.redaction.redactor import Redactor

# Only these attributes of a framework's span are stored, and under other names: a backend counts whatever is
# called `gen_ai.*`, and the run has its own span for every agent, model call and tool call.
_FRAMEWORK_ATTRIBUTES = {
    "gen_ai.operation.name": "agtrace.native.operation",
    "gen_ai.agent.name": "agtrace.native.agent",
    "gen_ai.tool.name": "agtrace.native.tool",
    "gen_ai.tool.call.id": "agtrace.native.tool_call_id",
    "error.type": "error.type",
}
_MAX_FRAMEWORK_CHARACTERS = 200


class Spans:
    """Spans writes one process's spans to a run. It leaves the global tracer provider alone, until `join`."""

    def __init__(self, run: Run, writer: str = "") -> None:
        self._replies = run.replies
        self._journal = run.appender("spans", writer)

    def join(self, libraries: Collection[str]) -> None:
        """Store the spans of these tracers too. This sets the global provider, so it is only for workers."""
        trace.set_tracer_provider(_FrameworkTracers(libraries, self._write))

    def start(self, name: str, attributes: Mapping[str, Any], parent: str | None = None) -> trace.Span:
        """Start a span under `parent`, a W3C traceparent, or else under the current span."""
        span = Span("", "", "", name, time.time_ns(), 0, dict(attributes))
        return _OpenSpan(span, _span_context(parent or current_span()), self._write)

    @contextlib.contextmanager
    def span(
        self, name: str, attributes: Mapping[str, Any], parent: str | None = None
    ) -> Iterator[trace.Span]:
        """Make a span current for the block. An exception's class is stored, and never its message."""
        with trace.use_span(self.start(name, attributes, parent), end_on_exit=True) as span:
            try:
                yield span
            except BaseException as error:
                span.set_attribute("error.type", type(error).__name__)
                span.set_status(StatusCode.ERROR)
                raise

    def write_model_call(self, call: Call, parent: SpanContext | str | None) -> None:
        """Write the span of a call that has ended, under the id that its exchange carries."""
        span = conventions.model_call(call, self._replies)
        span.span_id = call.exchange.span_id
        _set_parent(span, _span_context(parent))
        if self._replies == "drift":
            # Its usage and its times are the recorded call's, while the spans around it are made now.
            span.start_ns = span.end_ns = time.time_ns()
        elif call.reply.usage:
            basis = "scripted" if self._replies == "scripted" else "billed"
            span.attributes |= conventions.usage_attributes(call.reply.usage, basis)
        self._write(span)

    def close(self) -> None:
        """Close the run's file of spans."""
        self._journal.close()

    def _write(self, span: Span) -> None:
        self._journal.append(to_line([span if span.library == OWN_LIBRARY else without_content(span)]))


def traceparent(span: trace.Span) -> str:
    """Return the W3C traceparent with which another process can start a span under this one."""
    context = span.get_span_context()
    return f"00-{context.trace_id:032x}-{context.span_id:016x}-01"


def without_content(span: Span) -> Span:
    """Return what is stored of a framework's span: its place, its times, and a few redacted names."""

    def safe(value: object) -> str:
        return _redactor().text(str(value))[:_MAX_FRAMEWORK_CHARACTERS]

    given = span.attributes
    attributes = {new: safe(given[old]) for old, new in _FRAMEWORK_ATTRIBUTES.items() if old in given}
    return replace(span, name=safe(f"{span.library[0]}: {span.name}"), attributes=attributes)


_redactor = cache(Redactor.from_environment)


def _span_context(parent: SpanContext | str | None) -> SpanContext:
    if isinstance(parent, str) and parent:
        return _context_of(*parent.split("-")[1:3])
    return parent or trace.INVALID_SPAN_CONTEXT


@lru_cache(maxsize=16)
def _context_of(trace_id: str, span_id: str) -> SpanContext:
    sampled = TraceFlags(TraceFlags.SAMPLED)  # or the program's own sampler would drop the spans below it
    return SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=False, trace_flags=sampled)


def _set_parent(span: Span, parent: SpanContext) -> None:
    if parent.is_valid:
        span.trace_id, span.parent_id = f"{parent.trace_id:032x}", f"{parent.span_id:016x}"
    else:
        span.trace_id = new_id(16)


class _OpenSpan(trace.Span):
    """An _OpenSpan is a span that has not ended. It drops events and error messages, which hold content."""

    def __init__(self, span: Span, parent: SpanContext, on_end: Callable[[Span], None]) -> None:
        span.span_id = new_id()
        _set_parent(span, parent)
        self._span, self._on_end = span, on_end
        self._context = _context_of(span.trace_id, span.span_id)

    def get_span_context(self) -> SpanContext:
        return self._context

    def is_recording(self) -> bool:
        return not self._span.end_ns

    def set_attribute(self, key: str, value: Any) -> None:
        self._span.attributes[key] = value

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self._span.attributes.update(attributes)

    def update_name(self, name: str) -> None:
        self._span.name = name

    def set_status(self, status: Status | StatusCode, description: str | None = None) -> None:
        self._span.failed = (status.status_code if isinstance(status, Status) else status) is StatusCode.ERROR

    def _ignore(self, *args: Any, **kwargs: Any) -> None:
        pass

    add_event = add_link = record_exception = _ignore

    def end(self, end_time: int | None = None) -> None:
        if self.is_recording():
            self._span.end_ns = end_time or time.time_ns()
            self._on_end(self._span)


class _FrameworkTracer(trace.Tracer):
    """A _FrameworkTracer makes the spans of one framework. They add its steps to the tree, and no counts."""

    def __init__(self, library: tuple[str, str], on_end: Callable[[Span], None]) -> None:
        self._library, self._on_end = library, on_end

    def start_span(
        self,
        name: str,
        context: Context | None = None,
        kind: object = None,
        attributes: Mapping[str, Any] | None = None,
        links: object = None,
        start_time: int | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> trace.Span:
        started = start_time or time.time_ns()
        span = Span("", "", "", name, started, 0, dict(attributes or {}), library=self._library)
        return _OpenSpan(span, trace.get_current_span(context).get_span_context(), self._on_end)

    def start_as_current_span(self, *args: Any, end_on_exit: bool = True, **kwargs: Any) -> Any:
        marks_errors = kwargs.get("set_status_on_exception", True)
        span = self.start_span(*args, **kwargs)
        return trace.use_span(span, end_on_exit=end_on_exit, set_status_on_exception=marks_errors)


class _FrameworkTracers(trace.TracerProvider):
    """_FrameworkTracers gives a tracer to the named libraries. For all others, tracing stays off."""

    def __init__(self, libraries: Collection[str], on_end: Callable[[Span], None]) -> None:
        self._libraries, self._on_end = libraries, on_end

    def get_tracer(
        self,
        instrumenting_module_name: str,
        instrumenting_library_version: str | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> trace.Tracer:
        if instrumenting_module_name not in self._libraries:
            return trace.NoOpTracer()
        return _FrameworkTracer(
            (instrumenting_module_name, instrumenting_library_version or ""), self._on_end
        )
