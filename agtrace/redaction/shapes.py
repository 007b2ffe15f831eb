"""This module says what the shape of a value suggests: a known key format, random text, or plain words."""

import re
from base64 import b64encode
from functools import lru_cache

from agtrace.redaction.secrets import REDACTED
from agtrace.startup_cost import compile_on_use

KEY_PREFIXES = {
    "OpenAI, Anthropic, OpenRouter, DeepSeek, Langfuse": "sk-",
    "AWS Bedrock": "ABSK bedrock-api-key-",
    "Google": r"AIza GOCSPX- ya29\. 1//0",
    "Hugging Face": "hf_",
    "Groq": "gsk_",
    "xAI": "xai-",
    "Perplexity": "pplx-",
    "Replicate": "r8_",
    "Cerebras": "csk-",
    "NVIDIA": "nvapi-",
    "Tavily": "tvly-",
    "Pinecone": "pcsk_",
    "LangSmith": "lsv2_(?:pt|sk)_",
    "GitHub": "gh[pousr]_ github_pat_",
    "GitLab": "gl(?:pat|ptt|rt|dt)-",
    "Slack": "xox[abeoprs]- xapp-",
    "Stripe": "sk_(?:live|test|prod)_ rk_(?:live|test|prod)_ whsec_",
    "SendGrid": r"SG\.",
    "Shopify": "shp(?:at|ca|pa|ss)_",
    "npm": "npm_",
    "PyPI": "pypi-AgE",
    "Docker": "dckr_pat_",
    "DigitalOcean": "do[opr]_v1_",
    "Databricks": "dapi",
    "HashiCorp Vault": r"hv[sb]\.",
    "Atlassian": "ATATT3",
    "Linear": "lin_api_",
    "Notion": "ntn_",
    "Supabase": "sbp_ sb_secret_",
    "Grafana": "glsa_ glc_",
    "Sentry": "sntry[su]_",
    "Adobe": "p8e-",
    "Brevo": "xkeysib-",
    "Doppler": r"dp\.pt\.",
    "Dynatrace": r"dt0c01\.",
    "Fly.io": "fo1_",
    "New Relic": "NRAK- NRII-",
    "OpenShift": "sha256~",
    "PlanetScale": "pscale_(?:tkn|oauth|pw)_",
    "Postman": "PMAK-",
    "Prefect": "pnu_",
    "Pulumi": "pul-",
    "RubyGems": "rubygems_",
    "SonarQube": "sq[apu]_",
    "Sourcegraph": "sgp_",
    "Square": "sq0atp-",
    "age": "AGE-SECRET-KEY-1",
}
"""These are the patterns with which each issuer's keys begin. At least 20 random characters follow."""

_OTHER_FORMATS = {
    "AWS access key id": r"AKIA[A-Z0-9]{16}\b|ASIA[A-Z0-9]{16}\b",
    "1Password": r"ops_eyJ[A-Za-z0-9+/]{250,}+=*+",
    "Airtable": r"pat[A-Za-z0-9]{14}\.[a-f0-9]{64}\b",
    "Alibaba Cloud": r"LTAI[A-Za-z0-9]{20}\b",
    "Artifactory": r"AKCp[A-Za-z0-9]{69}\b",
    "JSON Web Token": r"eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{16,}+",
    "Telegram bot": r":AA[\w-]{32,}+",
}
_TAIL = r"[\w-]{20,}+(?:\.[\w-]{20,}+)?+(?:[+/][\w+/]{20,}+=*+)?+"
# With no group around the alternatives, the search can skip to their first letters.
_PREFIXED = [prefix + _TAIL for prefixes in KEY_PREFIXES.values() for prefix in prefixes.split()]
KEY_FORMAT = compile_on_use("|".join([*_PREFIXED, *_OTHER_FORMATS.values()]).encode())

# The last is the payload of the sample JSON Web Token in tutorials: {"sub":"1234567890".
_EXAMPLE = re.compile(
    r"^[<$%{\[][\w{( .:|/-]*[>})%\]]$|^\$(?:[A-Z_]+|[A-Z\d]+(?:_[A-Z\d]+)+)$"
    r"|(?i:^your[-_ ]|[-_]your[-_]|[-_]here$|placeholder|redacted"
    r"|^not?[-_ ](?:needed|required|used)|no[-_]key|x{8}|^(?:true|false|none|null|password|\d{1,3})$)"
    r"|\*{3}|[-_]\.{3}|\.{3}\w{0,4}$|EXAMPLE|eyJzdWIiOiIxMjM0NTY3ODkwI"
)
# Base64 spells a text in three ways, by the number of bytes before it.
_REDACTED_IN_BASE64 = [b64encode(REDACTED.encode()[skip : skip + 12]).decode() for skip in range(3)]
_LOCATION = re.compile(
    r"(?:~|\.{1,2})?/(?:[a-z_.][a-z\d_.-]+|Users|Library|Volumes)(?:/[\w .@-]*)*|[A-Z]:[\\/].*|\w+://.*|arn:.*"
    r"|0x[0-9a-fA-F]{40}"
    r"|[\w./ =-]+\.(?:py|js|sh|json|jsonl|ya?ml|toml|pem|key|crt|p12|txt|md|csv|parquet|pdf|png|jpe?g|gz|zip)"
)
_IDENTIFIER = re.compile(r"(?:[a-z]+[-_:/])*[0-9a-f]{8}(?:-?[0-9a-f]{4}){2,}", re.IGNORECASE)
_LONG_WORD = re.compile(r"[A-Za-z0-9]{12,}")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_SHORT_WORD = compile_on_use(r"(?=(?i:.*[aeiouy]))[A-Za-z][a-z]{1,8}")
_NAME = re.compile(r"[A-Za-z\d@]+(?:[-_./:][A-Za-z\d@]+)+")
_PASSWORD = re.compile(r"(?=.*[A-Za-z]{3})(?=.*(?:\d|\w[!@#$%^&*+=?~]+\w))(?!\d+[-/.])[!-~]{6,200}")


def is_example(value: str) -> bool:
    """Return whether the value only stands in for a secret, as `YOUR_API_KEY` and `${TOKEN}` do."""
    is_redacted = value in REDACTED or any(map(value.__contains__, _REDACTED_IN_BASE64))
    return is_redacted or bool(_EXAMPLE.search(value))


def is_location(value: str) -> bool:
    """Return whether the value is a path, a file name, a URL or a wallet's address."""
    is_base64 = len(value) == 40 and value.startswith("/") and value.replace("/", "").isalnum()  # an AWS key
    return bool(_LOCATION.fullmatch(value)) and not (is_base64 and is_random(value))


def is_identifier(value: str) -> bool:
    """Return whether the value is a UUID or a hexadecimal hash, as ids and some keys are."""
    return bool(_IDENTIFIER.fullmatch(value)) and not value.replace("-", "").isdigit()


def is_password(value: str) -> bool:
    """Return whether the value is random, or is one ASCII word with letters and a digit or an inner symbol.

    Labels and sentences in any language, numbers and dates do not have that shape.
    """
    return bool(_PASSWORD.fullmatch(value)) or is_random(value)


def is_name(value: str) -> bool:
    """Return whether the value is words and numbers joined by punctuation, as `prod/payments-db` is."""
    return bool(_NAME.fullmatch(value)) and not is_random(value)


def is_searchable(value: str) -> bool:
    """Return whether a value can be replaced everywhere. Replacing `x` or `4096` would mangle text."""
    if len(value) < 8 or value.isdigit():
        return False
    return len(value) >= 12 or not (value.replace("-", "").replace("_", "").isalpha() or " " in value)


@lru_cache(maxsize=1024)
def is_random(value: str) -> bool:
    """Return whether the value looks generated, as a key does, and not made of words, dates and numbers."""
    if len(value) < 12 or " " in value:
        return False
    if is_identifier(value) or any(map(_is_random_word, _LONG_WORD.findall(value))):
        return True
    # Symbols may cut a password into short words, but its letters still change case too often.
    pieces = _SYLLABLE.findall(value)
    mixed_case = value != value.lower() and value != value.upper()
    return mixed_case and len(pieces) >= 6 and sum(map(len, pieces)) <= 2.2 * len(pieces)


def _is_random_word(word: str) -> bool:
    pieces = _SYLLABLE.findall(word)
    if len(pieces) >= 4 and all(map(_SHORT_WORD.fullmatch, pieces)):  # as in `useFetchUserById`
        return False
    if len(pieces) >= 4 and len(word) <= (3.4 if len(word) < 24 else 4) * len(pieces):
        return True
    letters = [character for character in word.lower() if character.isalpha()]
    return len(letters) >= 14 and sum(map("aeiouy".__contains__, letters)) < 0.26 * len(letters)
