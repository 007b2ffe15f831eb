"""This module looks prices up in genai-prices, and adds the providers' published rules that it lacks.

Prices have the keys of a price file, such as `input_mtok` (dollars for a million) or `web_searches_kcount`
(dollars for a thousand). A key that is absent is not known.
"""

import re
import sys
import time
from collections.abc import Iterable
from datetime import UTC, date, datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from agtrace.providers.reply import BATCH, STANDARD

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_BEDROCK_HOST = re.compile(r"\w+://([^/]*\.)?bedrock-(runtime|mantle)[^/]*\.(amazonaws\.com|api\.aws)")
_BEDROCK_ID = re.compile(
    r"(?:arn:.*/)?(?:(?:global|us|us-gov|eu|apac|au|ca|in|jp)\.)?"
    r"(?:ai21|amazon|anthropic|cohere|deepseek|google|meta|minimax|mistral|moonshot(?:ai)?|nvidia|openai|qwen"
    r"|writer|xai|zai)\.(.+?)(?:-v?\d+:\d+|-v1)?"
)
_TIER_FACTORS = {
    "anthropic": {BATCH: 0.5},
    "openai": {BATCH: 0.5},
    "azure": {BATCH: 0.5},
    "mistral": {BATCH: 0.5},
    "google": {BATCH: 0.5, "flex": 0.5},
    "groq": {"flex": 1.0},
    "aws": {"flex": 0.5, "priority": 1.75},
}
"""What a tier multiplies token prices by, for models that the list gives no prices on that tier."""
HOUR_WRITE_FACTOR = 2.0
"""What Anthropic multiplies the input rate by, for text that is cached for an hour."""
_DISCOUNT_ON_CACHE_VARIES = ("openai", "azure", "google")
_REGIONAL_FACTOR = 1.1
_REGIONAL_HOSTS = (
    (
        re.compile(r"\w+://([^/.]+(?<!global)-aiplatform|aiplatform\.\w+\.rep)\.googleapis\.com"),
        re.compile(r"claude-[a-z]+-(4-[5-9]|[5-9])|gemini-(3\.[1-9]|[4-9])"),
    ),
    (re.compile(r"\w+://\w+\.api\.openai\.com"), re.compile(r"gpt-(5\.[4-9]|[6-9])")),
)
"""Hosts that keep a request in one region, each with the models that cost more there."""


class ListedPrices(NamedTuple):
    """ListedPrices are a model's prices by key, with the list's name and the day that they are for."""

    prices: dict[str, float]
    origin: str
    date: str
    sizes: range
    """The sizes of prompt, in tokens, that have the same prices."""


def listed_prices(
    names: Iterable[str], input_tokens: int, url: str, when: float, tier: str, region: str
) -> ListedPrices | None:
    """Return the prices for the first of a model's names that the list knows, or None.

    It is also None if the model has no known price on this tier. `when` is a Unix time, and 0 means now.
    """
    url = url.partition("?")[0].replace("//api.together.ai/", "//api.together.xyz/")
    # Only Bedrock's own id says whether a call was global or regional, so it goes before the reply's name.
    names = sorted(names, key=lambda name: not _BEDROCK_ID.fullmatch(name))
    if not (found := next(filter(None, (_find(name, url) for name in names)), None)):
        return None
    provider, model = found
    now = time.time()
    moment = datetime.fromtimestamp(when if 0 < when < now else now, UTC)
    steps = [min(0, input_tokens) - 1, max(sys.maxsize, input_tokens)]
    if (prices := _on_tier(provider, model, input_tokens, moment, tier, steps)) is None:
        return None
    _add_unlisted(prices, provider.id, model.id)
    at_regional_host = any(host.match(url) and models.search(model.id) for host, models in _REGIONAL_HOSTS)
    if at_regional_host or (region == "us" and provider.id == "anthropic"):
        prices = _with_tokens_at(_REGIONAL_FACTOR, prices)
    below, above = max(s for s in steps if s < input_tokens), min(s for s in steps if s >= input_tokens)
    return ListedPrices(prices, _origin(), moment.date().isoformat(), range(below + 1, above + 1))


@cache
def _origin() -> str:
    from importlib.metadata import version

    return f"genai-prices {version('genai-prices')}"


@lru_cache(maxsize=1024)
def _find(name: str, url: str) -> "tuple[Provider, ModelInfo] | None":
    """Return the host's listing of the model or, for a host that the list does not know, the maker's."""
    from genai_prices.data_snapshot import get_snapshot

    in_bedrock = [(spelling, "aws") for spelling in (name.rpartition("/")[2], f"{name}-1:0", f"{name}-v1:0")]
    candidates: list[tuple[str, str | None]]
    if _BEDROCK_HOST.match(url):
        candidates = [*in_bedrock]
    elif host := next((each for each in get_snapshot().providers if re.match(each.api_pattern, url)), None):
        candidates = [(name, host.id), (name.removeprefix("models/").partition("@")[0], host.id)]
    elif bedrock_id := _BEDROCK_ID.fullmatch(name):
        candidates = [(bedrock_id[1], None), *in_bedrock]
    else:
        prefix, _, rest = name.partition("/")  # gateways write `provider/model`
        candidates = [(rest, prefix), (name, None)] if rest else [(name, None)]
        if name.startswith(("text-embedding-3", "text-embedding-ada")):  # the list knows no maker for these
            candidates.append((name, "openai"))
    for spelling, provider_id in candidates:
        try:
            return get_snapshot().find_provider_model(spelling, None, provider_id, None)
        except LookupError:
            continue
    return None


def _on_tier(
    provider: "Provider", model: "ModelInfo", input_tokens: int, moment: datetime, tier: str, steps: list[int]
) -> dict[str, float] | None:
    """Return the prices, and add to `steps` each size of prompt past which one of them changes."""
    from genai_prices.types import TieredPrices

    def read(at: datetime, context: dict[str, str] | None = None) -> dict[str, float]:
        prices = {}
        for key, price in vars(model.get_prices(at, context)).items():
            if isinstance(price, TieredPrices):  # a longer prompt raises the price of every token
                steps.extend(step.start for step in price.tiers)
                passed = [step.price for step in price.tiers if input_tokens > step.start]
                price = passed[-1] if passed else price.base
            if price is not None:
                prices[key] = float(price)
        return prices

    # The list gives no prices for a free model, and also for one whose prices are not published.
    if not (standard := read(moment)):
        is_free = model.id.endswith(":free") or (provider.id == "google" and model.id.startswith("gemma"))
        return dict.fromkeys(("input_mtok", "output_mtok", "cache_read_mtok"), 0.0) if is_free else None
    if tier == STANDARD:
        return standard
    # A reseller may borrow the maker's listing, but not the maker's tiers.
    is_own = any(model is each for each in provider.models)
    if is_own and (variants := [each for each in model.price_variants or () if tier in each.when.values()]):
        # The list dates a tier's prices from when it first checked them, which may be after the call.
        first_day = min(getattr(each.constraint, "start_date", date.min) for each in variants)
        return read(max(moment, datetime.combine(first_day, moment.timetz())), variants[0].when)
    if (factor := _TIER_FACTORS.get(provider.id, {}).get(tier)) is None:
        return None
    if provider.id in _DISCOUNT_ON_CACHE_VARIES:
        standard = {key: price for key, price in standard.items() if not key.startswith("cache_")}
    return _with_tokens_at(factor, standard)


def _with_tokens_at(factor: float, prices: dict[str, float]) -> dict[str, float]:
    return {key: price * factor if key.endswith("_mtok") else price for key, price in prices.items()}


def _add_unlisted(prices: dict[str, float], provider: str, model: str) -> None:
    """Add the prices that the provider publishes and the list leaves out."""

    def follows(key: str, other: str, factor: float = 1.0) -> None:
        if other in prices:
            prices.setdefault(key, prices[other] * factor)

    if "claude" in model:
        follows("cache_write_1h_mtok", "input_mtok", HOUR_WRITE_FACTOR)
    if "gpt-" in model:
        follows("cache_write_12h_mtok", "cache_write_mtok", 2.0)
    if "amazon.nova" in model and "cache_read_mtok" in prices:
        prices.setdefault("cache_write_mtok", 0.0)
    if provider == "mistral":
        follows("cache_read_mtok", "input_mtok", 0.1)
        follows("audio_seconds_kcount", "input_audio_hours", 1000 / 3600)
    if provider == "cerebras":  # its cache is faster, and no cheaper
        follows("cache_read_mtok", "input_mtok")
    if "gemini" in model and "input_audio_mtok" not in prices:  # one price for every kind of input
        follows("input_audio_mtok", "input_mtok")
        follows("cache_audio_read_mtok", "cache_read_mtok")
    if "tts" in model:
        follows("output_audio_mtok", "output_mtok")
    if model.startswith("gpt-image"):
        follows("output_image_mtok", "output_mtok")
    if provider == "openai":
        follows("cache_write_mtok", "input_mtok")  # before GPT-5.6, writing to the cache costs nothing more
        search_fee = 25.0 if model.startswith("gpt-4") else 10.0
        prices["preview_web_searches_kcount"] = search_fee
        if "-search-" in model:  # these models search on every request
            prices.setdefault("requests_kcount", search_fee)
