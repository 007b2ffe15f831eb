"""This module finds the secrets in a header that identifies the caller."""

import base64
import contextlib
import re
from functools import lru_cache

from agtrace.redaction import shapes
from agtrace.redaction.secrecy import (
    SECRET_KINDS,
    Found,
    is_opaque,
)
from agtrace.redaction.secrets import name_kind


@lru_cache(maxsize=256)
def in_header(name: str, value: str) -> tuple[Found, ...]:
    """Return the secrets in a header for which `is_secret_header` holds."""
    if "cookie" in name:
        # Cookies also hold settings, such as a time zone, which must not vanish from prompts.
        pairs = value.split(";")[: 1 if name == "set-cookie" else None]
        values = [pair.partition("=")[2].strip() for pair in pairs]
    else:
        scheme, _, credential = value.rpartition(" ")
        values = [credential, *filter(is_opaque, re.findall(r'(?:token|key)="?([^\s,"]+)', value))]
        if scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                user, _, password = base64.b64decode(credential).decode().partition(":")
                values += [password, *filter(is_opaque, [user])] if password else [user]
    needs_shape = name_kind(name) not in (*SECRET_KINDS, "token")
    return tuple(
        Found(
            each,
            "harmless" if shapes.is_example(each) or (needs_shape and not is_opaque(each)) else "credential",
        )
        for each in values
    )
