import csv
import json
import shutil

import pytest

from agtrace.errors import InputError, UsageError
from agtrace.tasks.sudoku import TASK as SUDOKU
from agtrace.tasks.travelplanner import TASK
from agtrace.tasks.travelplanner.database import load_database
from agtrace.tasks.travelplanner.flights import FlightIndex
from agtrace.tasks.travelplanner.sandbox import FLIGHTS
from tests.tasks.options import samples_of, scorer_of
from tests.tasks.travelplanner.plans import good_plan
from tests.tasks.travelplanner.splits import write_split


def test_the_printed_tables_of_the_column_hold_what_the_json_file_holds(tmp_path, official, train):
    from_column = samples_of(TASK, data=str(shutil.copy(official / "train.csv", tmp_path)))
    assert from_column == train


def test_the_scripted_model_passes_the_training_queries(train, score_in_database):
    assert {score_in_database(sample, TASK.script(sample, None).answer).reason for sample in train} == {""}


def test_a_filtered_split_does_not_take_other_queries_information(tmp_path, official, train):
    shutil.copy(official / "train_ref_info.jsonl", tmp_path)
    csv.field_size_limit(2**20)
    with (official / "train.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    with (tmp_path / "train.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *reversed(rows)])
    samples = samples_of(TASK, data=str(tmp_path / "train.csv"))
    assert [s.data["reference"] for s in samples] == [s.data["reference"] for s in reversed(train)]


def test_the_official_template_places_are_filled(tmp_path):
    (tmp_path / "prompt.txt").write_text("Given: {text}\nAsked: {query}")
    sample = samples_of(TASK, data=write_split(tmp_path), prompt=str(tmp_path / "prompt.txt"))[0]
    assert sample.data["prompt"].startswith('Given: {"Attractions in Brindlemoor":')
    assert sample.data["prompt"].endswith("Asked: Plan a trip.")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"budget": "1,700"}, "row 2: `budget` is '1,700'"),
        ({"days": "0"}, "row 2: `days` is 0"),
        ({"local_constraint": "{'house rule': 'dogs'}"}, "row 2: the house rule 'dogs' is none of"),
        ({"local_constraint": "__import__('os')"}, "row 2: `local_constraint` must be a dictionary"),
        ({"reference_information": "[{'Description': '".ljust(32_767, "x")}, "row 2: .* Excel's limit"),
        ({"org": "Corvale"}, "does not have one line for each query"),
    ],
)
def test_a_faulty_split_names_the_row_and_the_cause(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        samples_of(TASK, data=write_split(tmp_path, **changes))


def submission(tmp_path, *lines):
    (tmp_path / "plans.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return TASK.submission(tmp_path / "plans.jsonl", {"data": write_split(tmp_path), "database": None})


def test_each_line_of_a_submission_is_scored_however_malformed_its_plan(tmp_path):
    plans = [good_plan(), None, [], "nonsense", [1, 2], {"a": 1}, [{}]]
    answers = submission(tmp_path, *({"idx": 1, "plan": plan} for plan in plans), {"idx": "1"})
    values = [scorer_of(TASK)(*answer).values for answer in answers]
    assert [v["final_pass"] for v in values] == [1, 0, 0, 0, 0, 0, 0, 0]
    assert [v["delivery_rate"] for v in values] == [1, 0, 0, 0, 0, 0, 1, 0]
    assert [v["unparsed"] for v in values] == [0, 0, 0, 1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"idx": 0, "plan": []}, "line 1: .* from 1 to 1"),
        ({"plan": []}, "`idx` is missing"),
        ({"idx": 1}, "no line"),
    ],
)
def test_a_submission_that_does_not_fit_the_split_is_refused(tmp_path, line, cause):
    with pytest.raises(InputError, match=cause):
        submission(tmp_path, line)


def test_other_tasks_take_no_submissions(tmp_path):
    with pytest.raises(UsageError, match="takes no submissions"):
        SUDOKU.submission(tmp_path, {})


def test_a_wrong_database_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="is not TravelPlanner's `database` folder"):
        load_database(tmp_path)


@pytest.mark.parametrize(("delimiter", "line_end", "index"), [(",", "\n", False), (";", "\r\n", True)])
def test_flights_are_found_in_order_less_rows_with_an_empty_cell(tmp_path, delimiter, line_end, index):
    rows = [["Flight Number", "Price", "DepTime", "OriginCityName", "DestCityName"]]
    rows += [[f"F{n}", n, "9:00", "A", "B"] for n in range(60_000)]
    rows += [["F7", 8, "9:00", "B", "C"], [], ["F70000", 1, "", "A", "B"]]
    with (tmp_path / "flights.csv").open("w", encoding="utf-8-sig", newline="") as file:
        quoting = csv.QUOTE_ALL if index else csv.QUOTE_MINIMAL
        writer = csv.writer(file, delimiter=delimiter, lineterminator=line_end, quoting=quoting)
        writer.writerows([n or "", *row] if index else row for n, row in enumerate(rows))
    index = FlightIndex(tmp_path / "flights.csv", ("flight_number",))

    def find(number):
        return FLIGHTS.records(index.rows(number))

    assert find("F7") == [("F7", "A", "B", 7), ("F7", "B", "C", 8)]
    assert find("F59999") == [("F59999", "A", "B", 59999)]
    assert [find(number) for number in ("F70000", "F", "", "Flight Number", "\ud800")] == [[]] * 5


def test_a_nan_or_a_broken_line_fails_that_plan_alone(tmp_path):
    good, nan = json.dumps({"idx": 1, "plan": good_plan()}), float("nan")
    spoiled = [good_plan()[0] | {"dinner": nan}, *good_plan()[1:]]
    lines = [
        json.dumps({"idx": 1, "plan": good_plan(), "seconds": nan}),
        json.dumps({"idx": 1, "plan": spoiled}),
        json.dumps({"idx": 1, "plan": nan}),
        json.dumps({"idx": 1, "plan": "half an emoji: \ud83d"}),
        '{"idx": 1, "plan": ' + "[" * 5000 + "]" * 5000 + "}",
        good[:-2],
        good,
    ]
    path, options = tmp_path / "plans.jsonl", {"data": write_split(tmp_path), "database": None}
    path.write_text("\n".join(lines))
    values = [scorer_of(TASK)(*answer).values for answer in TASK.submission(path, options)]
    assert [v["final_pass"] for v in values] == [1, 0, 0, 0, 0, 0, 1]
    assert [v["unparsed"] for v in values] == [0, 0, 1, 1, 1, 1, 0]
    path.write_text(f"{good}\nTraceback (most recent call last):\n")
    with pytest.raises(InputError, match="line 2"):
        TASK.submission(path, options)
