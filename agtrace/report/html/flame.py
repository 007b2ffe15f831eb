"""This module arranges a run's spending as the tree of a flame graph: by agent, kind and source."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from agtrace.explain.analysis import AgentSpending
from agtrace.explain.parts import Origin
from agtrace.explain.shares import Share
from agtrace.explain.tool_groups import ToolGroup, tool_groups
from agtrace.report import words
from agtrace.report.overview_words import group_name
from agtrace.report.text import elided

_MOST_CHILDREN = 60
_MAIN_AUTHOR = 0.9
"""A box has an author's colour if that author wrote this much of it."""
_ROUNDING_ERROR = 1e-10


@dataclass(slots=True)
class _Frame:
    """A _Frame is one box of the graph. Its figures are the sums of its children's, if it has any."""

    tokens: int = 0
    dollars: float = 0.0
    origins: Counter[Origin] = field(default_factory=Counter)
    children: dict[str, "_Frame"] = field(default_factory=dict)

    def add(self, path: Sequence[str], origin: Origin, tokens: int, dollars: float) -> None:
        self.tokens += tokens
        self.dollars += dollars
        self.origins[origin] += abs(tokens)
        if path:
            self.children.setdefault(path[0], _Frame()).add(path[1:], origin, tokens, dollars)

    def _main_origin(self) -> Origin | None:
        least = _MAIN_AUTHOR * self.origins.total()
        return next((origin for origin, tokens in self.origins.items() if tokens >= least), None)

    def record(self, label: str) -> dict[str, object]:
        children = sorted(self.children.items(), key=lambda child: (-child[1].dollars, -child[1].tokens))
        if rest := [frame for _, frame in children[_MOST_CHILDREN:]]:
            together = _Frame(sum(frame.tokens for frame in rest), sum(frame.dollars for frame in rest))
            children[_MOST_CHILDREN:] = [(f"{len(rest):,} more", together)]
        return {
            "label": elided(label, 120),
            "tokens": self.tokens,
            "dollars": round(self.dollars, 12),
            "origin": self._main_origin(),
            "children": [frame.record(name) for name, frame in children],
        }


def flame_record(
    name: str, agents: Sequence[str], spending: Mapping[int, AgentSpending]
) -> dict[str, object]:
    """Return a run's tree, whose root is its whole bill. It has a level for agents if any are named."""
    root = _Frame()
    for position, of_agent in spending.items():
        for path, origin, tokens, dollars in _leaves(of_agent):
            if tokens or abs(dollars) > _ROUNDING_ERROR:
                root.add([agents[position], *path] if agents else path, origin, tokens, dollars)
    return root.record(name)


def _leaves(spending: AgentSpending) -> Iterator[tuple[list[str], Origin, int, float]]:
    shares = spending.shares.shares()
    groups = tool_groups(share.tool for share in shares if share.tool)
    group_of = {tool: group for group in groups for tool in group.tools}
    for share in shares:
        source = _tool_path(share.tool, group_of[share.tool]) if share.tool else _source_path(share)
        yield [words.noun(share.part.kind), *source], share.part.origin, share.tokens, share.cost
    visible, costs = spending.output_tokens - spending.reasoning_tokens, spending.other_costs
    yield ["output", "replies and tool calls"], "model", visible, costs["output"]
    yield ["output", "reasoning"], "model", spending.reasoning_tokens, costs["reasoning"]
    yield ["fees and other charges"], "provider", 0, costs["other"]


def _tool_path(tool: str, group: ToolGroup) -> list[str]:
    if not group.prefix:
        return [tool]
    return [group_name(group), tool.removeprefix(group.prefix)]


def _source_path(share: Share) -> list[str]:
    """Return the line that wrote most of the share, or else its author."""
    part = share.part
    if part.group.file and part.source:
        return [words.place(part.source) + words.elsewhere(share.others)]
    return [words.author(part.origin, None)]
