"""This module works out one call's bill: its tokens, its dollars by line, and what could not be priced."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from agtrace.billing.prices import BillItem, Prices, Rates
from agtrace.billing.tokens import tokenizer
from agtrace.billing.tokens.counting import CountedCall
from agtrace.cassettes.gaps import Gap
from agtrace.cassettes.manifest import Replies
from agtrace.providers.call import Call
from agtrace.providers.reply import STANDARD, OtherAttempt, Reply, Usage

Basis = Literal["billed", "counted", "scripted"]
"""`billed`: the provider reported it. `counted`: by agtrace. `scripted`: counted, and no model replied."""

BILL_ITEMS: tuple[BillItem, ...] = get_args(BillItem)
UNPRICED = "unpriced"
"""The `what` of a gap in dollars alone. The call's tokens are all known, so a limit on tokens can pass it."""


@dataclass(frozen=True)
class Bill:
    """A Bill is what one call used and cost. Get one from `bill_of` or `bill_with_usage`.

    `items` always sum to `cost`. If a token's rate is not known, there are no rates, and the cost is None
    unless the reply states it. If only a fee is not known, the cost leaves it out. Either way `gaps` says so,
    except that a model with no price at all is told by its cost of None alone.
    """

    basis: Basis
    model: str
    usage: Usage
    """As reported, with the count standing in for whatever was not."""
    rates: Rates | None
    fees: float = 0.0
    other_attempts: float = 0.0
    stated_cost: float | None = None
    """What the provider says that the whole call cost. This wins over the rates."""
    gaps: tuple[Gap, ...] = ()
    other_input_tokens: int = 0
    """The input of the other attempts, which `usage` leaves out."""

    @cached_property
    def items(self) -> dict[BillItem, float]:
        """Return the dollars on every line of the bill, or nothing if the cost is not known."""
        if not self.rates and self.stated_cost is None:
            return {}
        items = dict.fromkeys(BILL_ITEMS, 0.0)
        if self.rates:
            items |= self.rates.items(self.usage)
        items["fees"], items["other_attempts"] = self.fees, self.other_attempts
        if self.stated_cost is not None:
            items["adjustment"] = round(self.stated_cost - sum(items.values()), 15)
        return items

    @cached_property
    def cost(self) -> float | None:
        """Return the call's cost in US dollars, or None if it is not known."""
        if self.stated_cost is not None:
            return self.stated_cost
        return sum(self.items.values()) if self.rates else None


class Service(NamedTuple):
    """A Service is the tier and the region that a call is priced at."""

    tier: str
    region: str


def service_of(call: Call, answered: Call | None) -> Service:
    """Return how a call is served, given the call that its reply first answered, if that is known.

    The reply says what the account's defaults are, so it holds for as long as the request asks for the same.
    """
    tier, region = call.requested_tier, call.requested_region
    if answered and answered.provider == call.provider:
        served = answered.reply.charges
        tier = served.tier if served.tier and tier == answered.requested_tier else tier
        region = served.region if served.region and region == answered.requested_region else region
    return Service(tier or STANDARD, region)


def reported_usage(reply: Reply, replies: Replies) -> Usage | None:
    """Return the reply's usage, except in a drift run, whose replies answered another run's requests."""
    return None if replies == "drift" else reply.usage


def bill_of(call: CountedCall, replies: Replies, prices: Prices) -> Bill:
    """Return the call's bill. Without reported usage it is counted, as if there were no cache."""
    reported = reported_usage(call.reply, replies)
    usage = reported or Usage(call.counted_input_tokens, None)
    if usage.output_tokens is None:
        written = sum(tokenizer.count(text, call.model) for text in call.reply.written)
        usage = replace(usage, output_tokens=written)
    bill = bill_with_usage(call, usage, replies, prices)
    if usage is not reported or replies == "scripted" or call.exchange.lacks("bill"):
        return bill
    if (stated_cost := call.reply.charges.stated_cost) is not None:
        return replace(bill, basis="billed", stated_cost=stated_cost, gaps=())
    return replace(bill, basis="billed")


def bill_with_usage(
    call: Call,
    usage: Usage,
    replies: Replies,
    prices: Prices,
    *,
    model: str = "",
    service: Service | None = None,
    growth: int = 0,
) -> Bill:
    """Return what the call would cost with this usage and, if given, on another model or service.

    The reply's tool fees are kept, and so are its other attempts, with `growth` more tokens of prompt. A cost
    that it states is not, since that was for its own usage. The basis is never `billed`.
    """
    charges, sent = call.reply.charges, call.exchange
    # The reply names the model behind an alias and the tier that served it, unless it is another run's.
    own_reply = replies != "drift"
    names = (model,) if model else (call.reply.model, call.model) if own_reply else (call.model,)
    tier, region = service or service_of(call, call if own_reply else None)
    name = model or call.model or call.reply.model
    # Another model may be one that this call's host does not serve.
    url = sent.url if not model or prices.rates(model, input_tokens=0, url=sent.url) else ""
    # Each missing price, named as a price file would give it.
    unpriced: dict[str, None] = {}

    def rates_for(used: Usage, *models: str) -> Rates | None:
        rates = prices.rates(
            *models, input_tokens=used.input_tokens, url=url, when=sent.started, tier=tier, region=region
        )
        entry = (models[-1] or name) + (f"@{tier}" if tier != STANDARD else "")
        if tier != STANDARD and (not rates or rates.tier != tier):
            unpriced[f'"{entry}"'] = None
        missing = rates.missing_for(used) if rates else []
        unpriced.update(dict.fromkeys(f'{key} of "{entry}"' for key in missing))
        return None if missing else rates

    rates, fees, others = rates_for(usage, *names), 0.0, 0.0
    if rates:
        fees = rates.extra.get("requests", 0.0)
        for tool, uses in (*charges.tool_uses, *((fee, 1) for fee in call.prompt.fees)):
            if (fee := _fee(tool, call, rates)) is None:
                unpriced[f'{tool}_kcount of "{name}"'] = None
            fees += uses * (fee or 0.0)
    # A waived call has a cost even without rates, and its other attempts are not waived.
    attempts = [_grown(attempt, growth) for attempt in charges.other_attempts]
    for attempt in attempts if rates or charges.waived else ():
        if theirs := rates_for(attempt.usage, attempt.model or name):
            others += theirs.cost(attempt.usage)
        else:
            unpriced[f'"{attempt.model or name}"'] = None
    gaps = tuple(
        Gap(UNPRICED, f"No price is known for {what}. Give one with --prices FILE or AGTRACE_PRICES=FILE.")
        for what in unpriced
    )
    basis: Basis = "scripted" if replies == "scripted" else "counted"
    stated_cost = fees + others if charges.waived else None
    other_input = sum(attempt.usage.input_tokens for attempt in attempts)
    return Bill(basis, name, usage, rates, fees, others, stated_cost, gaps, other_input)


def _grown(attempt: OtherAttempt, growth: int) -> OtherAttempt:
    usage = attempt.usage
    tokens = max(usage.input_tokens + growth, usage.cache_read_tokens + usage.cache_write_tokens)
    return replace(attempt, usage=replace(usage, input_tokens=tokens)) if attempt.reads_prompt else attempt


def _fee(tool: str, call: Call, rates: Rates) -> float | None:
    """Return the dollars for one use of a built-in tool. OpenAI's preview of web search has its own fee."""
    if tool == "web_searches" and any(
        name.startswith("web_search_preview") for name in call.prompt.builtin_tools
    ):
        return rates.extra.get("preview_web_searches", rates.extra.get(tool))
    return rates.extra.get(tool)
