"""This module sums up a prompt, or a whole run, in a few lines: one for each group of parts."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from agtrace.explain.amounts import Amount, PartSum
from agtrace.explain.calls import ExplainedCall
from agtrace.explain.parts import Group, Part

_OF_A_TOOL = ("tool_schema", "tool_result", "builtin_tool")


@dataclass(slots=True)
class Share(Amount):
    """A Share is the amount that one group of parts takes up."""

    contributors: Counter[object] = field(default_factory=Counter)
    """The tokens of each line of source, or of each distinct text."""
    first_parts: dict[object, Part] = field(default_factory=dict)
    inferred: bool = False
    """Whether the size of any of its parts comes from the bill."""
    tools: tuple[str, ...] = ()
    """If it stands for the schemas or the results of several tools, their names."""

    @property
    def part(self) -> Part:
        """Return the first part of the largest contributor, which stands for the group."""
        return self.first_parts[max(self.contributors, key=self.contributors.__getitem__)]

    @property
    def others(self) -> int:
        """Return how many contributors there are besides the largest."""
        return len(self.contributors) - 1

    @property
    def tool(self) -> str:
        """Return the one tool whose schema or results these are, or else nothing."""
        return "" if self.tools or self.part.kind not in _OF_A_TOOL else self.part.name


@dataclass(slots=True, kw_only=True)
class _Contribution(Amount):
    """A _Contribution is what one line of source, or one distinct text, adds to a share."""

    first: Part
    inferred: bool = False


class ShareSum:
    """A ShareSum adds up parts by group. With `by_text`, the parts of different files share a group."""

    def __init__(self, *calls: ExplainedCall, by_text: bool = False) -> None:
        self._by_text = by_text
        self._contributions: dict[tuple[Group, object], _Contribution] = {}
        self._sum = PartSum(self._contribution)
        for call in calls:
            self.add(call)

    def add(self, call: ExplainedCall) -> None:
        """Add a call's parts. A call with no price adds no cost."""
        self._sum.add(call)

    def _contribution(self, part: Part) -> _Contribution:
        if self._by_text:
            key: tuple[Group, object] = part.group._replace(package=None, file=None), part.text
        else:
            key = part.group, part.source
        found = self._contributions.get(key) or self._contributions.setdefault(key, _Contribution(first=part))
        found.inferred |= part.inferred
        return found

    def _by_group(self) -> dict[Group, Share]:
        self._sum.flush()
        shares: defaultdict[Group, Share] = defaultdict(Share)
        for (group, contributor), contribution in self._contributions.items():
            share = shares[group]
            share.add(contribution)
            share.inferred |= contribution.inferred
            share.contributors[contributor] = contribution.tokens
            share.first_parts[contributor] = contribution.first
        return shares

    def shares(self) -> list[Share]:
        """Return the shares in the order in which they were first sent."""
        return list(self._by_group().values())

    def with_tools_together(self) -> list[Share]:
        """Return the same shares, but with one for all the schemas of an author and one for all results."""
        alike: dict[Group, list[Share]] = {}
        for group, share in self._by_group().items():
            alike.setdefault(group._replace(name="") if group.kind in _OF_A_TOOL else group, []).append(share)
        return [_joined(shares) if len(shares) > 1 else shares[0] for shares in alike.values()]


def _joined(shares: list[Share]) -> Share:
    total = Share(tools=tuple(share.tool for share in sorted(shares, key=lambda s: -s.tokens) if share.tool))
    for share in shares:
        total.add(share)
        total.inferred |= share.inferred
        total.contributors.update(share.contributors)
        for contributor, part in share.first_parts.items():
            total.first_parts.setdefault(contributor, part)
    return total
