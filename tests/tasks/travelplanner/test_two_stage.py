import csv
import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from agtrace.errors import UsageError
from agtrace.task_support.protocol import Sample
from agtrace.tasks.travelplanner import TASK as SOLE_PLANNING
from agtrace.tasks.travelplanner_two_stage import TASK
from tests.runner.paid_model import KEY, PaidModel
from tests.tasks.options import samples_of, scorer_of


@pytest.fixture(scope="module")
def queries(official):
    return samples_of(TASK, data=str(official / "train.csv"), database=str(official / "database"))


def solved(sample, agent):
    """Return the sample as a run would store it, and the answer of an agent that gets the tools by name."""
    attempt = replace(sample, looked_up=dict(sample.looked_up))
    answer = TASK.solve(attempt, lambda job: agent({tool.__name__: tool for tool in job.tools}))
    return Sample(sample.id, *json.loads(json.dumps([attempt.data, attempt.looked_up]))), answer


def searched(sample, name, *arguments):
    return solved(sample, lambda tools: tools[name](*arguments))[1]


def test_the_prompt_holds_the_query_and_no_reference_information(queries):
    prompt = queries[0].data["prompt"]
    assert prompt.endswith("with a budget of $1,700.")
    assert "Burpee" not in json.dumps(queries[0].data)


def test_the_tools_find_what_the_authors_reference_information_holds(official, queries):
    lines = (official / "train_ref_info.jsonl").read_text().splitlines()
    compared = 0
    for title, content in {t: c for line in lines for t, c in json.loads(line).items()}.items():
        kind, _, place = title.partition(
            " in " if isinstance(content, list) and " in " in title else " from "
        )
        if kind in ("Attractions", "Restaurants", "Accommodations"):
            rows = csv.DictReader(searched(queries[0], f"search_{kind.lower()}", place).splitlines(True))
            whole = [record for record in content if all(v == v and v is not None for v in record.values())]
            assert [row["name"] for row in rows] == [(r.get("Name") or r["NAME"]).strip() for r in whole]
        elif kind == "Flight" and isinstance(content, list):
            route, _, date = place.partition(" on ")
            rows = csv.DictReader(
                searched(queries[0], "search_flights", *route.split(" to "), date).splitlines()
            )
            assert {row["flight_number"] for row in rows} == {record["Flight Number"] for record in content}
        elif kind in ("Self-driving", "Taxi"):
            found = searched(queries[0], "search_road", *place.split(" to "), kind)
            assert (f"${content.split()[-1]} for" if "cost" in content else "There is no road") in found
        else:
            continue
        compared += 1
    assert compared > 500


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (("search_cities", "Denver"), "Denver is a city in Colorado, not a state."),
        (("search_cities", "Colorada"), "Did you mean 'Colorado'?"),
        (("search_cities", "TX"), "Give its full name"),
        (("search_restaurants", "denver, CO"), "Did you mean 'Denver'?"),
        (("search_restaurants", "Texas"), "Texas is a state, not a city. search_cities"),
        (("search_attractions", None), "There is no city 'None'."),
        (("search_accommodations", "\ud800" * 10_000), "search_cities lists the cities"),
        (("search_flights", "Denver", "Boston", "March 16"), "YYYY-MM-DD"),
        (("search_flights", "Denver", "Boston", 20220316), "YYYY-MM-DD"),
        (("search_flights", "Denver", "Boston", "2022-02-30"), "YYYY-MM-DD"),
        (("search_flights", "Denver", "Boston", "2031-03-16"), "There is no flight from Denver to Boston on"),
        (("search_road", "Denver", "Boston", "bus"), "self-driving or taxi, not 'bus'"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_argument_gets_advice(queries, call, advice):
    result = searched(queries[0], *call)
    assert advice in result
    assert len(result.encode()) < 800


def test_a_stored_sample_scores_as_with_the_whole_database(official, queries, verdicts):
    alone, with_database = scorer_of(TASK), scorer_of(TASK, database=str(official / "database"))
    passes = 0
    for line in verdicts:
        stored, answer = solved(queries[line["idx"] - 1], lambda tools, line=line: line["plan"])
        assert alone(stored, answer) == with_database(stored, answer)
        passes += alone(stored, answer).values["final_pass"]
    assert 200 < passes < 400


def test_a_plan_that_the_framework_did_not_return_is_scored_on_what_was_searched():
    sample = samples_of(TASK)[1]
    script = TASK.script(sample, None)

    def ask(job):
        for name, arguments in script.tool_calls:
            next(tool for tool in job.tools if tool.__name__ == name)(**arguments)
        raise RuntimeError("the reply was cut off")

    with pytest.raises(RuntimeError):
        TASK.solve(sample, ask)
    assert "Flight Number" in script.answer
    assert scorer_of(TASK)(sample, script.answer).values["final_pass"] == 1


def test_replay_gets_the_recorded_results_from_any_thread_with_no_database(queries):
    script = TASK.script(queries[-1], None)

    def agent(tools):
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda call: tools[call[0]](**call[1]), script.tool_calls * 5))

    stored, results = solved(pickle.loads(pickle.dumps(queries[-1])), agent)
    assert stored.source is None
    assert solved(stored, agent)[1] == results == results[: len(script.tool_calls)] * 5
    assert searched(stored, "search_cities", "Maine") == "This search is not in the recording."


def test_the_scripted_plan_uses_only_what_its_searches_found(queries):
    for sample in queries:
        script = TASK.script(sample, None)
        found = solved(sample, lambda tools, s=script: "\n".join(tools[n](**a) for n, a in s.tool_calls))[1]
        assert 5 <= len(script.tool_calls) < 30
        assert "Error:" not in found
        for line in script.answer.splitlines():
            label, _, entry = line.partition(": ")
            if label in ("Breakfast", "Attraction", "Accommodation") or "Flight" in entry:
                name = entry.removeprefix("Flight Number: ").rpartition(", ")[0]
                assert name.replace('"', '""') in found


def test_the_run_knows_its_database_by_its_content(official, queries, tmp_path):
    def version():
        samples = samples_of(TASK, data=str(official / "train.csv"), database=str(tmp_path / "copy"))
        return TASK.settings(samples)

    shutil.copytree(official / "database", tmp_path / "copy", copy_function=shutil.copyfile)
    flights = tmp_path / "copy/flights/clean_Flights_2022.csv"
    flights.write_bytes(b"\xef\xbb\xbf" + flights.read_bytes().replace(b"\n", b"\r\n"))
    assert version() == TASK.settings(queries)
    flights.write_bytes(flights.read_bytes().replace(b",474,", b",475,"))
    assert version() != TASK.settings(queries)


@pytest.mark.parametrize(
    ("task", "scripted", "given", "message"),
    [
        (TASK, False, {}, "needs --database DIR"),
        (TASK, True, {"data": "validation.csv"}, "needs --database DIR"),
        (TASK, True, {"database": "database"}, "--database needs --data"),
        (SOLE_PLANNING, True, {"database": "database"}, "use --task travelplanner-two-stage"),
    ],
)
def test_what_is_missing_is_said_before_anything_is_downloaded(task, scripted, given, message):
    with pytest.raises(UsageError, match=message):
        samples_of(task, scripted, **given)


def test_a_paid_run_needs_its_database_to_record_and_none_to_replay_or_score(
    agtrace, official, queries, tmp_path
):
    def record(*arguments):
        options = ("--task", TASK.name, "--data", official / "train.csv", *paid.options, *arguments)
        return agtrace("record", "minagent", *options, env={"OPENAI_API_KEY": KEY})

    shutil.copytree(official / "database", tmp_path / "db", copy_function=shutil.copyfile)
    with PaidModel(TASK.script(queries[0], None)) as paid:
        refused = record("--limit", 1)
        assert (refused.returncode, paid.requests) == (2, []) and "--database" in refused.stderr
        assert record("--limit", 1, "--database", "db").returncode == 0
        assert len(paid.requests) == len(paid.script.tool_calls) + 1
        with (tmp_path / "db/background/citySet_with_states.txt").open("a") as states:
            states.write("\nFennick\tTexas")
        assert "database changed" in record("--limit", 2, "--database", "db").stderr
    (tmp_path / "db").rename(tmp_path / "moved")
    assert agtrace("replay", "minagent").returncode == 0
    assert json.loads(agtrace("score", "minagent", "--json").stdout)["metrics"]["final_pass"] == 1
