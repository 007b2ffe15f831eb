"""A diff shows an adapter's advice only where it applies."""

import json

import pytest

from agtrace.explain.diff import diff
from agtrace.explain.savings.finder import find_savings
from tests.explain.commands import invoker, prose
from tests.explain.runs import TEMPLATE, search, system, task_run

PIECES = [
    {"text": "Cut the rules.", "kind": "instructions", "removes": "think before you act"},
    {"text": "Cut the titles.", "kind": "tool_schema", "removes": "think before you act"},
    {"text": "Cut the examples.", "kind": "instructions", "removes": "For example"},
]
HARMFUL = 'Pass `prompt_templates={**EMPTY_PROMPT_TEMPLATES, "system_prompt": yours}` to drop its examples.'


def runs(store, about, *shared):
    heavy = task_run(store, "heavy", {"s": search(*shared, system(TEMPLATE))}, about=about)
    return heavy, task_run(store, "plain", {"s": search(*shared)})


def test_only_advice_that_removes_a_cause_is_shown_whichever_run_comes_first(tmp_path):
    heavy, plain = runs(tmp_path, {"advice_pieces": PIECES}, system("For example, be brief."))
    assert diff(heavy, plain).advice == diff(plain, heavy).advice == "Cut the rules."
    assert "To shrink heavy: Cut the rules. " in prose(invoker(tmp_path)("diff", "heavy", "plain"))


def test_where_no_advice_applies_none_is_shown(tmp_path):
    runs(tmp_path, {"advice_pieces": PIECES[1:]})
    assert "To shrink" not in invoker(tmp_path)("diff", "heavy", "plain")


def test_a_plain_string_from_another_packages_adapter_is_shown_for_the_larger_run(tmp_path):
    runs(tmp_path, {"advice": "Pass a shorter template."})
    found = json.loads(invoker(tmp_path)("diff", "heavy", "plain", "--json"))
    assert found["advice"] == found["a"]["advice"] == "Pass a shorter template."


@pytest.mark.parametrize("options", [[], ["--json"], ["--format", "markdown"]])
def test_the_harmful_advice_that_released_runs_hold_is_never_shown(tmp_path, options):
    runs(tmp_path, {"advice": HARMFUL})
    output = invoker(tmp_path)("diff", "heavy", "plain", *options)
    assert "EMPTY" not in output and "To shrink" not in output


@pytest.mark.parametrize(("pieces", "ending"), [(PIECES, "Cut the rules."), (PIECES[1:], "how to reply.")])
def test_the_saving_on_a_frameworks_text_gives_the_advice_that_applies(tmp_path, pieces, ending):
    sources = {TEMPLATE: [(TEMPLATE, "frame", "frame/prompt.yaml", 2)]}
    calls = {"s": search(system(TEMPLATE))}
    run = task_run(tmp_path, "heavy", calls, sources=sources, about={"advice_pieces": pieces})
    [saving] = [saving for saving in find_savings(run) if saving.what == "framework_text"]
    assert saving.description.endswith(ending)
