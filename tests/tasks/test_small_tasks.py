import pytest

from agtrace.task_registry import get_task, task_names


def score(name, answer):
    task = get_task(name)
    return task.scorer({})(task.samples({}, scripted=True)[0], answer)


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("prompt", "It is PARIS.", "Lyon"),
        ("search", 1871, "1868"),
        ("history", "To Trieste", ["Venice"]),
        ("parallel", "La biblioteca abre a las nueve.", "The library opens at nine."),
        ("structured", {"city": "Lisbon", "guests": 2, "nights": 3}, "Lisbon, 2, 3"),
    ],
)
def test_right_wrong_and_missing_answers_are_told_apart(name, right, wrong):
    scores = [score(name, answer) for answer in (right, wrong, None)]
    assert [(s.values["correct"], bool(s.reason)) for s in scores] == [(1, False), (0, True), (0, True)]


def test_a_typed_answer_gets_credit_for_each_field():
    partly = score("structured", {"city": "Lisbon", "guests": 3})
    assert (partly.values["fields"], partly.reason) == ((1, 3), "wrong or missing: guests, nights")


def test_every_module_in_the_package_is_a_task_of_that_name():
    assert "travelplanner-two-stage" in task_names()
    assert [get_task(name).name for name in task_names()] == task_names()
