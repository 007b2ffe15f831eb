"""This module writes the small phrases that explanations and views both use."""

from collections import Counter


def count(number: int, thing: str) -> str:
    """Return a phrase such as `1 call` or `1,200 calls`."""
    return f"{number:,} {thing}{'s' * (number != 1)}"


def quoted(text: str, width: int = 60) -> str:
    """Return the start of a text, on one line and in quotes."""
    line = " ".join(text[: 4 * width].split())
    return f'"{line}"' if len(line) <= width else f'"{line[: width - 3]}..."'


def largest_names(tokens: Counter[str], most: int = 3) -> str:
    """Return the names with the most tokens, as a list in a sentence."""
    names = [name[:60] or "(unnamed)" for name, _ in tokens.most_common(most)]
    return ", ".join(names) + (f" and {len(tokens) - most:,} more" if len(tokens) > most else "")
