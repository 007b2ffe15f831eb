"""This module judges how secret a value is, from its name, its shape and the place where it was found."""

import re
from typing import Literal, NamedTuple

from agtrace.redaction import shapes
from agtrace.redaction.secrets import REDACTED, NameKind, name_kind
from agtrace.startup_cost import compile_on_use

Secrecy = Literal["credential", "unsure", "harmless"]
"""A `credential` says only who is asking. An `unsure` value looks secret, but may say what is asked for."""

Place = Literal["setting", "request", "reply", "prose"]
"""A `setting` is a variable or a command. A `request` is a URL, or a body that is no model call. A `reply` is
the answer to one, or a model call's body. `prose` is any other text. Examples are common in the last two."""


class Found(NamedTuple):
    """A Found is a value that is secret, or that stands under a name like a secret's."""

    value: str
    secrecy: Secrecy
    spelling: bytes = b""
    """The value as the text writes it."""
    start: int = -1
    before: str = ""
    """The text before it in a setting. A short value is recognised elsewhere only together with that."""
    encoded_placeholder: str = ""
    """For a value in base64, the same with a placeholder for each secret inside it."""


SECRET_KINDS = ("password", "credential", "secret")
GIVEN = ("setting", "request")
"""The places in which the program holds or sends a value, so that a name alone says enough."""
_STRUCTURE = compile_on_use(r"""[{\[]\s*["'{]""")
_AUTHENTICATES = compile_on_use(r"assertion|auth|jwt|bearer|pass|private", re.IGNORECASE)
_ATTRIBUTE = compile_on_use(r"(?:[A-Za-z_$]\w*\??\.)+(\w+)(?<!\d\d)[!)}]*")


def is_opaque(value: str) -> bool:
    """Return whether the value looks generated, and is neither an example nor a location."""
    return shapes.is_random(value) and not _only_refers(value)


def _only_refers(value: str) -> bool:
    """Return whether the value stands in for a secret, or says where one is."""
    return shapes.is_example(value) or shapes.is_location(value)


def has_secret_shape(kind: NameKind | None, value: str) -> bool:
    """Return whether the value's shape is that of a secret of this kind, and not of a label or a name."""
    if not shapes.is_password(value) or _only_refers(value):
        return False
    return kind == "password" or not shapes.is_name(value)


def _secrecy_of_given(kind: NameKind | None, value: str) -> Secrecy:
    """Judge a value that the program is given or sends. It always goes, but words may carry meaning."""
    if kind == "password":  # text with spaces or in another script may be the field's label
        is_label = (" " in value or not value.isascii()) and not shapes.is_password(value)
        return "unsure" if is_label else "credential"
    return "credential" if has_secret_shape(kind, value) else "unsure"


def secrecy_of_parameter(name: str, value: str, place: Place) -> Secrecy:
    """Judge a value in a query or a form."""
    kind = "credential" if name.lower().startswith(("x-amz-", "x-goog-")) else name_kind(name)
    if kind in SECRET_KINDS:
        if place not in GIVEN or value.startswith(REDACTED):
            is_secret = shapes.is_searchable(value) and has_secret_shape("password", value)
            return "credential" if is_secret else "harmless"
        return _secrecy_of_given(kind, value) if kind == "secret" else "credential"
    if kind == "data" or not is_opaque(value):
        return "harmless"
    is_certain = _AUTHENTICATES.search(name) or shapes.KEY_FORMAT.fullmatch(value.encode())
    return "credential" if is_certain else "unsure"


def secrecy_of_field(name: str, value: str, place: Place) -> Secrecy:
    """Judge a field of JSON, XML or a multipart body."""
    kind = name_kind(name)
    if kind == "token" and is_opaque(value):
        return "credential" if _AUTHENTICATES.search(name) else "unsure"
    # Of a private key only the text between the markers goes, so that they still show what it is.
    if kind not in SECRET_KINDS or "-----BEGIN" in value or _STRUCTURE.match(value):
        return "harmless"
    if place not in GIVEN:
        return "credential" if has_secret_shape(kind, value) else "harmless"
    is_own_label = re.sub(r"\W", "", value.lower()) == re.sub(r"[\W_]", "", name.lower())
    if is_own_label or _only_refers(value):
        return "harmless"
    return "credential" if kind == "credential" and " " not in value else _secrecy_of_given(kind, value)


def secrecy_in_prose(name: str, value: str, *, is_setting: bool) -> Secrecy:
    """Judge a value in running text or source code. `is_setting` says that it is written as one."""
    kind = name_kind(name)
    is_code = "(" in value or "[" in value or _names_a_secret(name, value)
    if is_code or kind == "data" or (kind == "key" and not (name.isupper() and "_" in name)):
        return "harmless"
    is_password = is_setting and kind in SECRET_KINDS and has_secret_shape("password", value)
    return "unsure" if (is_password and shapes.is_searchable(value)) or is_opaque(value) else "harmless"


def _names_a_secret(name: str, value: str) -> bool:
    """Return whether the value is code that refers to a secret, as `settings.S3_SECRET_KEY` does."""
    if attribute := _ATTRIBUTE.fullmatch(value):
        return bool(name_kind(attribute[1])) and not shapes.is_random(attribute[1])
    return value.isidentifier() and value.lower().endswith(name.lower()) and "_" in name


def secrecy_of_variable(name: str, value: str) -> Secrecy:
    """Judge the value of an environment variable, or of a command's option."""
    kind = name_kind(name)
    if kind == "data" or _only_refers(value):
        return "harmless"
    if kind in SECRET_KINDS:
        return _secrecy_of_given(kind, value)
    if shapes.is_random(value):
        return "unsure" if kind == "key" and shapes.is_identifier(value) else "credential"
    if kind == "token" and has_secret_shape(kind, value):
        return "unsure"
    is_possible = kind == "token" or "secret" in value.lower()  # as a person makes one up
    return "unsure" if is_possible and " " not in value and shapes.is_searchable(value) else "harmless"
