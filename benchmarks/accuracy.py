"""This script measures how close counted input tokens come to real bills, and how much stays unexplained.

    python benchmarks/accuracy.py             the outside test data in ../shared/data
    python benchmarks/accuracy.py FOLDER      any folder of recordings, with one subfolder for each suite

The shared data is split into a part that the counting rules were fitted on and a part that they were not.
Whoever changes a rule should study only the first, which `--fitted` measures alone.
"""

import argparse
import hashlib
import os
import re
import statistics
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from agtrace.billing.fitting import BillFitter
from agtrace.billing.tokens.counting import CountedCall, count_calls
from agtrace.cassettes.reader import NotACassetteError, read_cassette
from agtrace.errors import InputError

SHARED = Path(__file__).parents[2] / "shared" / "data"
MAKERS = {"OpenAI": r"gpt-[3-9]|\bo[134]\b|codex|computer-use", "Claude": "claude", "Gemini": "gemini"}
# Rules were fitted on the whole of these suites before the data was split.
WHOLLY_FITTED = ("pydantic-ai", "openinference", "crewai", "chatlas")


class Case(NamedTuple):
    """A Case is one billed call, with the bill fitted to it."""

    call: CountedCall
    suite: str
    unseen: bool
    billed: int
    inferred: int
    """The billed tokens in pieces of which the request shows nothing, or no size."""
    unexplained: int


def is_unseen(suite: str, path: Path) -> bool:
    """Return whether a shared file is in the half that no rule may be fitted on."""
    return suite not in WHOLLY_FITTED and hashlib.sha256(path.name.encode()).digest()[0] % 2 == 1


def read_cases(files: Iterable[tuple[str, Path, bool]]) -> Iterator[Case]:
    """Yield the billed calls of each file, given with its suite and whether it is unseen."""
    for suite, path, unseen in files:
        try:
            exchanges = list(read_cassette(path))
        except InputError as error:
            if not isinstance(error, NotACassetteError) and path.name != "LICENSE":
                print(f"Left out: {error}", file=sys.stderr)
            continue
        fitter = BillFitter()
        for call in count_calls(exchanges):
            if call.reply.usage and (billed := call.reply.usage.input_tokens):
                fit = fitter.fit(call, billed)
                inferred = sum(max(0, sum(sizes) - fit.pieces[at].tokens) for at, sizes in fit.sizes.items())
                yield Case(call, suite, unseen, billed, inferred, fit.unexplained)


def distinct(cases: list[Case]) -> list[Case]:
    """Return one case for each request. A request that is in both parts counts as fitted."""
    first: dict[tuple[str, bytes], Case] = {}
    for case in sorted(cases, key=lambda case: case.unseen):
        first.setdefault((case.call.model, case.call.exchange.request_body), case)
    return list(first.values())


def row_of(call: CountedCall) -> str | None:
    """Return the row for a call of text, tools and schemas, or None if it holds anything else."""
    kinds = {piece.kind for piece in call.pieces}
    hidden = (
        kinds & {"media", "builtin_tool", "stored"} or call.uses_stored_content or call.prompt.builtin_tools
    )
    if hidden or call.api == "embeddings" or not call.pieces:
        return None
    name = f"{call.model} {call.reply.model}".lower()
    maker = next((maker for maker, pattern in MAKERS.items() if re.search(pattern, name)), None)
    if maker is None:
        return "Other models"
    return f"{maker}, with signed thinking" if "thinking" in kinds else maker


def litellm_count(call: CountedCall) -> int:
    """Return the count of litellm's `token_counter`, which takes only Chat requests."""
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    import litellm

    fields = {name: call.request.get(name) for name in ("messages", "tools", "tool_choice")}
    return int(litellm.token_counter(model=call.model, **fields))


def print_accuracy(title: str, cases: list[Case], *, litellm: bool) -> None:
    """Print a table of errors. A call's error is its distance from the bill, over the bill."""
    rows = defaultdict(list)
    for case in cases:
        if row := row_of(case.call):
            rows[row].append((case.call.counted_input_tokens, case.billed))
            if litellm and row == "OpenAI" and case.call.api == "chat":
                rows["OpenAI, on Chat: agtrace"].append(rows[row][-1])
                rows["OpenAI, on Chat: litellm"].append((litellm_count(case.call), case.billed))
    print(f"| {title} | Calls | Exact | Mean error | Median error | Error over all tokens |")
    print("|---|--:|--:|--:|--:|--:|")
    for row, pairs in sorted(rows.items()):
        errors = [abs(counted - billed) / billed for counted, billed in pairs]
        overall = sum(abs(counted - billed) for counted, billed in pairs) / sum(billed for _, billed in pairs)
        shares = (errors.count(0) / len(errors), statistics.mean(errors), statistics.median(errors), overall)
        print(f"| {row} | {len(pairs)} | " + " | ".join(f"{share:.1%}" for share in shares) + " |")
    print()


def print_unexplained(cases: list[Case]) -> None:
    """Print, for each suite, the shares of billed input that are inferred and that are unexplained."""
    suites: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        suites[case.suite].update(
            calls=1, billed=case.billed, inferred=case.inferred, unexplained=abs(case.unexplained)
        )
    print("| Suite | Calls | Billed input | Inferred | Unexplained |\n|---|--:|--:|--:|--:|")
    for suite, sums in sorted(suites.items()):
        shares = " | ".join(f"{sums[name] / sums['billed']:.1%}" for name in ("inferred", "unexplained"))
        print(f"| {suite} | {sums['calls']:,} | {sums['billed']:,} | {shares} |")


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--fitted", action="store_true", help="leave out the unseen part")
    parser.add_argument("--litellm", action="store_true", help="compare with litellm's token_counter")
    options = parser.parse_args()
    files = []
    for folder in [options.folder] if options.folder else [SHARED / "cassettes", SHARED / "recordings"]:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and path.suffix != ".jsonl":
                suite = next(iter(path.relative_to(folder).parts[:-1]), folder.name)
                files.append((suite, path, bool(options.folder) or is_unseen(suite, path)))
    cases = list(read_cases(file for file in files if not (options.fitted and file[2])))
    if not cases:
        sys.exit("No recording with a billed model call was found.")
    for title, unseen in (("Unseen", True), ("Fitted", False)):
        if part := [case for case in distinct(cases) if case.unseen == unseen]:
            print_accuracy(title, part, litellm=options.litellm)
    print_unexplained(cases)


if __name__ == "__main__":
    main()
