"""This module finds why one run sent more tokens than another: what is left once equal text cancels out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

from agtrace.cassettes.sources import Source
from agtrace.explain.amounts import Amount
from agtrace.explain.costs import CostSum
from agtrace.explain.parts import DESCRIBED, SCHEMAS, Group, Kind, Origin, preview
from agtrace.explain.tally import Entry, Tally
from agtrace.explain.texts import differences

MAX_TEXTS = 200
"""How many distinct texts a cause keeps for each run."""
_END_LENGTH = 24
_DOMINANT, _SMALL = 2 / 3, 0.05
_OF_A_TOOL = ("tool_schema", "tool_result")


@dataclass(frozen=True, slots=True)
class Cause:
    """A Cause is text of one kind and author that the runs sent unequally. Figures are A's less B's."""

    kind: Kind
    origin: Origin
    name: str
    """The same as `Part.name`."""
    source: Source | None
    """The line that wrote most of it."""
    tokens: int
    resent: int
    """The tokens that an earlier call had already sent."""
    retried: int
    """The tokens in a request that was paid for again."""
    unpaired: int
    """The tokens in a call that the other run never made."""
    cost: float | None
    """The dollars of `tokens`, at the mean rate of the run that sent them."""
    added: tuple[str, ...]
    """The text that only A sent."""
    removed: tuple[str, ...]
    """The text that only B sent."""
    common: str
    """A text that both sent, but not equally often, if that is most of the cause. For framing and the like, a
    description."""
    more_texts: int
    """How many texts there were past `MAX_TEXTS`."""
    other_places: int = 0
    """How many lines besides `source` wrote some of it."""
    tools: tuple[str, ...] = ()
    """For the schemas or the results of several tools together, their names."""

    def __repr__(self) -> str:
        return f"<Cause {self.kind} by {self.origin}: {self.tokens:+,} tokens, {preview(self.text)}>"

    @property
    def text(self) -> str:
        """Return the text that best stands for the cause."""
        ours, theirs = (self.added, self.removed) if self.tokens >= 0 else (self.removed, self.added)
        return next(filter(None, (self.common, *ours, *theirs)), "")


@dataclass
class _Texts:
    texts: Counter[str] = field(default_factory=Counter)
    """Each text, with the tokens of the parts that hold it."""
    dropped: int = 0

    def add(self, entries: list[Entry], texts: list[str]) -> None:
        """Keep the texts, which are what is new in the first few entries."""
        self.dropped += len(entries) - len(texts)
        for entry, text in zip(entries, texts, strict=False):
            if text and (text in self.texts or len(self.texts) < MAX_TEXTS):
                self.texts[text] += entry.tokens
            elif text:
                self.dropped += 1

    def largest_first(self) -> tuple[str, ...]:
        return tuple(text for text, _ in self.texts.most_common())


@dataclass
class _Evidence:
    """This is what has been gathered so far for one cause."""

    sent: tuple[Amount, Amount] = field(default_factory=lambda: (Amount(), Amount()))
    a: _Texts = field(default_factory=_Texts)
    b: _Texts = field(default_factory=_Texts)
    authors: Counter[tuple[Origin, Source | None]] = field(default_factory=Counter)
    common_tokens: int = 0
    largest_common: tuple[int, str] = (0, "")


def _by_content(tally: Tally) -> dict[int, list[Entry]]:
    entries = defaultdict(list)
    for entry in tally.entries:
        entries[entry.content].append(entry)
    return entries


def _sum(amounts: Sequence[Amount]) -> Amount:
    total = Amount()
    for amount in amounts:
        total.add(amount)
    return total


def _group(entries: list[Entry]) -> Group:
    """Return the entries' group. Two schemas of one tool are one cause, whoever wrote each."""
    group = entries[0].part.group
    return group._replace(origin="unknown") if group.kind in SCHEMAS else group


def _follow_moves(only_a: dict[Group, list[Entry]], only_b: dict[Group, list[Entry]]) -> None:
    """Make a prompt that was edited and moved to another file one cause, not a gain and a loss."""
    arrivals = {
        end: group for group in only_a if group not in only_b for end in _text_ends(group, only_a[group])
    }
    for group in [group for group in only_b if group not in only_a] if arrivals else ():
        for moved in filter(None, map(arrivals.get, _text_ends(group, only_b[group]))):
            if moved.origin == group.origin or "unknown" in (moved.origin, group.origin):
                only_b.setdefault(moved, []).extend(only_b.pop(group))
                break


def _text_ends(group: Group, entries: list[Entry]) -> Iterator[tuple[str, str, str]]:
    """Yield how the texts begin and end. An edit is unlikely to change both."""
    for entry in entries[:MAX_TEXTS]:
        if len(text := entry.part.text.strip()) >= _END_LENGTH:
            yield group.kind, group.name, text[:_END_LENGTH]
            yield group.kind, group.name, text[-_END_LENGTH:]


class CauseSum:
    """A CauseSum adds up the causes sample by sample, and tells a `CostSum` what each run paid."""

    def __init__(self, costs: CostSum) -> None:
        self._costs = costs
        self._evidence: defaultdict[Group, _Evidence] = defaultdict(_Evidence)

    def add(self, a: Tally, b: Tally) -> None:
        """Take in one sample of each run."""
        in_a, in_b = _by_content(a), _by_content(b)
        only_a: defaultdict[Group, list[Entry]] = defaultdict(list)
        only_b: defaultdict[Group, list[Entry]] = defaultdict(list)
        for content in in_a | in_b:
            ours, theirs = in_a.get(content, []), in_b.get(content, [])
            if (ours and theirs) or (ours or theirs)[0].part.kind in DESCRIBED:
                self._add_common(ours, theirs)
            else:
                (only_a if ours else only_b)[_group(ours or theirs)].extend(ours or theirs)
        _follow_moves(only_a, only_b)
        for group in only_a | only_b:
            self._add_different(self._evidence[group], only_a[group], only_b[group])

    def _add_common(self, ours: list[Entry], theirs: list[Entry]) -> None:
        a, b = _sum(ours), _sum(theirs)
        if not (net := a.tokens - b.tokens):
            self._costs.add_input(a, b)
            return
        more = ours if ours and (net > 0 or not theirs) else theirs
        total, part = self._evidence[_group(more)], more[0].part
        total.sent[0].add(a)
        total.sent[1].add(b)
        total.authors[part.origin, part.source] += net
        total.common_tokens += net
        total.largest_common = max(total.largest_common, (abs(net), part.text))

    def _add_different(self, total: _Evidence, ours: list[Entry], theirs: list[Entry]) -> None:
        total.sent[0].add(_sum(ours))
        total.sent[1].add(_sum(theirs))
        added, removed = differences(
            *([entry.part.text for entry in entries[:MAX_TEXTS]] for entries in (ours, theirs))
        )
        for side, entries, texts, sign in ((total.a, ours, added, 1), (total.b, theirs, removed, -1)):
            side.add(entries, texts)
            for entry in entries:
                total.authors[entry.part.origin, entry.part.source] += sign * entry.tokens

    def share_out_unexplained(self) -> None:
        """Give the difference in unexplained tokens to the other causes, in proportion to their sizes.

        A drift's changed text is scaled by how far the recorded count was from its bill. That correction is
        part of the text's size, and no cause of its own.
        """
        unexplained = [group for group in self._evidence if group.kind == "unexplained"]
        a, b = (_sum([self._evidence[group].sent[side] for group in unexplained]) for side in (0, 1))
        others = [total.sent for group, total in self._evidence.items() if group not in unexplained]
        difference, sizes = a.tokens - b.tokens, [ours.tokens - theirs.tokens for ours, theirs in others]
        if abs(sum(sizes)) < abs(difference):  # gains and losses nearly cancel
            sizes = list(map(abs, sizes))
        if not 0 < abs(difference) <= abs(sum(sizes)):
            return
        for group in unexplained:
            del self._evidence[group]
        larger = a if abs(a.tokens) > abs(b.tokens) else b
        common = min(a.tokens, b.tokens, key=abs)
        self._costs.add_input(a.scaled_to(common), b.scaled_to(common))
        ends = [round(difference * end / sum(sizes)) for end in accumulate(sizes, initial=0)]
        for (ours, theirs), (start, end) in zip(others, pairwise(ends), strict=True):
            side, share = (ours, end - start) if ours.tokens > theirs.tokens else (theirs, start - end)
            # The share is counted like the cause's own tokens, and costs what it did while unexplained.
            own = side.scaled_to(share)
            side.add(
                replace(
                    larger.scaled_to(share), resent=own.resent, retried=own.retried, unpaired=own.unpaired
                )
            )

    def causes(self, *, priced: bool) -> list[Cause]:
        """Return the causes, largest first. One of no tokens is reworded text. Call this only once."""
        causes = [
            _cause(group, total, round(self._costs.add_input(*total.sent), 12) if priced else None)
            for group, total in self._evidence.items()
        ]
        changed = [
            cause
            for cause in causes
            if cause.tokens or ((cause.added or cause.removed) and cause.origin not in ("model", "tool"))
        ]
        return sorted(changed, key=lambda cause: (-abs(cause.tokens), cause.kind, cause.origin, cause.name))


def _cause(group: Group, total: _Evidence, cost: float | None) -> Cause:
    amount = replace(total.sent[0])
    amount.add(total.sent[1], -1)
    sign = -1 if amount.tokens < 0 else 1
    origin, source = max(total.authors, key=lambda author: sign * total.authors[author])
    places = {place for (_, place), tokens in total.authors.items() if place and sign * tokens > 0}
    mostly_common = 2 * sign * total.common_tokens > abs(amount.tokens) or not (
        total.a.texts or total.b.texts
    )
    return Cause(
        kind=group.kind,
        origin=origin,
        name=group.name,
        source=source,
        tokens=amount.tokens,
        resent=amount.resent,
        retried=amount.retried,
        unpaired=amount.unpaired,
        cost=cost,
        added=total.a.largest_first(),
        removed=total.b.largest_first(),
        common=total.largest_common[1] if mostly_common else "",
        more_texts=total.a.dropped + total.b.dropped,
        other_places=len(places - {source}),
    )


def family(cause: Cause) -> tuple[object, ...]:
    """Return a key shared by causes that have the same sign and differ only in their file or tool."""
    of_a_tool = cause.kind in _OF_A_TOOL and cause.name
    return cause.kind, cause.tokens > 0, None if of_a_tool else (cause.origin, cause.name)


def grouped(causes: Sequence[Cause]) -> list[Cause]:
    """Return each family as one cause. A large member that is most of its family stays apart."""
    families: defaultdict[object, list[Cause]] = defaultdict(list)
    for cause in causes:
        families[family(cause)].append(cause)
    groups = []
    for members in families.values():
        largest = abs(members[0].tokens)
        if largest > max(_DOMINANT * sum(abs(c.tokens) for c in members), _SMALL * abs(causes[0].tokens)):
            groups.append(members.pop(0))
        if members:
            groups.append(_joined(members))
    return sorted(groups, key=lambda cause: -abs(cause.tokens))


def _joined(causes: Sequence[Cause]) -> Cause:
    first = causes[0]
    tools = tuple(dict.fromkeys(cause.name for cause in causes)) if first.kind in _OF_A_TOOL else ()
    places = sum(cause.other_places for cause in causes) + len(
        {c.source for c in causes} - {None, first.source}
    )
    return replace(
        summed(causes),
        kind=first.kind,
        origin=first.origin,
        name="" if len(tools) > 1 else first.name,
        source=first.source,
        added=tuple(text for cause in causes for text in cause.added),
        removed=tuple(text for cause in causes for text in cause.removed),
        common=first.common,
        more_texts=sum(cause.more_texts for cause in causes),
        other_places=places,
        tools=tools if len(tools) > 1 else (),
    )


def summed(causes: Sequence[Cause]) -> Cause:
    """Return a cause that holds the sums of their figures, and no text."""
    total = Amount()
    for cause in causes:
        total.add(Amount(cause.tokens, cause.resent, cause.retried, cause.unpaired, cause.cost or 0))
    cost = None if causes[0].cost is None else round(total.cost, 12)
    figures = total.tokens, total.resent, total.retried, total.unpaired, cost
    return Cause("unexplained", "unknown", "", None, *figures, added=(), removed=(), common="", more_texts=0)
