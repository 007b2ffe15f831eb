"""This module finds the secrets in environment variables and in commands."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from agtrace.redaction import shapes
from agtrace.redaction.finder import SCHEME, find_secrets, in_webhook_path
from agtrace.redaction.secrecy import Found, is_opaque, secrecy_of_variable
from agtrace.redaction.secrets import name_kind
from agtrace.startup_cost import compile_on_use

_OPTION = compile_on_use(r"""(?:^|\s)(--?[A-Za-z][\w-]*|\w+(?==))[ =]("[^"]*"|'[^']*'|[^\s-]\S*)""")
_WHOLE_OPTION = compile_on_use(r"(--[\w-]+)=(.+)", re.DOTALL)
# These programs take a password after a one-letter option. A null character stands between two words.
_SHORT_PASSWORD_OPTION = compile_on_use(
    r"\b(?:(?:mysql|mariadb)[^|;&]*?[\s\0]-p|sshpass(?:[\s\0]-v)?[\s\0]-p[\s\0]?|sqlcmd[^|;&]*?[\s\0]-P[\s\0]?"
    r"|(?:redis|valkey)-cli[^|;&]*?[\s\0]-a[\s\0]|(?:mongo[a-z]*|login)[\s\0](?:[^|;&]*?[\s\0])??-p[\s\0])"
    r"""((?<=\0)[^\0]+|"[^"\0]*"|'[^'\0]*'|[^\s\0]+)"""
)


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
        found += [Found(item, "credential") for item in re.findall(r"=([^,\s]+)", value) if is_opaque(item)]
    if "://" in value and re.search("hook|rpc|mcp", name, re.IGNORECASE):
        found += in_webhook_path(
            value.partition("://")[2].partition("?")[0].partition("/")[2], "credential", only_last=True
        )
    if not kind:
        return tuple(found)
    is_list = re.search(r"(key|token|secret|password)s|list|pool", name, re.IGNORECASE)
    items = re.findall(r"""[^\s,;"'\[\]{}]+""", value) if is_list or value.startswith(("[", "{")) else []
    # The items of a list, or the password in `user:password`, are used apart from the whole.
    items += value.split(":")[1:2] if value.count(":") == 1 and "://" not in value else []
    found += [Found(item, secrecy_of_variable(name, item)) for item in items if is_list or is_opaque(item)]
    if not (is_list and len(items) > 1) and not value.startswith(("[", "{", "-----")):
        whole = SCHEME.sub("", value, count=1) if SCHEME.match(value) else value
        found.append(Found(whole, secrecy_of_variable(name, whole)))
    return tuple(found)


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
    if option in ("-k", "-p", "-t") and is_opaque(value):
        return [Found(value, "unsure" if shapes.is_identifier(value) else "credential")]
    return [found for found in in_variable(option, value) if found.value and found.value in value]
