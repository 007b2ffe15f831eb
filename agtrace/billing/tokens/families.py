"""This module finds the family of a model from its name."""

import functools
import re
from dataclasses import replace

from agtrace.billing.tokens.family import Family
from agtrace.billing.tokens.makers import claude, gemini, openai, others
from agtrace.billing.tokens.named import named_family
from agtrace.billing.tokens.vocabularies import NO_VOCABULARY
from agtrace.providers.call import Call

UNKNOWN = replace(openai.GPT_4O, template="unknown", vocabulary=Family.vocabulary)
"""For a name that says nothing. Most such servers copy OpenAI's API, so its rules are the best guess."""

_FAMILIES = openai.FAMILIES | claude.FAMILIES | gemini.FAMILIES | others.FAMILIES
_CLOSED_MODEL = re.compile(r"claude|gemini|gpt-[3-9]|\bo[134]\b|text-embedding-", re.IGNORECASE)


def family_of(model: str, api: str = "chat", *, vertex: bool = False) -> Family:
    """Return the rules for a model: those of a tokenizer that the user named, or else agtrace's own."""
    return named_family(model, is_open=not _CLOSED_MODEL.search(model)) or _own_family(model, api, vertex)


def model_and_family(call: Call, *, counted: bool = True) -> tuple[str, Family]:
    """Return the model that a call went to, and its rules.

    With `counted=False`, the rules give the same pieces and take every text for no tokens.
    """
    # A deployment may be called anything, and then only the reply says which model it is.
    unknown = _own_family(call.model, "chat", False) is UNKNOWN
    model = call.reply.model if unknown and call.reply.model else call.model
    vertex = call.api == "gemini" and "/publishers/" in call.exchange.url
    # OpenRouter reaches gpt-5 and later through Responses, whichever API its caller uses.
    relayed = call.provider == "openrouter" and re.search("gpt-[5-9]", model)
    api = "responses" if relayed else call.api
    if not counted:
        return model, _uncounted(_own_family(model, api, vertex))
    return model, named_family(call.model, is_open=False) or family_of(model, api, vertex=vertex)


@functools.lru_cache(256)
def _uncounted(family: Family) -> Family:
    return replace(family, vocabulary=NO_VOCABULARY)


@functools.lru_cache(256)
def _own_family(model: str, api: str, vertex: bool) -> Family:
    # Gateways and fine-tuning add to a name, so a pattern may match anywhere in it.
    name = model[:200].lower()
    family = next((found for pattern, found in _FAMILIES.items() if re.search(pattern, name)), UNKNOWN)
    if api == "responses" and isinstance(family, openai.OpenAIFamily):
        return family.for_responses()
    if api in ("chat", "responses") and isinstance(family, claude.ClaudeFamily):
        return replace(family, behind_gateway=True)
    if vertex and isinstance(family, gemini.GeminiFamily):
        return family.for_vertex()
    return family
