"""This rule finds tools that are offered and never called, and groups them by their server."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from agtrace.billing.prices import Prices
from agtrace.explain.calls import ExplainedCall
from agtrace.explain.savings.rule import Proposal, Rule
from agtrace.explain.savings.saving import Saving
from agtrace.explain.tool_groups import tool_groups
from agtrace.explain.waste import ToolUsage, UnusedTool
from agtrace.explain.whatif.options import WhatIf
from agtrace.explain.wording import count, largest_names

_MOST_SERVERS = 8
_FEWEST_TOKENS_A_CALL = 100
_FEWEST_TOKENS = 1000


class UnusedTools(Rule):
    """UnusedTools proposes to drop each server's unused tools."""

    def __init__(self, prices: Prices) -> None:
        super().__init__(prices)
        self._usage = ToolUsage()

    def add(self, explained: ExplainedCall) -> None:
        self._usage.add(explained)

    def proposals(self) -> Iterator[Proposal]:
        known = tool_groups(self._usage.offered)
        servers = {tool: group.prefix for group in known for tool in group.tools}
        names = {
            g.prefix: f" from the server {g.name}" if g.is_server else f" named {g.prefix}*" for g in known
        }
        offered = Counter(servers.values())
        groups: defaultdict[str, list[UnusedTool]] = defaultdict(list)
        for tool in self._usage.unused():
            groups[servers[tool.name]].append(tool)
        for prefix in sorted(groups, key=lambda prefix: -sum(t.tokens for t in groups[prefix]))[
            :_MOST_SERVERS
        ]:
            tools = groups[prefix]
            tokens = Counter({tool.name: tool.tokens for tool in tools})
            each = round(sum(tool.tokens / tool.calls for tool in tools))
            if each < _FEWEST_TOKENS_A_CALL or tokens.total() < _FEWEST_TOKENS:
                continue
            if len(groups) == 1:
                choice = "unused"
            elif prefix:
                choice = f"{'unused:' * (len(tools) < offered[prefix])}{_literal(prefix)}*"
            else:
                choice = ",".join(map(_literal, tokens))
            whose = names[prefix][:80] if prefix else ""
            verb = "was" if len(tools) == 1 else "were"
            text = (
                f"{len(tools):,} of {count(offered[prefix], 'tool')}{whose} {verb} "
                f"never called, at {each:,} tokens a call. Leave out those that you do not need, or "
                "load them on demand."
            )
            source = self._usage.sources.get(tools[0].name)
            saving = Saving("unused_tools", None, text, source, True, evidence=(largest_names(tokens),))
            yield Proposal(saving, tokens.total(), [WhatIf(drop_tools=(choice,))])


def _literal(name: str) -> str:
    """Return a glob that matches this name. A comma would start another glob."""
    return re.sub(r"[*?[]", r"[\g<0>]", name).replace(",", "?")


RULE = UnusedTools
