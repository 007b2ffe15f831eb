import json

import pytest

from agtrace.task_registry import get_task
from agtrace.task_support.protocol import Sample
from tests.tasks.options import samples_of, scorer_of
from tests.tasks.travelplanner.plans import good_plan


def wrappings(value):
    texts = [json.dumps(value), json.dumps(value, indent=2), json.dumps(value, separators=(",", ":"))]
    return [value, f"\n {value} \n"] if isinstance(value, str) else [value, *texts, f"\n{texts[0]}\n"]


def one_score(scorer, sample, value):
    first, *others = (scorer(sample, answer) for answer in wrappings(value))
    assert others == [first] * len(others)
    return first


@pytest.mark.parametrize(
    ("name", "value", "headline"),
    [
        ("prompt", {"capital": "Paris"}, 1),
        ("search", 1871, 1),
        ("search", {"year": 1868}, 0),
        ("structured", {"city": "Lisbon", "guests": 2, "nights": 3}, 1),
        ("structured", {"city": "Lisbon", "guests": "2", "nights": 3}, 1),
        ("structured", {"city": "Porto", "guests": 2}, 0),
        ("travelplanner", good_plan(), 1),
        ("travelplanner", {"plan": good_plan()[:2]}, 0),
        ("travelplanner", {}, 0),
        ("travelplanner", 0, 0),
        ("travelplanner", "No plan.", 0),
    ],
)
def test_a_built_in_task_ignores_the_wrapping(name, value, headline):
    task = get_task(name)
    assert one_score(scorer_of(task), samples_of(task)[0], value).values[task.headline] == headline


@pytest.mark.parametrize(
    ("scorer", "target", "value", "correct"),
    [
        ("exact", '{"b": "\u00e9",  "a": [1, 2]}', {"a": [1, 2], "b": "\u00e9"}, 1),
        ("exact", {"a": [1, 2]}, {"a": [1, 2]}, 1),
        ("exact", '{"a": true}', {"a": 1}, 0),
        ("exact", "42", 42, 1),
        ("exact", "1.10", 1.1, 0),
        ("includes", "caf\u00e9", {"place": "caf\u00e9"}, 1),
        ("includes", '"a": 1', {"a": 1, "b": 2}, 1),
        ("includes", '"a":1', {"a": 1, "b": 2}, 1),
        ("number", "234", [1, 234], 1),
        ("number", "1234", [1, 234], 0),
        ("same_text:judge", '{"a":1}', {"a": 1}, 1),
        ("same_text:judge", "Paris", "Paris", 1),
        ("same_text:judge", "7", 7, 1),
        ("same_text:judge", "Paris", {"a": 1}, 0),
    ],
)
def test_a_scorer_of_ones_own_data_ignores_the_wrapping(
    tmp_path, monkeypatch, scorer, target, value, correct
):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "same_text.py").write_text(
        "def judge(answer, target):\n    return {'correct': answer == target, 'length': len(answer)}"
    )
    sample = Sample("1", {"target": target, "row": {}})
    assert one_score(scorer_of(get_task("custom"), scorer=scorer), sample, value).values["correct"] == correct


def test_failures_are_counted_by_kind_without_their_particulars():
    task = get_task("travelplanner")
    scorer, sample = scorer_of(task), samples_of(task)[0]
    scores = []
    for name in ("Nowhere", "Elsewhere"):
        plan = good_plan()
        plan[1] |= {"lunch": f"{name}, Brindlemoor", "dinner": f"{name}, Brindlemoor"}
        scores.append(scorer(sample, plan))
    assert scores[0].reason != scores[1].reason
    kinds = ["a restaurant is visited twice", "a place, flight or road is not in the data"]
    assert [score.failure_kinds for score in scores] == [kinds, kinds]

    task = get_task("sudoku")
    scorer, sample = scorer_of(task), samples_of(task)[0]
    assert {tuple(scorer(sample, [reply]).failure_kinds) for reply in ("Hm.", "I give up.")} == {
        ("a reply has no well-formed answer",)
    }
