"""The report's sections on several runs, in real browsers."""

import dataclasses
from itertools import permutations

import orjson
import pytest

from tests.conftest import run_agtrace
from tests.explain import runs
from tests.report.html.browsers import eventually
from tests.report.html.pages import cut_off_figures, figures
from tests.scoring.scored_runs import chat, passing, stored_run

LONG = "checkout-assistant-nightly-evaluation-2027-01-02-{}-temperature-zero-with-retrieval"


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Real frameworks on the task with three calls at once, and what `diff` says of them."""
    folder = tmp_path_factory.mktemp("recorded")
    for arguments in (
        ("record", "minagent", "smolagents", "--task", "parallel"),
        ("report", "minagent", "smolagents"),
        ("diff", "smolagents", "minagent", "--json"),
    ):
        result = run_agtrace(*arguments, cwd=folder)
        assert result.returncode == 0, result.stderr
    return folder / "report.html", orjson.loads(result.stdout)


def waterfall(page):
    return figures(page, ".waterfall .bar-row:not(.heading) [data-heading=tokens]")


def test_the_waterfall_sums_to_the_diff_and_leads_to_the_text_and_its_source(recorded, opened):
    path, diff = recorded
    page = opened(path)
    *steps, total = waterfall(page)
    assert sum(steps) == total == diff["a"]["input_tokens"] - diff["b"]["input_tokens"]
    assert steps[0] == diff["causes"][0]["tokens"]
    assert page.count(".waterfall details") == len(steps)
    assert "smolagents/prompts/code_agent.yaml:" in page.text(".waterfall .opened .source")
    assert " ".join(page.texts(".waterfall pre")[0].split()).startswith(diff["causes"][0]["preview"][:30])
    assert figures(page, "#causes summary .figure") == [diff[side]["input_tokens"] for side in "ba"]
    assert page.texts("#comparison .badge") == ["scripted", "scripted"]


def test_the_waterfall_says_which_texts_are_agtraces_own(tmp_path, report, opened):
    runs.program_run(tmp_path, "plain", [runs.chat(runs.user("Hello."))])
    more = [runs.user("Hello."), runs.assistant("Waiting for call_4fT9qLw2ZxV7bN1cR8sK3mYd.")]
    runs.program_run(tmp_path, "tools", [runs.chat(*more, tools=[runs.tool()])])
    page = opened(report("plain", "tools"))
    page.each(".waterfall details", "e.open = true")
    eventually(lambda: not page.count(".waterfall .opened:empty"))
    remarks = dict(zip(page.texts(".waterfall summary .name"), page.texts(".waterfall .remark"), strict=True))
    assert "agtrace's rendering as TypeScript" in remarks["tool schema: search"]
    assert "call_* and the like in place of ids" in remarks["earlier replies"]
    assert "a provider adds around messages" in remarks["framing"]
    assert "not text that was sent" in remarks["framing"]


def test_prompts_stand_side_by_side_in_their_authors_colours(recorded, opened):
    page = opened(recorded[0])
    left, right = page.boxes("#prompts .columns > div")
    assert left["y"] == right["y"]

    def colours(column, origin):
        parts = f"#prompts .columns > :nth-child({column}) [data-origin={origin}]"
        return set(page.each(parts, "getComputedStyle(e).borderLeftColor"))

    assert colours(2, "framework") == set()
    assert len(colours(1, "framework") | colours(1, "app")) == 2
    assert colours(1, "app") == colours(2, "app")


def test_the_timeline_is_the_samples_tree_of_spans(recorded, opened):
    path, diff = recorded
    names = opened(path).texts("#timeline .name")
    assert sum(name.startswith("sample") for name in names) == 2
    assert sum(name.startswith("chat") for name in names) == diff["a"]["calls"] + diff["b"]["calls"]


@pytest.mark.parametrize("width", [320, 360, 700, 1200])
def test_no_figure_of_real_frameworks_is_cut_off(recorded, opened, width):
    page = opened(recorded[0], width=width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert cut_off_figures(page) == []


@pytest.mark.parametrize("width", [360, 1200])
def test_long_names_stay_distinct_and_leave_room_for_every_digit(tmp_path, report, opened, width):
    names = [LONG.format(variant) for variant in ("control", "candidate")]
    for name, tokens in zip(names, (123_456_700, 123_456_717), strict=True):
        stored_run(tmp_path, name, ["yes"], tokens=tokens)
    page = opened(report(*names), width=width)
    control, candidate = page.texts("#run-a option")
    assert "control" in control
    assert "candidate" in candidate
    assert page.texts("#comparison th .source") == names
    assert ["input tokens", "123,456,717", "123,456,700", "+17"] in page.rows(".totals")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert cut_off_figures(page) == []


def test_every_pair_has_the_sign_of_agtrace_diff(tmp_path, report, opened, json_of):
    for name, tokens in [("a", 100), ("b", 200), ("c", 800)]:
        stored_run(tmp_path, name, ["yes"], tokens=tokens)
    page = opened(report("a", "b", "c"))
    for a, b in permutations("abc", 2):
        page.select("#run-a", a)
        page.select("#run-b", b)
        diff = json_of("diff", a, b)
        assert waterfall(page)[-1] == diff["a"]["input_tokens"] - diff["b"]["input_tokens"]
        assert page.text("#difference .finding").startswith(f"{a} used")


def test_unequal_runs_open_on_the_largest_multiple_not_the_largest_total(tmp_path, report, opened):
    stored_run(tmp_path, "plain", ["yes"] * 10, tokens=100)
    stored_run(tmp_path, "many", ["yes"] * 10, tokens=110)
    stored_run(tmp_path, "heavy", ["yes"], tokens=500)
    page = opened(report("plain", "many", "heavy"))
    assert page.text("#difference .finding").startswith("heavy used 5.0x the input tokens of plain")


def test_any_two_runs_can_be_compared_by_keyboard(tmp_path, report, opened):
    for name, tokens in [("a", 100), ("b", 200), ("c", 800)]:
        stored_run(tmp_path, name, ["yes"], tokens=tokens)
    page = opened(report("a", "b", "c"))
    assert "c used 8.0x the input tokens of a" in page.text("#difference")
    page.focus("#run-a")
    page.press("Tab", "ArrowDown")
    assert "c used 4.0x the input tokens of b" in page.text("#difference")
    page.press("Tab", "Tab", "Enter")
    assert page.count(".waterfall details[open]") == 0


def test_failed_samples_include_wrong_answers_and_lead_to_their_prompts(tmp_path, report, opened):
    def calls(number):
        return [chat([("user", f"Question {number}")])]

    answers = [*passing(range(36), 37), 0.5, ("failed", "It crashed"), ("outage", "HTTP 503")]
    stored_run(tmp_path, "a", answers, calls=calls)
    stored_run(tmp_path, "b", passing(range(39), 40), calls=calls)
    page = opened(report("a", "b"))
    outcomes = page.texts("#comparison [data-heading=outcome]")
    assert outcomes[0].startswith("1 wrong, 1 partly right, 1 failed")
    assert outcomes[1] == "1 wrong"
    page.select("#run-filter", "a")
    page.select("#result-filter", "failed: wrong or no answer")
    assert page.texts("#samples summary .result") == ["wrong", "partly right", "error", "provider outage"]
    page.focus("#search")
    page.press(*"http 5")
    assert page.texts("#samples summary .reason") == ["HTTP 503"]
    page.click("#samples summary")
    page.click("#samples .inspect")
    assert page.texts("#prompts .block pre") == ["Question 39"] * 2
    page.back()
    assert page.texts("#samples summary .reason") == ["HTTP 503"]


@pytest.mark.parametrize("width", [360, 1200])
def test_each_score_is_marked_on_its_own_point(tmp_path, report, opened, width):
    points = {"dear": (9000, 18), "twin": (1010, 10), "cheap": (1000, 10), "poor": (5000, 2)}
    for name, (tokens, right) in points.items():
        stored_run(tmp_path, name, passing(range(right), 20), tokens=tokens)
    page = opened(report(*points), width=width)
    assert page.texts("#scores .legend li") == ["1dear", "2cheap", "3twin", "4poor"]
    assert page.texts("#score-and-cost .marker text") == ["1", "2, 3", "4"]
    assert page.texts("#score-and-cost .marker title") == ["dear", "cheap, twin", "poor"]
    dear, twins, poor = page.boxes("#score-and-cost .marker text")
    assert twins["x"] < poor["x"] < dear["x"]
    assert (poor["y"] - twins["y"]) == pytest.approx(twins["y"] - dear["y"], abs=1)  # 10%, 50% and 90%
    assert page.count("#score-and-cost .error") == 4


def test_runs_that_cannot_be_scored_or_compared_say_why(tmp_path, report, opened):
    stored_run(tmp_path, "idle", [("unsupported", "no history")])
    stored_run(tmp_path, "drift", ["yes"], replies="drift")
    page = opened(report("idle", "drift"))
    assert "'drift' is unfit for scoring" in page.text("#comparison")
    assert "There is no sample of 'quiz' to compare" in page.text("#difference")
    assert "counted" in page.texts("#comparison .badge")


def test_gaps_and_the_causes_of_cost_are_on_the_page(tmp_path, report, opened):
    asked = [("user", "Well?")]
    refused = dataclasses.replace(chat([("user", "And?")]), status=429)
    stored_run(tmp_path, "big", ["yes"], tokens=1000)
    stored_run(tmp_path, "small", ["yes"], tokens=1000, model="gpt-4.1-mini")
    stored_run(tmp_path, "holed", ["yes"], calls=lambda _: [chat(asked, input_tokens=100), refused])
    page = opened(report("big", "small"))
    assert page.count("#gaps") == 0
    assert page.rows(".cost-causes") == [
        ["the same text at another price", "-$0.00166"],
        ["total cost", "-$0.00166"],
    ]
    page = opened(report("big", "holed"))
    assert "holed: 1 model call got an error" in page.text("#gaps")
    assert page.texts("[data-heading='input vs baseline']") == ["1.00x", "not comparable"]
    assert "A run is not comparable with the baseline if" in page.text("#comparison")
    assert "0.10x" not in page.text("main")
