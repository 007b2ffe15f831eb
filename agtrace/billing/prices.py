"""This module gives a call its rates in US dollars: from the user's price file, or else from the list."""

import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from agtrace.billing.price_list import HOUR_WRITE_FACTOR, listed_prices
from agtrace.cassettes.files import parse_json, read_file
from agtrace.cassettes.limits import MAX_TEXT_BYTES
from agtrace.errors import InputError
from agtrace.providers.reply import STANDARD, Usage

_UNITS = {"mtok": 1_000_000, "kcount": 1000}
_REQUIRED = ("input_mtok", "output_mtok")
# Images and video in a prompt are billed as text tokens, unless they have a rate of their own.
_NEVER_ASSUMED = frozenset(
    {"input", "output", "cache_read", "cache_write", "cache_write_1h", "cache_write_12h"}
    | {"input_audio", "cache_audio_read", "output_audio", "output_image", "output_video"}
)
_OTHER_RATES = ("output_reasoning", "input_image", "input_video", "cache_image_read", "cache_video_read")
_FEES = ("requests", "web_searches", "storage_searches", "maps_searches", "code_executions", "audio_seconds")
_KEYS = (
    *_REQUIRED,
    *(f"{name}_mtok" for name in (*sorted(_NEVER_ASSUMED - {"input", "output"}), *_OTHER_RATES)),
    *(f"{name}_kcount" for name in (*_FEES, "preview_web_searches", "image_generations", "image_embeddings")),
    "guarded_requests_kcount",
)
_MOST_REMEMBERED = 4096
_EXAMPLE = '{"my-model": {"input_mtok": 2.0, "output_mtok": 8.0}}'


BillItem = Literal[
    "fresh_input",
    "cache_reads",
    "cache_writes",
    "output",
    "reasoning",
    "media",
    "fees",
    "other_attempts",
    "adjustment",
]
"""A line of a bill.

- `fresh_input`, `cache_reads`, `cache_writes`: the prompt's tokens, each on one of these lines.
- `output`, `reasoning`: the reply's tokens. `output` leaves out the reasoning.
- `media`: audio, image and video tokens that have rates of their own. They are on no other line.
- `fees`: the provider's built-in tools, and any charge for each request.
- `other_attempts`: other work that the same reply bills, such as an advisor's or a declined attempt.
- `adjustment`: what the reply states as its cost, or a provider waives, less all the other lines.
"""


@dataclass(frozen=True, slots=True)
class Rates:
    """Rates are what one call pays, in dollars a token.

    A cache rate that is not known is named in `unknown`, and holds the input rate so that caching seems to
    change nothing. A bill never charges at it: see `missing_for`.
    """

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    reasoning: float
    origin: str
    """Whose price this is: the name of a price file, or genai-prices with its version."""
    date: str = ""
    """The day for which the list was read. A price file has none."""
    tier: str = STANDARD
    extra: Mapping[str, float] = field(default_factory=dict, hash=False)
    """Dollars for one of anything else, by its price key less the unit: `input_audio`, `web_searches`."""
    unknown: frozenset[str] = frozenset()

    def prefix_cost(self, tokens: int, usage: Usage) -> float:
        """Return the cost of a prompt's first tokens, as text: first cache reads, then cache writes."""
        read = min(tokens, usage.cache_read_tokens)
        written = min(tokens - read, usage.cache_write_tokens)
        fresh = tokens - read - written
        return read * self.cache_read + self._writing_cost(written, usage) + fresh * self.input

    def _writing_cost(self, tokens: int, usage: Usage) -> float:
        for_12_hours = min(tokens, usage.cache_write_12h_tokens)
        for_an_hour = min(tokens - for_12_hours, usage.cache_write_1h_tokens)
        return (
            for_12_hours * self.extra.get("cache_write_12h", self.cache_write)
            + for_an_hour * self.cache_write_1h
            + (tokens - for_12_hours - for_an_hour) * self.cache_write
        )

    def items(self, usage: Usage) -> dict[BillItem, float]:
        """Return what the tokens cost, by line of the bill."""
        read = min(usage.input_tokens, usage.cache_read_tokens)
        written = min(usage.input_tokens - read, usage.cache_write_tokens)
        reasoning = min(usage.output_tokens or 0, usage.reasoning_tokens)
        as_text = {
            "input": usage.input_tokens - read - written,
            "cache_read": read,
            "output": (usage.output_tokens or 0) - reasoning,
        }
        media = 0.0
        for side, name, tokens in _media_tokens(usage):
            if name in self.extra:
                moved = min(tokens, as_text[side])
                as_text[side] -= moved
                media += moved * self.extra[name]
        return {
            "fresh_input": as_text["input"] * self.input,
            "cache_reads": as_text["cache_read"] * self.cache_read,
            "cache_writes": self._writing_cost(written, usage),
            "output": as_text["output"] * self.output,
            "reasoning": reasoning * self.reasoning,
            "media": media,
        }

    def cost(self, usage: Usage) -> float:
        """Return the cost of one request with this usage, without built-in tools."""
        return sum(self.items(usage).values()) + self.extra.get("requests", 0.0)

    def missing_for(self, usage: Usage) -> list[str]:
        """Return the price file's keys for the rates that this usage needs, and that are not known."""
        longer = usage.cache_write_1h_tokens + usage.cache_write_12h_tokens
        needed = {
            "input": usage.input_tokens,
            "output": usage.output_tokens or 0,
            "cache_read": usage.cache_read_tokens,
            "cache_write": usage.cache_write_tokens - longer,
            "cache_write_1h": usage.cache_write_1h_tokens,
            "cache_write_12h": usage.cache_write_12h_tokens,
        } | {name: tokens for _, name, tokens in _media_tokens(usage)}
        return [f"{name}_mtok" for name, tokens in needed.items() if tokens > 0 and name in self.unknown]


def _media_tokens(usage: Usage) -> Iterator[tuple[str, str, int]]:
    """Yield the text rate that media tokens would otherwise pay, the name of their own rate, and how many."""
    for media in usage.media:
        yield "input", f"input_{media.kind}", media.input_tokens - media.cache_read_tokens
        yield "cache_read", f"cache_{media.kind}_read", media.cache_read_tokens
        yield "output", f"output_{media.kind}", media.output_tokens


def _rates(prices: Mapping[str, float], origin: str, date: str = "", tier: str = STANDARD) -> Rates:
    """Return rates from prices by key, such as `input_mtok` (a million) or `requests_kcount` (a thousand)."""
    each = {
        name: price / _UNITS[unit]
        for key, price in prices.items()
        for name, _, unit in [key.rpartition("_")]
        if unit in _UNITS
    }
    unknown = _NEVER_ASSUMED.difference(each)
    prompt, reply = each.pop("input", 0.0), each.pop("output", 0.0)
    read, write = each.pop("cache_read", prompt), each.pop("cache_write", prompt)
    for_an_hour, reasoning = each.pop("cache_write_1h", write), each.pop("output_reasoning", reply)
    return Rates(prompt, reply, read, write, for_an_hour, reasoning, origin, date, tier, each, unknown)


@dataclass(frozen=True)
class Prices:
    """Prices find the rates for a call, among the user's own prices and then in the list."""

    own: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """The entries of the user's price file, by `model` or `model@tier` in lower case."""
    file_name: str = ""
    _listed: dict[object, tuple[Rates, range]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )
    """The last rates from the list for each kind of call in each minute, and the sizes that they hold for."""

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None) -> "Prices":
        """Return prices that include those in the file given, or else in the one `AGTRACE_PRICES` names."""
        if not (path := path or os.environ.get("AGTRACE_PRICES")):
            return cls()
        file = Path(path).expanduser()
        stored = parse_json(read_file(file, MAX_TEXT_BYTES), file)
        if not isinstance(stored, dict):
            raise InputError(f"{file}: a price file maps models to prices, as in {_EXAMPLE}")
        for model, entry in stored.items():
            _check_entry(file, model, entry)
        return cls({model.strip().lower(): entry for model, entry in stored.items()}, file.name)

    def rates(
        self,
        *models: str,
        input_tokens: int,
        url: str = "",
        when: float = 0.0,
        tier: str = STANDARD,
        region: str = "",
    ) -> Rates | None:
        """Return the rates for the first of a model's names that has a price, or None if none has.

        The URL says whose prices apply, and `when` is a Unix time, with 0 for now. If the user prices the
        model but not this tier, the result is the user's standard rates, as its `tier` shows.
        """
        terms = models, url, (when or time.time()) // 60, tier, region
        if (known := self._listed.get(terms)) and input_tokens in known[1]:
            return known[0]
        names = [model.lower() for model in models if model]
        own, key = self._own_prices([*(f"{name}@{tier}" for name in names), *names])
        if key:
            return _rates(_with_cache_rates(own), self.file_name, tier=STANDARD if key in names else tier)
        if not (listed := listed_prices(names, input_tokens, url, when, tier, region)):
            return None
        origin = f"{listed.origin} with {self.file_name}" if own else listed.origin
        rates = _rates({**listed.prices, **own}, origin, listed.date, tier)
        if len(self._listed) > _MOST_REMEMBERED:
            self._listed.clear()
        self._listed[terms] = rates, listed.sizes
        return rates

    def _own_prices(self, keys: list[str]) -> tuple[dict[str, float], str]:
        """Return the prices of these entries, and the key of the one that replaces the list's, if any does.

        An earlier entry wins. Those after the one that replaces the list's prices add only fees.
        """
        prices: dict[str, float] = {}
        replacing = ""
        for key in filter(self.own.__contains__, keys):
            for name, price in self.own[key].items():
                if not replacing or name.endswith("_kcount"):
                    prices.setdefault(name, price)
            if not replacing and "input_mtok" in prices:
                replacing = key
        return prices, replacing


def _with_cache_rates(own: Mapping[str, float]) -> dict[str, float]:
    """Return the user's prices, with a default for each cache rate that they leave out."""
    prompt = own["input_mtok"]
    write = own.get("cache_write_mtok", prompt)
    for_an_hour = max(write, HOUR_WRITE_FACTOR * prompt) if write > prompt else write
    return {"cache_read_mtok": prompt, "cache_write_mtok": write, "cache_write_1h_mtok": for_an_hour, **own}


def call_cost(
    usage: Usage, model: str, *, url: str = "", when: float = 0.0, prices: Prices | None = None
) -> float | None:
    """Return the cost of one call at the standard tier, or None if a rate that it needs is not known."""
    rates = (prices or Prices.load()).rates(model, input_tokens=usage.input_tokens, url=url, when=when)
    return rates.cost(usage) if rates and not rates.missing_for(usage) else None


def _check_entry(file: Path, model: str, entry: Any) -> None:
    if not isinstance(entry, dict) or not entry:
        raise InputError(f"{file}: {model!r} needs its prices by name, as in {_EXAMPLE}")
    for key, price in entry.items():
        if key not in _KEYS:
            raise InputError(f"{file}: {model!r} has {key!r}; the keys are {', '.join(_KEYS)}")
        if isinstance(price, bool) or not isinstance(price, int | float) or price < 0:
            unit = "million tokens" if key.endswith("_mtok") else "thousand uses"
            raise InputError(
                f"{file}: {key} of {model!r} is {price!r}; write dollars per {unit} as a plain number"
            )
    # An entry with neither of these only adds to the list's prices.
    if len(missing := [key for key in _REQUIRED if key not in entry]) == 1:
        raise InputError(f"{file}: {model!r} has no {missing[0]}")
