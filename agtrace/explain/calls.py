"""This module explains each model call: it cuts the prompt into parts that sum to the bill."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise, takewhile
from typing import Any, Literal

from agtrace.billing.bill import Bill, reported_usage
from agtrace.billing.fitting import BillFitter, Fit, Stretches, is_tool_work
from agtrace.billing.prices import BillItem, Rates
from agtrace.billing.run import Pricing
from agtrace.billing.tokens import tokenizer
from agtrace.billing.tokens.counting import CountedCall
from agtrace.billing.tokens.pieces import WITHOUT_TEXT, Piece
from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.limits import MAX_NESTING
from agtrace.cassettes.run import Run
from agtrace.errors import InputError
from agtrace.explain.authors import Authors
from agtrace.explain.conversations import ConversationFinder
from agtrace.explain.parts import Kind, Part, preview, without_values
from agtrace.explain.totals import Totals
from agtrace.providers.call_numbers import CallNumbers
from agtrace.providers.overlap import common_prefix
from agtrace.providers.reply import Ending, Usage

Step = Literal["opening", "after_tool_result", "after_reply"]
_Split = list[tuple[int, Part, Part]]
"""For each part of a piece: a hash of its content, and the part as first sent and as re-sent."""
SplitDigests = dict[int, int] | None
"""A hash of each piece's parts, by the piece's hash. It is None unless the cache `is_comparable`."""

NOT_IN_SPANS = "billed, and not shown by the trace's spans"
"""The text of the unexplained part of a call, where a span lacks some of the input."""

_MAX_REMEMBERED_CHARACTERS = 2**23
_NO_CHARGE = Rates(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, origin="")


@dataclass(frozen=True)
class ExplainedCall:
    """An ExplainedCall is a billed model call with its bill and the parts of its prompt."""

    sample: str
    call: CountedCall
    usage: Usage | None
    """The usage that the provider reported for this request, if any."""
    pricing: Pricing
    parts: tuple[Part, ...]
    """The parts in the order of the prompt. They sum to `input_tokens`."""
    resent_tokens: int
    """The tokens of those parts that an earlier call of the sample had already sent."""
    turn: int
    """One more than the number of the assistant's turns in the prompt."""
    retried: bool
    """Whether the same thread or task had just paid for this very request."""
    agent: int
    """A key shared by calls with the same tools and, values aside, the same `instructions`."""
    conversation: int
    """Which of its sample's conversations the call belongs to, counting from 1."""
    position: int
    """Its place among its sample's billed calls, counting from 1."""
    numbers: CallNumbers = field(compare=False)

    def __repr__(self) -> str:
        figures = self.totals.brief.removeprefix("1 call, ")
        return f"<Call {self.number} to {preview(self.bill.model)}: {figures}>"

    @property
    def number(self) -> int:
        """Return the call's place among the run's billed calls, from 1. Every view names it by this."""
        return self.numbers.before(self.sample) + self.position

    @property
    def place(self) -> str:
        """Return how a sentence names the call."""
        return f"call {self.number}"

    @property
    def instructions(self) -> list[str]:
        """Return the instructions that open the prompt, each once."""
        return _opening_instructions(self.call)

    @property
    def ending(self) -> Ending | None:
        """Return why the model stopped, or None if the reply does not say."""
        return next(iter(self.call.reply.endings), None)

    @property
    def rates(self) -> Rates | None:
        """Return what the call's tokens were charged at: nothing, if the provider waived them."""
        return _NO_CHARGE if self.call.reply.charges.waived else self.bill.rates

    @property
    def cost_items(self) -> dict[BillItem, float]:
        """Return the dollars on each line of the bill. Tokens that were waived are on none."""
        if self.call.reply.charges.waived and self.cost == self.bill.fees + self.bill.other_attempts:
            return {"fees": self.bill.fees, "other_attempts": self.bill.other_attempts}
        return self.bill.items

    @property
    def bill(self) -> Bill:
        """Return what the call used and cost."""
        return self.pricing.bill

    @property
    def input_tokens(self) -> int:
        """Return the input tokens, cached ones included."""
        return self.bill.usage.input_tokens

    @property
    def output_tokens(self) -> int:
        """Return the output tokens, reasoning included."""
        return self.bill.usage.output_tokens or 0

    @property
    def cost(self) -> float | None:
        """Return the dollars, or None if the call cannot be priced."""
        return self.bill.cost

    @cached_property
    def totals(self) -> Totals:
        """Return this call's figures, to add to those of other calls."""
        call, bill, usage, cost = self.call, self.bill, self.bill.usage, self.cost
        reasoning = min(usage.reasoning_tokens, self.output_tokens)
        return Totals(
            calls=1,
            input_tokens=usage.input_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            resent_tokens=min(usage.input_tokens, self.resent_tokens),
            other_input_tokens=bill.other_input_tokens,
            output_tokens=self.output_tokens,
            tool_argument_tokens=self._tool_argument_tokens(self.output_tokens - reasoning),
            reasoning_tokens=reasoning,
            known_cost=cost or 0.0,
            messages=call.messages,
            tool_calls=len(call.reply.tool_calls),
            counted_calls=int(bill.basis == "counted"),
            estimated_calls=int(call.estimated),
            retried_calls=int(self.retried),
            cut_short_calls=int(self.ending == "length"),
            refusals=int(self.ending == "content_filter"),
            span_calls=int(call.exchange.span_lacks is not None),
            span_lacks=dict.fromkeys(call.exchange.span_lacks or (), 1),
            unpriced_calls=int(cost is None or bool(bill.gaps)),
            models=(bill.model,),
            unpriced_models=(bill.model,) if cost is None and not bill.gaps else (),
            price_lists=(bill.rates.origin,) if bill.rates else (),
            price_dates=(bill.rates.date,) if bill.rates and bill.rates.date else (),
        )

    def _tool_argument_tokens(self, visible: int) -> int:
        """Return what is left of the visible output after the text. No provider bills the two apart."""
        reply = self.call.reply
        return max(0, visible - tokenizer.count(reply.text, self.call.model)) if reply.tool_calls else 0

    @property
    def step(self) -> Step:
        """Return what the call responds to."""
        for part in reversed(self.parts):
            if part.kind == "tool_result":
                return "after_tool_result"
            if part.kind == "assistant":
                return "after_reply"
        return "opening"

    def costs_from(self, first: int, offset: int) -> list[float]:
        """Return the costs of the parts from `first` on, which follow `offset` tokens. No price is 0 here.

        The prompt's start gets the cache's rates.
        """
        rates, usage, parts = self.rates or _NO_CHARGE, self.bill.usage, self.parts[first:]
        if not usage.cache_read_tokens and not usage.cache_write_tokens:
            return [part.tokens * rates.input for part in parts]
        ends = accumulate((part.tokens for part in parts), initial=offset)
        return [after - before for before, after in pairwise(rates.prefix_cost(end, usage) for end in ends)]


@dataclass(frozen=True, slots=True)
class FailedAttempt:
    """A FailedAttempt is a request that was refused, and so not billed, or that got no reply at all."""

    sample: str
    call: CountedCall
    position: int
    """How many of its sample's billed calls came before it."""
    numbers: CallNumbers = field(compare=False)

    def __repr__(self) -> str:
        return f"<FailedAttempt {self.place}: {preview(self.error)}>"

    @property
    def after(self) -> int:
        """Return the number of the billed call before it, or 0. A failed attempt has no number of its own."""
        return self.numbers.before(self.sample) + self.position

    @property
    def place(self) -> str:
        """Return where the attempt was made, as a sentence names it."""
        return f"after call {self.after}" if self.after else "at the start"

    @property
    def error(self) -> str:
        """Return what the provider or the client said went wrong."""
        return self.call.reply.error or self.call.exchange.error

    @property
    def totals(self) -> Totals:
        """Return this attempt's figures, to add to those of other calls."""
        return Totals(failed_attempts=1)


def _opening_instructions(call: CountedCall) -> list[str]:
    """Leave out later instructions, which are reminders, unless the prompt opens with none."""
    opening = takewhile(lambda piece: piece.kind not in ("user", "assistant"), call.pieces)
    texts = [piece.text for piece in opening if piece.kind == "instructions"]
    return list(dict.fromkeys(texts or [p.text for p in call.pieces if p.kind == "instructions"][:1]))


def _agent_key(call: CountedCall, tools: frozenset[str]) -> int:
    return hash((frozenset(map(without_values, _opening_instructions(call))), tools))


@lru_cache(maxsize=1024)
def _provider_part(kind: Kind, description: str, tokens: int, resent: bool, inferred: bool) -> Part:
    return Part(kind, "provider", tokens, description, resent=resent, inferred=inferred)


def _too_deep(value: Any, room: int = MAX_NESTING) -> bool:
    """Return whether a value is nested too deeply to be written out as JSON again."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return room < 0 or any(_too_deep(item, room - 1) for item in items)


class SplitCache:
    """A SplitCache remembers the parts of each piece, so that re-sent text is split only once.

    Both runs of a diff share one, so that identical text is split identically and cancels out.
    """

    def __init__(self, fitter: BillFitter | None) -> None:
        self.fitter = fitter
        """Keeps the size that the bills gave each text, over all samples. Without it, the counts stand."""
        self._known: dict[Piece, _Split] = {}
        self._characters = 0
        self._has_forgotten = False
        self.get = self._known.get

    def add(self, piece: Piece, parts: tuple[Part, ...]) -> _Split:
        """Remember the parts of a piece, and return them as `get` will."""
        self._characters += len(piece.text) + 500
        split = [
            (hash((part.kind, part.name, part.text)), part, part._replace(resent=True)) for part in parts
        ]
        self._known[piece] = split
        return split

    def make_room(self, keeping: Iterable[Piece]) -> None:
        """If the cache is full, forget all but these pieces."""
        if self._characters > _MAX_REMEMBERED_CHARACTERS:
            kept = {piece: self._known[piece] for piece in keeping if piece in self._known}
            self._known.clear()
            self._known.update(kept)
            self._characters, self._has_forgotten = 0, True

    @property
    def is_comparable(self) -> bool:
        """Return whether `digests` can show that another sample was cut as it would have been here."""
        return not self._has_forgotten and not (self.fitter and self.fitter.has_estimated)

    def digests(self) -> SplitDigests:
        """Return how the pieces were cut, for `are_cut_alike`."""
        if not self.is_comparable:
            return None
        return {hash(piece): hash(tuple(split)) for piece, split in self._known.items()}


def are_cut_alike(a: SplitDigests, b: SplitDigests) -> bool:
    """Return whether two samples are sure to have been cut as they would have been with one cache."""
    return a is not None and b is not None and all(b.get(piece, parts) == parts for piece, parts in a.items())


@dataclass(slots=True)
class _Cut:
    """A _Cut is the first pieces of a prompt, as parts."""

    pieces: int = 0
    parts: list[Part] = field(default_factory=list)
    sent: dict[int, int] = field(default_factory=dict)
    """How often they hold each text or, for the provider's own tokens, how many of those."""
    observations: int = 0
    """How many tool results are written into the assistant's own turns."""
    resent_tokens: int = 0
    tools: frozenset[str] = frozenset()
    """The names of those that they declare."""


class CallExplainer:
    """A CallExplainer explains one sample's calls in order. Its memory does not grow with their text."""

    def __init__(
        self, run: Run, sample: str, authors: Authors, splits: SplitCache, numbers: CallNumbers
    ) -> None:
        self._run, self._sample, self._numbers = run, sample, numbers
        self._conversations, self._position = ConversationFinder(), 0
        self._authors, self._splits = authors, splits
        self._most_sent: dict[int, int] = {}
        self._last_fit = Fit((), {}, 0)
        self._repeated = _Cut()
        """The start that the last two calls shared. It is cut the same for as long as calls repeat it."""
        self._retries = _RetryFinder()

    def explain(self, call: CountedCall, pricing: Pricing | None) -> ExplainedCall | FailedAttempt:
        """Return the sample's next call with its bill and parts, or as a failed attempt if it has no bill."""
        if not pricing:
            return FailedAttempt(self._sample, call, self._position, self._numbers)
        if _too_deep(call.settings):
            raise InputError(
                f"{call.exchange.file}: interaction {call.exchange.index} "
                f"has a setting nested past {MAX_NESTING} levels"
            )
        self._splits.make_room(call.pieces)
        fit = self._fit(call, pricing.bill)
        cut = self._cut(fit, call)
        if fit.unexplained:
            text = f"billed {'more' if fit.unexplained > 0 else 'less'} than the request accounts for"
            if fit.unexplained > 0 and call.exchange.span_lacks:
                text = NOT_IN_SPANS
            cut.parts.append(Part("unexplained", "unknown", fit.unexplained, text))
        self._authors.replies.add(call.reply)
        usage = reported_usage(call.reply, self._run.replies)
        agent, retried = _agent_key(call, cut.tools), self._retries.is_retry(call.exchange)
        self._position += 1
        return ExplainedCall(
            self._sample,
            call,
            usage,
            pricing,
            tuple(cut.parts),
            cut.resent_tokens,
            turn=1 + max(call.assistant_turns, cut.observations),
            retried=retried,
            agent=agent,
            conversation=self._conversations.add(call, agent, retried=retried),
            position=self._position,
            numbers=self._numbers,
        )

    def _fit(self, call: CountedCall, bill: Bill) -> Fit:
        def stretches(piece: Piece) -> Stretches:
            return [(key, part.tokens) for key, part, _ in self._split(piece, call)]

        billed, fitter = bill.usage.input_tokens, self._splits.fitter
        missed = billed - call.counted_input_tokens
        if fitter and (missed or (call.estimated and bill.basis == "billed")):
            return fitter.fit(call, billed, stretches)
        return Fit(call.pieces, {}, missed)

    def _cut(self, fit: Fit, call: CountedCall) -> _Cut:
        last, self._last_fit = self._last_fit, fit
        resized = (
            index for index in {*last.sizes, *fit.sizes} if last.sizes.get(index) != fit.sizes.get(index)
        )
        shared = min([common_prefix(last.pieces, fit.pieces), *resized])
        if shared < self._repeated.pieces:
            self._repeated = _Cut()
        start = self._repeated
        self._extend(start, fit, shared, call)
        whole = replace(start, parts=start.parts.copy(), sent=start.sent.copy())
        self._extend(whole, fit, len(fit.pieces), call)
        return whole

    def _extend(self, cut: _Cut, fit: Fit, end: int, call: CountedCall) -> None:
        parts, sent, start, cut.pieces = cut.parts, cut.sent, cut.pieces, end
        first_new = len(parts)
        cut.tools |= {piece.name for piece in fit.pieces[start:end] if piece.kind == "tool_schema"}
        for index in range(start, end):
            piece, sizes = fit.pieces[index], fit.sizes.get(index)
            if piece.kind in ("framing", "stored"):
                parts += self._by_size(piece, sizes[0] if sizes else piece.tokens, sent)
                continue
            for position, (key, fresh, resent) in enumerate(self._split(piece, call)):
                if piece.kind == "assistant" and fresh.kind == "tool_result":
                    cut.observations += 1
                sent[key] = times = sent.get(key, 0) + 1
                if is_fresh := times > self._most_sent.get(key, 0):
                    self._most_sent[key] = times
                part = fresh if is_fresh or is_tool_work(piece) else resent
                if sizes and sizes[position] != part.tokens:
                    part = part._replace(tokens=sizes[position], inferred=True)
                if part.tokens or piece.kind not in WITHOUT_TEXT:
                    parts.append(part)
        cut.resent_tokens += sum(part.tokens for part in parts[first_new:] if part.resent)

    def _by_size(self, piece: Piece, size: int, sent: dict[int, int]) -> list[Part]:
        """Split the provider's own tokens into re-sent and new. Only their size can be compared."""
        key = hash(piece.text)
        before, most = sent.get(key, 0), self._most_sent.get(key, 0)
        sent[key] = before + size
        self._most_sent[key] = max(most, sent[key])
        old = max(0, min(size, most - before))
        shares = ((old, True), (size - old, False))
        return [
            _provider_part(piece.kind, piece.text, tokens, resent, size != piece.tokens)
            for tokens, resent in shares
            if tokens
        ]

    def _split(self, piece: Piece, call: CountedCall) -> _Split:
        if (known := self._splits.get(piece)) is not None:
            return known
        has_parts = piece.tokens or piece.kind in WITHOUT_TEXT
        return self._splits.add(
            piece, self._authors.parts(piece, call.model, call.pieces) if has_parts else ()
        )


class _RetryFinder:
    """A _RetryFinder tells whether a request is the one that its thread or task had just sent."""

    def __init__(self) -> None:
        self._last: Exchange | None = None
        self._other_lanes: dict[str, tuple[int, float]] = {}
        """The hash and the end of each lane's last request. Hashing a long one is slow, so it is put off."""

    def is_retry(self, exchange: Exchange) -> bool:
        last, self._last = self._last, exchange
        request = exchange.url, exchange.request_body
        if not last:
            return False
        if last.lane == exchange.lane:
            return request == (last.url, last.request_body) and exchange.started >= last.ended
        self._other_lanes[last.lane] = hash((last.url, last.request_body)), last.ended
        earlier, ended = self._other_lanes.get(exchange.lane, (None, 0.0))
        return hash(request) == earlier and exchange.started >= ended
