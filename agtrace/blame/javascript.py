"""This module reads the strings of JavaScript and TypeScript, and the originals behind a source map."""

import base64
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import orjson

from agtrace.startup_cost import compile_on_use

SUFFIXES = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")

_QUOTED = r""" "(?:[^"\\\n]++|\\.)*+" | '(?:[^'\\\n]++|\\.)*+' """
_TOKEN = rf"""//[^\n]*+ | /\*.*?(?:\*/|\Z) | ({_QUOTED}) ((?: \s*+\+\s*+ (?:{_QUOTED}) )*+) | [`/]"""
_IN_CODE = compile_on_use(_TOKEN, re.VERBOSE | re.DOTALL)
_IN_PLACEHOLDER = compile_on_use(_TOKEN + "| [{}]", re.VERBOSE | re.DOTALL)
_ADDED = compile_on_use(rf"([\s+]*)({_QUOTED})", re.VERBOSE | re.DOTALL)
_TEMPLATE_TEXT = compile_on_use(r"(?:[^`\\$]++|\\.|\$(?!\{))*+", re.DOTALL)
_REGEX = compile_on_use(r"/(?:[^/\\\n\[]|\\.|\[(?:[^\]\\\n]|\\.){0,500}+\]){1,2000}+/")
_BEFORE_REGEX = compile_on_use(r"(?:[(,=:\[!&|?{};>+*%~^-]|\b(?:return|case|typeof))\s*\Z")
_MAX_NESTING = 50
_MAX_MAP_BYTES = 64 * 2**20
_MAP_COMMENT = "//# sourceMappingURL="
_BUNDLER_PREFIX = compile_on_use(r"^[\w-]+://[^/]*/")


def is_javascript(path: str, source: str) -> bool:
    """Return whether a file is JavaScript or TypeScript. A command has no suffix, but names its runtime."""
    return path.endswith(SUFFIXES) or (source.startswith("#!") and "node" in source.partition("\n")[0])


def strings(source: str) -> list[tuple[int, int, str]]:
    """Return the start, end and body of each string, in order. A placeholder becomes `{x}`.

    Strings joined with `+` are one. Each body has as many line ends as its code has.
    """
    found: list[tuple[int, int, str]] = []
    _scan(source, 0, found, 0)
    return sorted(found)


def _scan(source: str, at: int, found: list[tuple[int, int, str]], nesting: int) -> int:
    """Add the strings from `at` to the end of the code or, if nested, of the placeholder. Return that end."""
    tokens, braces = _IN_PLACEHOLDER if nesting else _IN_CODE, 0
    while nesting < _MAX_NESTING and (token := tokens.search(source, at)):
        start, at = token.span()
        if token[1]:
            added = ("\\\n" * gap.count("\n") + string[1:-1] for gap, string in _ADDED.findall(token[2]))
            found.append((start, at, token[1][1:-1] + "".join(added)))
        elif token[0] == "`":
            at = _scan_template(source, start, found, nesting)
        elif token[0] == "/":
            is_regex = _BEFORE_REGEX.search(source, max(0, start - 20), start)
            at = regex.end() if is_regex and (regex := _REGEX.match(source, start)) else at
        elif token[0] in ("{", "}"):
            braces += 1 if token[0] == "{" else -1
            if braces < 0:
                return at
    return len(source)


def _scan_template(source: str, start: int, found: list[tuple[int, int, str]], nesting: int) -> int:
    body, at = [], start + 1
    while text := _TEMPLATE_TEXT.match(source, at):
        body.append(text[0])
        if not source.startswith("${", at := text.end()):
            break
        end = _scan(source, at + 2, found, nesting + 1)
        body.append("{x}" + "\\\n" * source.count("\n", at, end))
        at = end
    found.append((start, at + 1, "".join(body)))
    return at + 1


def originals(path: str, source: str) -> list[tuple[str, str]]:
    """Return the path and text of each file that this one was built from.

    The list is empty unless a source map leads to all of them. The built file must then stand for itself.
    """
    if (at := source.rfind(_MAP_COMMENT)) < 0:
        return []
    url, _, rest = source[at + len(_MAP_COMMENT) :].partition("\n")
    try:
        if rest.count("\n") > 3:  # the comment belongs to one file of a bundle, or is in a string
            return []
        if url.startswith("data:"):
            return list(_mapped_files(Path(path).parent, base64.b64decode(url.partition(",")[2])))
        map_file = Path(path).parent / unquote(url.strip())
        return list(_mapped_files(map_file.parent, _read(map_file)))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):  # missing, or not a source map
        return []


def _read(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > _MAX_MAP_BYTES:
        raise FileNotFoundError(path)
    return path.read_bytes()


def _mapped_files(folder: Path, content: bytes) -> Iterator[tuple[str, str]]:
    source_map = orjson.loads(content)
    texts = dict(enumerate(source_map.get("sourcesContent") or ()))
    for number, name in enumerate(source_map["sources"]):
        name = os.path.join(source_map.get("sourceRoot") or "", name).removeprefix("file://")  # noqa: PTH118
        # A bundler's own URL, such as webpack://app/./src/a.ts, starts from the folder of package.json.
        base = _package_folder(folder) if _BUNDLER_PREFIX.match(name) else folder
        path = os.path.normpath(base / unquote(_BUNDLER_PREFIX.sub("", name)))
        if isinstance(text := texts.get(number), str):
            yield path, text
        elif path.endswith(SUFFIXES):
            yield path, _read(Path(path)).decode("utf-8-sig", "replace")
        else:
            raise FileNotFoundError(path)


def _package_folder(folder: Path) -> Path:
    return next((above for above in (folder, *folder.parents) if (above / "package.json").exists()), folder)
