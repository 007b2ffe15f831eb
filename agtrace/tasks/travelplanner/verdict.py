"""This module scores an answer with the official metrics."""

from collections.abc import Callable, Mapping
from typing import Any

from agtrace.errors import UsageError
from agtrace.task_support.answers import answer_data
from agtrace.task_support.protocol import CheckOutcome, NamedCheck, Sample, Score
from agtrace.tasks.travelplanner.constraints import COMMONSENSE_CHECKS, Check, hard_checks, total_cost
from agtrace.tasks.travelplanner.entries import CheckFailedError, Day, quoted
from agtrace.tasks.travelplanner.parser import parse_plan
from agtrace.tasks.travelplanner.queries import Query
from agtrace.tasks.travelplanner.reference import to_sandbox
from agtrace.tasks.travelplanner.sandbox import Sandbox

Verdicts = dict[str, bool | None]

# By the official key: the constraint's name in the paper, and what it means to fail it.
_WORDS = {
    "is_reasonable_visiting_city": ("reasonable city route", "the route is not a sound round trip"),
    "is_valid_restaurants": ("diverse restaurants", "a restaurant is visited twice"),
    "is_valid_attractions": ("diverse attractions", "an attraction is visited twice"),
    "is_valid_accommodation": ("minimum nights stay", "a stay is shorter than its minimum nights"),
    "is_valid_transportation": ("non-conflicting transportation", "the transportation is missing or mixed"),
    "is_valid_information_in_current_city": ("within current city", "an entry is not in the day's city"),
    "is_valid_information_in_sandbox": ("within sandbox", "a place, flight or road is not in the data"),
    "is_not_absent": ("complete information", "the plan is incomplete"),
    "valid_cuisine": ("cuisine", "a wanted cuisine is missing"),
    "valid_room_rule": ("room rule", "a house rule forbids what is needed"),
    "valid_transportation": ("transportation", "a banned kind of transportation is used"),
    "valid_room_type": ("room type", "a room is of the wrong type"),
    "valid_cost": ("budget", "the trip is over its budget"),
}


def _reference(sample: Sample, query: Query) -> Sandbox:
    return to_sandbox(sample.data["reference"], query)


def score(
    sample: Sample,
    answer: Any,
    database: Sandbox | None,
    stored: Callable[[Sample, Query], Sandbox] = _reference,
) -> Score:
    """Return an answer's score against the database or, without one, the sandbox that the sample stores."""
    query = Query(**sample.data["query"])
    if database and sample.data.get("invented"):
        raise UsageError("The built-in samples are about invented towns; score them without --database.")
    is_submitted = sample.data.get("submitted")
    if answer is not None and not is_submitted:
        answer = answer_data(answer)
    if not answer or (isinstance(answer, str) and answer.isspace()):
        return _score(query, "No plan was delivered.", None, None)
    if is_submitted and isinstance(answer, list):  # as it stands, like the official code
        plan = answer if all(isinstance(day, dict) for day in answer[: query.days]) else None
    else:
        plan = parse_plan(answer)
    if plan is None:
        return _score(query, f"No plan could be parsed from {quoted(answer)}.", None, None, unparsed=True)
    return _judge(query, plan, database or stored(sample, query))


def _judge(query: Query, plan: list[dict[str, Any]], sandbox: Sandbox) -> Score:
    days = [Day(number, entries) for number, entries in enumerate(plan[: query.days], 1)]
    failures: dict[str, str] = {}

    def run(checks: Mapping[str, Check | None]) -> Verdicts:
        for name, check in checks.items():
            try:
                if check:
                    check(query, days, sandbox)
            except CheckFailedError as failure:
                failures[name] = str(failure)
        return {name: name not in failures if check else None for name, check in checks.items()}

    commonsense, hard, cost = run(COMMONSENSE_CHECKS), None, None
    if commonsense["is_not_absent"] and commonsense["is_valid_information_in_sandbox"]:
        hard, cost = run(hard_checks(query)), total_cost(query, days, sandbox)
    reason = " ".join(f"{name}: {cause}." for name, cause in failures.items())
    return _score(query, reason, commonsense, hard, cost=cost)


def _score(
    query: Query,
    reason: str,
    commonsense: Verdicts | None,
    hard: Verdicts | None,
    *,
    cost: float | None = None,
    unparsed: bool = False,
) -> Score:
    def passed(verdicts: Verdicts | None) -> int:
        return list((verdicts or {}).values()).count(True)

    hard_count = sum(check is not None for check in hard_checks(query).values())
    all_commonsense, all_hard = passed(commonsense) == len(COMMONSENSE_CHECKS), passed(hard) == hard_count
    checks = [
        NamedCheck(_WORDS[key][0], _outcome(check, (verdicts or {}).get(key)), group)
        for group, by_key, verdicts in (
            ("commonsense", COMMONSENSE_CHECKS, commonsense),
            ("hard", hard_checks(query), hard),
        )
        for key, check in by_key.items()
    ]
    failures = [_WORDS[key][1] for key, ok in ((commonsense or {}) | (hard or {})).items() if ok is False]
    if commonsense is None:
        failures = ["no plan could be parsed" if unparsed else "no plan was delivered"]
    return Score(
        {
            "delivery_rate": float(commonsense is not None),
            "commonsense_micro": (passed(commonsense), len(COMMONSENSE_CHECKS)),
            "commonsense_macro": float(all_commonsense),
            "hard_micro": (passed(hard), hard_count),
            "hard_macro": float(all_hard),
            "final_pass": float(all_commonsense and all_hard),
            "unparsed": float(unparsed),
        },
        reason,
        {"idx": query.idx, "commonsense": commonsense, "hard": hard, "trip_cost": cost},
        checks,
        failures,
    )


def _outcome(check: Check | None, verdict: bool | None) -> CheckOutcome:
    if check is None:
        return "not_applicable"
    return "not_checked" if verdict is None else "passed" if verdict else "failed"
