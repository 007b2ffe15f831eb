"""This module finds secrets in text, headers and variables, from each value's name and shape."""

import base64
import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple
from urllib.parse import unquote, unquote_plus

import orjson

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


_SECRET_KINDS = ("password", "credential", "secret")
_GIVEN = ("setting", "request")
"""The places in which the program holds or sends a value, so that a name alone says enough."""
_STRUCTURE = compile_on_use(r"""[{\[]\s*["'{]""")
_NAME = compile_on_use(
    rb"(?:key|token|secret|pass|pw|auth|cred|sig|assertion|jwt|cookie)[\w.-]{0,30}+"
    # The value may have a field of its own: {"name": "API_KEY", "value": "..."}, or DynamoDB's {"S": "..."}.
    rb"""(?:\\*+"(?:,|:[ ]?\{)(?:\s|\\+n)*+\\*+"(?:value|s))?"""
    rb"""(?:\\*+["']\]?)?(?:[ ]?[:=][ ]{0,3}|(?:[ ][\w:]++="[^"<>]*+"){0,8}+>(?:<!\[cdata\[)?|\r\n\r\n)"""
)
NAME_BYTES = bytes(byte for byte in range(128) if chr(byte).isalnum() or chr(byte) in "_-.")
_ESCAPES = compile_on_use(rb"^(?:[nrt]|u[0-9a-f]{4})")
JSON_VALUE = compile_on_use(rb'"((?:[^"\\]|\\.)++)"')
_NESTED_VALUE = compile_on_use(rb"""(\\+"|')((?:(?!\1).){1,4096}+)\1""")
_LIST_GAP = compile_on_use(rb"[\[,](?:\s|\\n)*+")
# By the last character before it: a value in XML, in XML's CDATA, and in a multipart body.
_ENCLOSED_VALUES = {
    b">": compile_on_use(rb"([^<]++)</"),
    b"[": compile_on_use(rb"(.{1,4096}?)\]\]>"),
    b"\n": compile_on_use(rb"([^\r]++)"),
}
_PARAMETER_VALUE = compile_on_use(rb"""([^&#\s"'<>\\]++)""")
_BARE_VALUE = compile_on_use(rb"""((?:(?i:bearer|basic|token) )?(?:[^\s"'<>\\,;]|\\/)++)""")
_FORM = compile_on_use(rb"[^\s&]++&\S++")
_AUTHENTICATES = compile_on_use(r"assertion|auth|jwt|bearer|pass|private", re.IGNORECASE)
_SCHEME = compile_on_use(r"(?i:bearer|basic|token) +")
_USERINFO = compile_on_use(rb"""://([^\s"'<>\\/?#,:@\[]*+)(?::(?!\d+[?#,])([^\s"'<>\\/]+))?@""")
_BEARER = compile_on_use(rb"earer ([\w.~+/-]{12,}+=*)")
# These names hold a secret only in a query or a form.
_OTHER_PARAMETERS = compile_on_use(
    rb"=(?:(?<=appid=)|(?<=app_id=)|(?<=[?&]code=)|(?<=code_verifier=))([\w%.~/-]++)"
)
_WOLFRAM_KEY = compile_on_use(rb"(?=.*[A-Z])(?:[A-Z\d]{6}-)?[A-Z\d]{10}")
_WEBHOOK = compile_on_use(
    rb"hook(?:s?\.[\w.-]+|s?|b2)\\?/(?!commit|blob|tree)((?:[\w@.:-]++\\?/)*+[\w-]++)(?!\.[jt]sx?\b)"
)
# Without a host, `hooks/` is a folder of source code.
_HOST_BEFORE = compile_on_use(rb"""(?::\\?/\\?/|\.(?:com|io)\\?/)[^\s"']*+$""")
_LONGEST_URL = 200
_PRIVATE_KEY = compile_on_use(rb"private key(?: block)?-----(?:\s|\\+[rn])*+((?:[\w+/=\r\n]|\\+[rn/]){40,}+)")
_SECURE_PARAMETER = compile_on_use(rb'"SecureString", ?"Value": ?"((?:[^"\\]|\\.)++)"')
# These connection strings are no valid URLs: one with a slash in its password, Go's, and Oracle's.
_CONNECTION_STRINGS = (
    compile_on_use(rb"(://[^\s:/@]++:)(?!\d+[/?#]|[${<])([^\s@/]*+/[^\s@]*+)@\w"),
    compile_on_use(rb"(?<![^\s=])([\w.-]++:)(?!//)([^\s@]{1,200}+)@(?:tcp|unix)\("),
    compile_on_use(rb"(?<![^\s=:])(\w++/)([^\s@/]{1,200}+)@(?://)?[\w.-]++:\d{2,5}\b"),
)
_REFERENCE = compile_on_use(r"(?:[A-Za-z_$]\w*\??\.)+(\w+)[!)}]*|([A-Z][A-Z\d]*(?:_[A-Z\d]+)+)[)}]*")
_OPTION = compile_on_use(r"""(?:^|\s)(--?[A-Za-z][\w-]*|\w+(?==))[ =]("[^"]*"|'[^']*'|[^\s-]\S*)""")
_WHOLE_OPTION = compile_on_use(r"(--[\w-]+)=(.+)", re.DOTALL)
# These programs take a password after a one-letter option. A null character stands between two words.
_SHORT_PASSWORD_OPTION = compile_on_use(
    r"\b(?:(?:mysql|mariadb)[^|;&]*?[\s\0]-p|sshpass(?:[\s\0]-v)?[\s\0]-p[\s\0]?|sqlcmd[^|;&]*?[\s\0]-P[\s\0]?"
    r"|(?:redis|valkey)-cli[^|;&]*?[\s\0]-a[\s\0]|(?:mongo[a-z]*|login)[\s\0](?:[^|;&]*?[\s\0])??-p[\s\0])"
    r"""((?<=\0)[^\0]+|"[^"\0]*"|'[^'\0]*'|[^\s\0]+)"""
)


def find_secrets(data: bytes, place: Place) -> Iterator[Found]:
    """Yield each secret in the data, and each harmless value under a name like a secret's."""
    lowered = data.lower()
    for match in _NAME.finditer(lowered):
        yield from _assigned(data, match.start(), match.end(), place)
    for match in shapes.KEY_FORMAT.finditer(data):
        if _starts_word(data, match.start()) or match[0].startswith(b":"):
            yield from _if_random(match, 0, "unsure")
    if b"earer " in data:
        for match in _BEARER.finditer(data):
            yield from _if_random(match, 1, "unsure")
    for match in _SECURE_PARAMETER.finditer(data):
        if match[1].startswith(b"{"):
            yield from _in_stored_json(match[1], match.start(1))
        elif not shapes.is_location(value := unescaped(match[1])):
            yield Found(value, "credential", match[1], match.start(1))
    if b"-----" in data:
        for match in _PRIVATE_KEY.finditer(lowered):
            spelling = re.sub(rb"(?:\s|\\+[rn])+$", b"", data[match.start(1) : match.end(1)])
            value = re.sub(r"\\+n", "\n", spelling.decode()).replace("\\/", "/")
            yield Found(value, "credential", spelling, match.start(1))
    if b"/" in data or b"=" in data:
        yield from _in_urls(data, place)
    if place == "setting" and b"@" in data:
        yield from _in_connection_strings(data)


def _starts_word(data: bytes, at: int) -> bool:
    before = data[max(0, at - 3) : at]
    if not before or before[-1] not in NAME_BYTES or before.endswith(b"."):
        return not before.endswith(b"+")
    return before[-2:-1] == b"\\" or before.startswith(b"%")  # an escape, such as \n or %20


def _if_random(match: re.Match[bytes], group: int, secrecy: Secrecy) -> Iterator[Found]:
    value = unquote(match[group].decode(errors="replace"))
    if shapes.is_random(value) and not shapes.is_example(value):
        yield Found(value, secrecy, match[group], match.start(group))


def _assigned(data: bytes, keyword: int, end: int, place: Place) -> Iterator[Found]:
    """Yield the value after a name, in JSON, a query, a form, XML, a multipart body, code or settings."""
    head = data[max(0, keyword - 60) : keyword]
    before = head.rstrip(NAME_BYTES)
    spelt = head[len(before) :] + data[keyword:end]
    if before.endswith(b"\\"):
        spelt = _ESCAPES.sub(b"", spelt)
    operator = spelt.lstrip(NAME_BYTES)
    name = written = spelt[: len(spelt) - len(operator)].decode()
    if name.lower() == "pwd" and operator == b"=" and (place == "setting" or before.endswith(b";")):
        name = "password"  # as ODBC's connection strings call it
    is_wrapped = operator.rstrip(b'\\": ').lower().endswith((b'"value', b'"s'))
    ends_sentence = is_wrapped and not before.endswith(b'"')
    if not (kind := name_kind(name)) or ends_sentence:
        return
    is_parameter = operator == b"=" and (
        before.endswith((b"?", b"&", b"#"))
        or b"u0026" in head[len(before) :]
        or (not before and (bool(_FORM.fullmatch(data)) or (place != "setting" and not name.isupper())))
    )
    is_field = operator.rstrip() == b'":' or (is_wrapped and b"\\" not in operator)
    if enclosed := _ENCLOSED_VALUES.get(operator[-1:]):
        matches, is_field = [enclosed.match(data, end)], True
    elif matches := list(_quoted_values(data, end)):
        is_parameter, is_field = False, is_field or place == "setting"
    elif not is_field:
        matches = [(_PARAMETER_VALUE if is_parameter else _BARE_VALUE).match(data, end)]
        is_field = place == "setting" and operator == b"="
    for match in filter(None, matches):
        start, spelling = match.start(match.re.groups), match[match.re.groups]
        if name.lower() == "secretstring" and spelling.startswith(b"{"):
            yield from _in_stored_json(spelling, start)
            continue
        if operator == b"=" and kind == "password" and _is_quoted_with_braces(spelling):
            start, spelling = start + 1, spelling[1:-1]
        value = unquote_plus(spelling.decode(errors="replace")) if is_parameter else unescaped(spelling)
        if scheme := _SCHEME.match(value):
            value, spelling, start = value[scheme.end() :], spelling[scheme.end() :], start + scheme.end()
        if is_field and name.lower() == "cookie":
            yield from in_header("cookie", value)
        if is_parameter:
            secrecy = _secrecy_of_parameter(name, value, place)
        elif is_field and place != "prose":
            secrecy = _secrecy_of_field(name, value, place)
        else:  # this may be a page of documentation or source code
            is_setting = place == "setting" or name.isupper() or (operator == b"=" and before.endswith(b";"))
            secrecy = _secrecy_in_prose(name, value, is_setting=is_setting)
        is_bare = place == "setting" and kind == "password" and operator == b"=" and start == end
        yield Found(value, secrecy, spelling, start, f"{written}=" if is_bare else "")


def _is_quoted_with_braces(spelling: bytes) -> bool:
    """Return whether braces hold a password, as in ODBC's connection strings, and not a template's name."""
    inner = spelling[1:-1].decode(errors="replace")
    return spelling[:1] + spelling[-1:] == b"{}" and shapes.is_password(inner) and not name_kind(inner)


def _quoted_values(data: bytes, at: int) -> Iterator[re.Match[bytes] | None]:
    """Yield the string at a position, or each string of the list there."""
    if not data.startswith(b"[", at):
        yield from filter(None, [JSON_VALUE.match(data, at) or _NESTED_VALUE.match(data, at)])
        return
    while (gap := _LIST_GAP.match(data, at)) and (
        item := JSON_VALUE.match(data, gap.end()) or _NESTED_VALUE.match(data, gap.end())
    ):
        yield item
        at = item.end()


def _in_stored_json(spelling: bytes, start: int) -> Iterator[Found]:
    """Yield the secrets in a vault's JSON. The rest stays, because the program will parse it."""
    for nested in re.finditer(rb'"([^"\\]*+)\\": ?\\"((?:[^\\]|\\[^"])++)', spelling):
        value, kind = unescaped(unescaped(nested[2]).encode()), name_kind(unescaped(nested[1]))
        if (kind in ("password", "credential") or shapes.is_random(value)) and not shapes.is_location(value):
            yield Found(value, "credential", nested[2], start + nested.start(2))


def unescaped(spelling: bytes) -> str:
    """Return the value that is spelt so inside a JSON string."""
    if b"\\" in spelling:
        with contextlib.suppress(orjson.JSONDecodeError):
            return str(orjson.loads(b'"%b"' % spelling))
    return spelling.decode(errors="replace")


def _is_opaque(value: str) -> bool:
    return shapes.is_random(value) and not _only_refers(value)


def _only_refers(value: str) -> bool:
    """Return whether the value stands in for a secret, or says where one is."""
    return shapes.is_example(value) or shapes.is_location(value)


def _has_secret_shape(kind: NameKind | None, value: str) -> bool:
    """Return whether the value's shape is that of a secret of this kind, and not of a label or a name."""
    if not shapes.is_password(value) or _only_refers(value):
        return False
    return kind == "password" or not shapes.is_name(value)


def _secrecy_of_given(kind: NameKind | None, value: str) -> Secrecy:
    """Judge a value that the program is given or sends. It always goes, but words may carry meaning."""
    if kind == "password":  # text with spaces or in another script may be the field's label
        is_label = (" " in value or not value.isascii()) and not shapes.is_password(value)
        return "unsure" if is_label else "credential"
    return "credential" if _has_secret_shape(kind, value) else "unsure"


def _secrecy_of_parameter(name: str, value: str, place: Place) -> Secrecy:
    kind = "credential" if name.lower().startswith(("x-amz-", "x-goog-")) else name_kind(name)
    if kind in _SECRET_KINDS:
        if place not in _GIVEN or value.startswith(REDACTED):
            is_secret = shapes.is_searchable(value) and _has_secret_shape("password", value)
            return "credential" if is_secret else "harmless"
        return _secrecy_of_given(kind, value) if kind == "secret" else "credential"
    if kind == "data" or not _is_opaque(value):
        return "harmless"
    is_certain = _AUTHENTICATES.search(name) or shapes.KEY_FORMAT.fullmatch(value.encode())
    return "credential" if is_certain else "unsure"


def _secrecy_of_field(name: str, value: str, place: Place) -> Secrecy:
    kind = name_kind(name)
    if kind == "token" and _is_opaque(value):
        return "credential" if _AUTHENTICATES.search(name) else "unsure"
    # Of a private key only the text between the markers goes, so that they still show what it is.
    if kind not in _SECRET_KINDS or "-----BEGIN" in value or _STRUCTURE.match(value):
        return "harmless"
    if place not in _GIVEN:
        return "credential" if _has_secret_shape(kind, value) else "harmless"
    is_own_label = re.sub(r"\W", "", value.lower()) == re.sub(r"[\W_]", "", name.lower())
    if is_own_label or _only_refers(value):
        return "harmless"
    return "credential" if kind == "credential" and " " not in value else _secrecy_of_given(kind, value)


def _secrecy_in_prose(name: str, value: str, *, is_setting: bool) -> Secrecy:
    kind = name_kind(name)
    is_code = "(" in value or "[" in value or _names_a_secret(value) or value.lower() == name.lower()
    if is_code or kind == "data" or (kind == "key" and not (name.isupper() and "_" in name)):
        return "harmless"
    is_password = is_setting and kind in _SECRET_KINDS and _has_secret_shape("password", value)
    return "unsure" if (is_password and shapes.is_searchable(value)) or _is_opaque(value) else "harmless"


def _names_a_secret(value: str) -> bool:
    """Return whether the value is code that refers to a secret, as `settings.S3_SECRET_KEY` does."""
    found = _REFERENCE.fullmatch(value)
    return bool(found and name_kind(found[1] or found[2]) and not shapes.is_random(found[1] or found[2]))


def _in_urls(data: bytes, place: Place) -> Iterator[Found]:
    for match in _USERINFO.finditer(data) if b"@" in data else ():
        if not match[2]:
            yield from _if_random(match, 1, "credential")
            continue
        password = unquote(match[2].decode(errors="replace"))
        if place in _GIVEN:
            is_secret = not shapes.is_example(password)
        else:
            is_secret = shapes.is_searchable(password) and _has_secret_shape("password", password)
        before = f"://{match[1].decode(errors='replace')}:" if place == "setting" else ""
        yield Found(password, "credential" if is_secret else "harmless", match[2], match.start(2), before)
    for match in _OTHER_PARAMETERS.finditer(data):
        is_app_id = data.endswith(b"appid=", 0, match.start(1))
        if is_app_id and _WOLFRAM_KEY.fullmatch(match[1]):
            yield Found(match[1].decode(), "credential", match[1], match.start(1))
        else:
            yield from _if_random(match, 1, "credential" if is_app_id else "unsure")
    for match in _WEBHOOK.finditer(data):
        if _HOST_BEFORE.search(data, max(0, match.start() - _LONGEST_URL), match.start(1)):
            yield from _in_webhook_path(match[1].decode(), "unsure", only_last=True)


def _in_connection_strings(setting: bytes) -> Iterator[Found]:
    for match in (match for pattern in _CONNECTION_STRINGS for match in pattern.finditer(setting)):
        before, password = (text.decode(errors="replace") for text in match.groups())
        if not shapes.is_example(password):
            yield Found(password, "credential", match[2], match.start(2), before)


def _in_webhook_path(path: str, secrecy: Secrecy, *, only_last: bool) -> Iterator[Found]:
    """Yield the random segments of a path. The earlier ones often name a team and a channel."""
    segments = [
        segment for segment in re.split(r"[\\/]+", path) if len(segment) >= 16 and _is_opaque(segment)
    ]
    for segment in segments[-1:] if only_last else segments:
        yield Found(segment, secrecy)


@lru_cache(maxsize=4096)
def in_variable(name: str, value: str) -> tuple[Found, ...]:
    """Return the secrets in an environment variable, or in an option of a command."""
    value = value.strip()
    kind = name_kind(name)
    found = [
        Found(each.value, "credential" if shapes.is_random(each.value) else each.secrecy, before=each.before)
        for each in (find_secrets(value.encode(errors="replace"), "setting") if len(value) >= 10 else ())
        if each.secrecy != "harmless"
    ]
    if name.lower().endswith("headers"):
        found += [Found(item, "credential") for item in re.findall(r"=([^,\s]+)", value) if _is_opaque(item)]
    if "://" in value and re.search("hook|rpc|mcp", name, re.IGNORECASE):
        found += _in_webhook_path(
            value.partition("://")[2].partition("?")[0].partition("/")[2], "credential", only_last=True
        )
    if not kind:
        return tuple(found)
    is_list = re.search(r"(key|token|secret|password)s|list|pool", name, re.IGNORECASE)
    items = re.findall(r"""[^\s,;"'\[\]{}]+""", value) if is_list or value.startswith(("[", "{")) else []
    # The items of a list, or the password in `user:password`, are used apart from the whole.
    items += value.split(":")[1:2] if value.count(":") == 1 and "://" not in value else []
    found += [Found(item, _secrecy_of_variable(name, item)) for item in items if is_list or _is_opaque(item)]
    if not (is_list and len(items) > 1) and not value.startswith(("[", "{", "-----")):
        whole = _SCHEME.sub("", value, count=1) if _SCHEME.match(value) else value
        found.append(Found(whole, _secrecy_of_variable(name, whole)))
    return tuple(found)


def _secrecy_of_variable(name: str, value: str) -> Secrecy:
    kind = name_kind(name)
    if kind == "data" or _only_refers(value):
        return "harmless"
    if kind in _SECRET_KINDS:
        return _secrecy_of_given(kind, value)
    if shapes.is_random(value):
        return "unsure" if kind == "key" and shapes.is_identifier(value) else "credential"
    if kind == "token" and _has_secret_shape(kind, value):
        return "unsure"
    is_possible = kind == "token" or "secret" in value.lower()  # as a person makes one up
    return "unsure" if is_possible and " " not in value and shapes.is_searchable(value) else "harmless"


def in_command(words: Sequence[str]) -> Iterator[tuple[int, Found]]:
    """Yield the values of options and variables in a command, each with the position of its word.

    A word may itself be a shell command, as after `sh -c`.
    """
    line = "\0".join(words)
    for match in _SHORT_PASSWORD_OPTION.finditer(line):
        password = match[1].strip("\"'")
        if password and not shapes.is_example(password):
            before = line[: match.start(1) + match[1].find(password)].split("\0")
            yield len(before) - 1, Found(password, "credential", start=len(before[-1]))
    for number, (previous, word) in enumerate(pairwise(["", *words])):
        given = [(match[1], match[2], match.start(2)) for match in _OPTION.finditer(word)]
        if whole := _WHOLE_OPTION.fullmatch(word):
            given = [(whole[1], whole[2], whole.start(2)), *given]
        if previous.startswith("-") and "=" not in previous and not word.startswith("-"):
            given.append((previous, word, 0))
        for option, quoted, start in given:
            for found in _in_option(option, quoted.strip("\"'")):
                yield number, found._replace(start=start + quoted.rfind(found.value))


def _in_option(option: str, value: str) -> Iterable[Found]:
    if option in ("-u", "-a", "--user", "--auth", "--proxy-user") and ":" in value:
        password = value.partition(":")[2]
        return [] if password.isdigit() or shapes.is_example(password) else [Found(password, "credential")]
    if option in ("-k", "-p", "-t") and _is_opaque(value):
        return [Found(value, "unsure" if shapes.is_identifier(value) else "credential")]
    return [found for found in in_variable(option, value) if found.value and found.value in value]


@lru_cache(maxsize=256)
def in_header(name: str, value: str) -> tuple[Found, ...]:
    """Return the secrets in a header for which `is_secret_header` holds."""
    if "cookie" in name:
        # Cookies also hold settings, such as a time zone, which must not vanish from prompts.
        pairs = value.split(";")[: 1 if name == "set-cookie" else None]
        values = [pair.partition("=")[2].strip() for pair in pairs]
    else:
        scheme, _, credential = value.rpartition(" ")
        values = [credential, *filter(_is_opaque, re.findall(r'(?:token|key)="?([^\s,"]+)', value))]
        if scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                user, _, password = base64.b64decode(credential).decode().partition(":")
                values += [password, *filter(_is_opaque, [user])] if password else [user]
    needs_shape = name_kind(name) not in (*_SECRET_KINDS, "token")
    return tuple(
        Found(
            each,
            "harmless" if shapes.is_example(each) or (needs_shape and not _is_opaque(each)) else "credential",
        )
        for each in values
    )
