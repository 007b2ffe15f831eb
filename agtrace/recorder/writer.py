"""This module writes one process's exchanges to a cassette. Each is redacted, and written as it ends."""

import atexit
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agtrace.advice import Interface, advice
from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.files import Appender
from agtrace.cassettes.interaction import HEADER
from agtrace.cassettes.limits import MAX_BODY_BYTES, MAX_READ_BYTES
from agtrace.cassettes.long_lines import LineWriter
from agtrace.cassettes.run import Run
from agtrace.errors import AgtraceError, RecordingError
from agtrace.intercept.capture import Capture
from agtrace.intercept.guard import address_of, format_address
from agtrace.otel.current import NO_SPAN_YET, new_id
from agtrace.providers.call import Call
from agtrace.providers.recent import RecentRequests
from agtrace.providers.registry import call_of
from agtrace.redaction.redactor import Redactor

if TYPE_CHECKING:
    from agtrace.otel.tracing import Spans

_UNFINISHED = ("", "in_progress", "queued")
_FREE_SCRUB_BYTES = 2**23


class Writer:
    """A Writer stores the live exchanges of one process in a cassette of its own, and their spans.

    `on_written` gets each stored exchange. `on_failure` gets the message when one cannot be stored, since
    the program may swallow the error. Any thread may use a Writer.
    """

    def __init__(
        self,
        run: Run,
        sample: str,
        redactor: Redactor,
        spans: "Spans | None",
        on_written: Callable[[Exchange], None],
        on_failure: Callable[[str], None],
        interface: Interface = "command",
    ) -> None:
        self._run = run
        self._interface = interface
        self._redactor = redactor
        self._on_written = on_written
        self._on_failure = on_failure
        self._cassette = Appender(_new_cassette(run.path, sample), HEADER)
        self._cassette.append(b"")
        self._lines = LineWriter()
        self._given_spans = spans
        self._spans = spans
        self._lock = threading.RLock()
        self._pid = os.getpid()
        self._in_flight: dict[int, Capture] = {}
        self._waiting_lines: deque[bytes] = deque()
        self._idle_readers: deque[RecentRequests] = deque(maxlen=1)
        """A thread takes the reader out while it uses it."""
        self._is_scrubbing = False
        self._written_bytes = self._scrubbed_bytes = 0
        self._handled_secrets = 0
        """How many of the redactor's late secrets need no scrub before the end."""
        atexit.register(self.close)

    def prepare_spans(self) -> "Spans":
        """Return the spans of this process, and open them on first use."""
        if self._spans is None:
            from agtrace.otel.tracing import Spans

            with self._lock:  # two appenders would each take the other's line for a torn one
                self._spans = self._spans or Spans(self._run, writer=f"process-{self._cassette.path.stem}")
        return self._spans

    def capture(self, request: Exchange, parent_span: Any) -> Capture:
        """Return the capture for a request that goes live. Its exchange is written when it ends.

        So is the span of a model call, unless `parent_span` is `NO_SPAN_YET`.
        """
        self._redactor.learn_from_headers(request.request_headers)
        self._redactor.note_first_write()
        self._scrub_new_secrets()
        capture = self._in_flight[id(request)] = Capture(
            request, lambda ended: self._write(ended, parent_span)
        )
        return capture

    def _write(self, exchange: Exchange, parent_span: Any) -> None:
        del self._in_flight[id(exchange)]
        try:
            if max(len(exchange.request_body), len(exchange.response_body)) > MAX_BODY_BYTES:
                to_allow = advice(self._interface, "allow", format_address(*address_of(exchange.url)))
                raise RecordingError(
                    f"A body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB. "
                    f"To leave its server out of the recording, {to_allow}."
                )
            self._redactor.request(exchange)
            self._scrub_new_secrets()
            self._redactor.response(exchange)
            self._handled_secrets = len(self._redactor.late)  # what a reply hands out is not in earlier ones
            if call := call_of(exchange):
                if exchange.outcome == "closed" and call.reply.finish_reason not in _UNFINISHED:
                    exchange.outcome = "complete"
                exchange.span_id = new_id()
            if len(line := self._lines.line(exchange)) > MAX_READ_BYTES:
                raise RecordingError(f"An exchange is larger than the limit of {MAX_READ_BYTES >> 20} MiB.")
            self._waiting_lines.append(line)
            self._flush()
            if call and parent_span is not NO_SPAN_YET:
                self._write_span(call, parent_span)
        except AgtraceError as error:
            self._on_failure(str(error))
            raise RecordingError(str(error)) from None
        self._on_written(exchange)

    def _write_span(self, call: Call, parent_span: Any) -> None:
        # A span names the model, which would mean parsing the whole conversation again on every turn.
        try:
            call.recent = self._idle_readers.pop()
        except IndexError:
            call.recent = RecentRequests()
        self.prepare_spans().write_model_call(call, parent_span)
        self._idle_readers.append(call.recent)

    def _flush(self) -> None:
        with self._lock:
            # A stream's finalizer may end an exchange while this thread is replacing the file.
            while self._waiting_lines and not self._is_scrubbing:
                self._cassette.append(line := self._waiting_lines.popleft())
                self._written_bytes += len(line)

    def _scrub_new_secrets(self) -> None:
        """Remove new secrets from the cassette at once, so that they are gone even if agtrace is killed.

        A program that makes a new secret for every request would have the cassette read again for each, so
        past a budget they wait for the end.
        """
        if (count := len(self._redactor.late)) > self._handled_secrets:
            skip, self._handled_secrets = self._handled_secrets, count
            if self._scrubbed_bytes < _FREE_SCRUB_BYTES + self._written_bytes:
                self._scrub(skip)

    def _scrub(self, skip: int) -> None:
        with self._lock:
            if self._is_scrubbing or not self._written_bytes or not self._cassette.path.exists():
                return
            self._is_scrubbing = True
            try:
                if scrubber := self._redactor.scrubber(skip):
                    self._scrubbed_bytes += 8 * self._written_bytes
                    self._cassette.close()  # the next line opens the new file
                    scrubber.cassettes([self._cassette.path])
            finally:
                self._is_scrubbing = False
                self._flush()

    def close(self) -> None:
        """Write the exchanges that are still open, and remove the secrets that were learnt late."""
        atexit.unregister(self.close)
        if os.getpid() != self._pid:  # a forked child's copy of the parent's writer
            return
        try:
            for capture in list(self._in_flight.values()):  # such as a stream that never ends
                capture.finish("closed")
            self._scrub(0)
        finally:
            self._cassette.close()
            if self._spans and not self._given_spans:
                self._spans.close()


def _new_cassette(folder: Path, sample: str) -> Path:
    """Create a cassette that no other process, and no earlier attempt, writes to."""
    for number in itertools.count(1):
        name = f"{number:04}" if not sample else sample if number == 1 else f"{sample}.{number}"
        path = folder / f"{name}.yaml"
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            continue
        except OSError as error:
            raise RecordingError(f"Cannot write {path}: {error.strerror}.") from None
        break
    return path
