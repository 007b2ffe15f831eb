import io
import json
import random
import re
import shlex
from dataclasses import replace

import pytest
from rich.cells import cell_len
from rich.console import Console

from agtrace.cassettes.gaps import Gap
from agtrace.cassettes.sources import Source
from agtrace.explain.overview import overview
from agtrace.explain.savings.saving import Saving
from agtrace.report.show import RunScreen
from tests.explain.commands import invoker, prose
from tests.explain.runs import TEMPLATE, chat, program_run, system, tool, tool_call, tool_result, user

ESCAPE = "\x1b[2J"


def screen(found, **options):
    return [line.plain for line in RunScreen(Console(file=io.StringIO(), width=80), found, **options).lines()]


def ended(exchange, reason):
    return replace(exchange, response_body=exchange.response_body.replace(b'"stop"', f'"{reason}"'.encode()))


def session(steps=12, result=lambda step: "word " * 40 * step):
    names = ["read", "mcp__mail__send", "mcp__mail__find", "mcp__docs__open"]
    history, exchanges = [system(TEMPLATE), user("Go")], []
    for step in range(steps):
        call = tool_call(names[step % 2], f"call_{step}", query=str(step))
        exchanges.append(chat(*history, reply=call, tools=list(map(tool, names)), cached=100, reasoning=7))
        history += [call, tool_result(result(step), f"call_{step}")]
    return exchanges


@pytest.mark.parametrize("seed", range(40))
def test_any_run_fits_60_lines_of_80_columns(tmp_path, seed):
    choose = random.Random(seed).choice

    def name():
        return choose(["a", "b", "c", "d", "e"]) + choose(
            ["x", "long name ", "名", f"{ESCAPE}\n\t"]
        ) * choose([1, 90])

    def some(make):
        return [make() for _ in range(choose([0, 1, 3, 25]))]

    models = ["gpt-4.1", "gpt-4o", "o3", *choose([[], some(name)])]
    tools, roles = some(lambda: f"mcp__{name()}__{name()}"), [name(), *some(name)]
    exchanges = [
        ended(
            chat(
                system(f"You are the {choose(roles)}."),
                user(name()),
                *choose([[], [tool_call(choose([*tools, "t"])), tool_result(name())]]),
                tools=list(map(tool, tools)),
                model=choose(models),
                reply=name(),
                status=choose([200] * 9 + [429]),
                extra=choose([0, 10**9]),
                cached=choose([0, 9]),
                reasoning=choose([0, 10**6]),
            ),
            choose(["stop", "length", "content_filter"]),
        )
        for _ in range(choose([1, 2, 5, 30]))
    ]
    gaps = some(lambda: Gap(name(), name() * 9))
    found = overview(program_run(tmp_path, "run", exchanges, gaps=gaps, masks=some(name)), savings=False)
    savings = some(
        lambda: Saving(
            "x",
            choose([None, 0.5]),
            name() * 9,
            Source(None, None, name(), 1),
            True,
            tuple(some(name)),
            (name(),),
        )
    )
    found = replace(found, savings=savings, totals=replace(found.totals, name=name()))
    lines = screen(replace(found, totals=replace(found.totals, skipped_files=tuple(some(name)))))
    assert sum(max(1, -(-cell_len(line) // 80)) for line in lines) <= 60
    without_commands = re.sub(r"agtrace whatif(.*\\\n)*.*", "", "\n".join(lines))  # these are never cut
    assert max(map(cell_len, without_commands.split("\n"))) <= 80
    assert not re.search("[\x1b\n\t]", "".join(lines))
    for heading, expected in (
        ("Gaps,", found.totals.gaps),
        ("Savings,", savings),
        ("Replays ignore", found.masks),
    ):
        assert any(line.startswith(heading) for line in lines) == bool(expected)


def test_every_split_adds_up(tmp_path):
    found = overview(program_run(tmp_path, "run", session()))
    totals, bill = found.totals, {line.item: (line.tokens, line.cost) for line in found.bill}
    assert bill == {
        "fresh_input": (totals.input_tokens - 1200, pytest.approx((totals.input_tokens - 1200) * 2e-6)),
        "cache_reads": (1200, pytest.approx(1200 * 0.5e-6)),
        "output": (120, pytest.approx(120 * 8e-6)),
        "reasoning": (84, pytest.approx(84 * 8e-6)),
    }
    assert sum(share.tokens for share in found.authors) == totals.input_tokens
    assert sum(share.cost for share in found.authors) == pytest.approx(totals.cost - 204 * 8e-6)
    of_tools = [share for share in found.authors if share.part.kind in ("tool_schema", "tool_result")]
    assert sum(share.cost for share in found.tools) == pytest.approx(sum(share.cost for share in of_tools))


def test_a_long_run_names_its_servers_and_its_costliest_call(tmp_path):
    program_run(tmp_path, "run", session())
    invoke = invoker(tmp_path)
    shown, (run,) = prose(invoke("show", "run")), json.loads(invoke("show", "run", "--json"))["runs"]
    assert "mail (MCP): 2 tools, called send" in shown and "docs (MCP): 1 tool, never called" in shown
    costliest = max(run["calls"], key=lambda call: call["cost"])
    assert re.search(
        rf"Costliest calls \S+ \S+ {costliest['input_tokens']:,} call {costliest['number']}:", shown
    )
    assert f"{costliest['input_tokens']:,} in" in invoke("show", "run", "--call", costliest["number"])
    assert "Call 12 " in invoke("show", "run", "--full")


def test_growth_is_each_calls_own_size_even_when_tools_return_nothing(tmp_path):
    program_run(tmp_path, "run", session(6, result=lambda step: ""))
    invoke = invoker(tmp_path)
    (run,) = json.loads(invoke("show", "run", "--json"))["runs"]
    sizes = [call["usage"]["input_tokens"] for call in run["calls"]]
    assert [conversation["input_tokens"] for conversation in run["conversations"]] == [sizes]
    assert f"6 calls from call 1: {', '.join(map(str, sizes))}" in invoke("show", "run")


def test_replies_cut_short_and_refusals_are_shown(tmp_path):
    endings = ["stop", "length", "content_filter"]
    program_run(tmp_path, "run", [ended(chat(user(reason)), reason) for reason in endings])
    invoke = invoker(tmp_path)
    assert "1 reply was cut short by a limit on tokens and 1 reply was refused" in prose(
        invoke("show", "run")
    )
    assert "billed; cut short" in invoke("show", "run", "--call", 2)


def test_a_run_without_a_price_is_split_by_tokens(tmp_path):
    lines = screen(overview(program_run(tmp_path, "run", [chat(user("Hi"), model="mine", output=24)])))
    assert lines[1] == "No price for 1 call to mine (billed tokens)"
    assert "25% 8 fresh input 75% 24 output" in prose(" ".join(lines)) and "$" not in "".join(lines)


def test_a_long_whatif_is_continued_as_a_shell_continues_it(tmp_path):
    found = overview(program_run(tmp_path, "run", session(1)), savings=False)
    saving = Saving("unused_tools", 0.0001, "Drop them.", whatif=("--drop-tools", "mcp__docs__*"))
    found = replace(found, savings=[saving])
    command = re.search(
        r"agtrace whatif(.*\\\n)*.*", "\n".join(screen(found, reference=["my runs/" * 7, "--task", "t"]))
    )[0]
    expected = ["agtrace", "whatif", "my runs/" * 7, *saving.whatif, "--task", "t"]
    assert "\n" in command and shlex.split(command.replace("\\\n", "")) == expected


def test_one_small_unpriced_call_leaves_the_rest_in_dollars_and_is_never_free(tmp_path):
    found = overview(program_run(tmp_path, "run", [*session(), chat(user("Hi"), model="mine")]))
    shown = prose(" ".join(screen(found)))
    assert "At least $" in shown and "? 8 mine: 1 call" in shown and "leave out 8 unpriced tokens" in shown


def test_each_whatif_on_the_screen_reproduces_its_saving(tmp_path):
    path = program_run(tmp_path / "elsewhere", "run", session(4, lambda step: f"row {step} " * 1500)).path
    invoke = invoker(tmp_path)
    (run,) = json.loads(invoke("show", path, "--json"))["runs"]
    commands = re.findall(r"agtrace (whatif.*)", invoke("show", path, "--full").replace("\\\n", ""))
    saved = [json.loads(invoke(*shlex.split(command), "--json")) for command in commands]
    expected = [saving["cost"] for saving in run["savings"] if saving["whatif"]]
    assert expected and [found["b"]["cost"] - found["a"]["cost"] for found in saved] == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("extra", "said"),
    [
        (300, "300 tokens more than the requests hold"),
        (-300, "tokens fewer than the requests hold"),
        (5, None),
    ],
)
def test_a_bill_far_from_the_count_is_explained(tmp_path, extra, said):
    run = program_run(tmp_path, "gateway", [chat(user("word " * 1000), extra=extra)])
    text = " ".join(screen(overview(run)))
    assert said in text if said else "than the requests hold" not in text
