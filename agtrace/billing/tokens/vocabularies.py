"""This module counts the tokens of a text in each maker's vocabulary, or estimates them."""

import importlib.util
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

from agtrace.memo import remembered

# Keyed by a hash of the text, so that no text is kept alive.
_counts: dict[int, int] = {}
_MOST_COUNTS = 80_000
_GEMINI_BREAKS = re.compile(r"(\d|\n+| {2,}|_+|(?<![^\w\n])[^\w\s](?=[^\W\d_]))")
# No token of Claude's goes on past the end of a word or a line. Base64 is left whole, as it never repeats.
_CLAUDE_BREAKS = re.compile(r"""(?<=[A-Za-z\u0410-\u044f])(?=[ (),.:_"])|(?<=[!-~\u3002])(?=\n)""")
_ONE_TOKEN_WORD = "a"
_BETWEEN_WORDS = re.compile(r"(?<=[a-z]) (?=[a-z])")
_CHUNK_CHARACTERS = 2**16


@dataclass(frozen=True, slots=True, eq=False)
class Vocabulary:
    """A Vocabulary counts the tokens of a text. Its data is loaded when it first counts."""

    measure: Callable[[str], int]
    error: float = 0.0
    """How far off a count typically is, as a share of it. It is zero for the model's own tokenizer."""

    def count(self, text: str) -> int:
        """Return the tokens of a text. A text that was counted lately is not counted again."""
        if not text or self is NO_VOCABULARY:
            return 0
        key = hash((self, len(text), text))
        if (tokens := _counts.get(key)) is None:
            if len(_counts) > _MOST_COUNTS:
                _counts.clear()
            # Tokenizers refuse half of a surrogate pair.
            valid = text if text.isascii() else text.encode(errors="replace").decode()
            tokens = _counts[key] = self.measure(valid)
        return tokens


def _in_openai(encoding: str, *texts: str) -> int:
    import toktok

    return sum(toktok.batch_count(texts, encoding, threads=1))


def _like_gemini(text: str) -> int:
    """Gemini's vocabulary is close to `o200k_base`, but never joins digits, or a word and punctuation."""
    return sum(_in_openai("o200k_base", *_GEMINI_BREAKS.split(chunk)) for chunk in _chunks(text))


def _in_claude(version: str, text: str) -> int:
    """Count word by word, since ctok is slow, and new text is made mostly of words that it has seen."""
    tokens, after_word = 0, _claude_words(version)
    for chunk in _chunks(text):
        first, *later = _CLAUDE_BREAKS.split(chunk)
        tokens += 1 + _more_than_one_word(version, first) + sum(map(after_word, later))
    return tokens


@cache
def _claude_words(version: str) -> Callable[[str], int]:
    """Return a function that counts the text from one of `_CLAUDE_BREAKS` to the next."""
    return remembered(lambda text: _more_than_one_word(version, _ONE_TOKEN_WORD + text))


def _more_than_one_word(version: str, text: str) -> int:
    """Return the tokens of a text less one. ctok itself counts a whole message."""
    return _claude_message(version, text) - _one_word_message(version)


@cache
def _one_word_message(version: str) -> int:
    return _claude_message(version, _ONE_TOKEN_WORD)


def _claude_message(version: str, text: str) -> int:
    import ctok  # type: ignore[import-not-found, import-untyped, unused-ignore]

    return int(ctok.token_count(text, version))


def _chunks(text: str) -> Iterator[str]:
    """Cut a long text between words, where the space costs nothing, so that counting takes little memory."""
    start = 0
    while len(text) - start > 2 * _CHUNK_CHARACTERS:
        limit = start + 2 * _CHUNK_CHARACTERS
        space = _BETWEEN_WORDS.search(text, start + _CHUNK_CHARACTERS, limit)
        end, following = space.span() if space else (limit, limit)
        yield text[start:end]
        start = following
    yield text[start:]


def scaled(scale: float, error: float) -> Vocabulary:
    """Return a stand-in for a vocabulary that has about `scale` tokens for each one of `o200k_base`."""
    return Vocabulary(lambda text: round(scale * O200K.count(text)), error)


def claude(version: str, scale: float) -> Vocabulary:
    """Return Claude's vocabulary from ctok or, since ctok needs Python 3.12, a stand-in at this scale."""
    if importlib.util.find_spec("ctok"):
        return Vocabulary(partial(_in_claude, version))
    return scaled(scale, 0.15)


NO_VOCABULARY = Vocabulary(len)
"""Takes every text for no tokens, for callers that want only a prompt's texts."""
CL100K = Vocabulary(partial(_in_openai, "cl100k_base"))
O200K = Vocabulary(partial(_in_openai, "o200k_base"))
GEMINI = Vocabulary(_like_gemini, 0.04)
UNPUBLISHED = scaled(1, 0.1)
