"""This module stores the rows of the database that a plan can refer to, so that scoring needs no database.

Every check gives the same verdict on this excerpt as on the whole database.
"""

import contextlib
from dataclasses import replace
from itertools import product
from typing import Any

from agtrace.task_support.answers import answer_data
from agtrace.task_support.protocol import Sample
from agtrace.tasks.travelplanner.entries import CheckFailedError, Day
from agtrace.tasks.travelplanner.parser import parse_plan
from agtrace.tasks.travelplanner.queries import Query
from agtrace.tasks.travelplanner.reference import to_sandbox
from agtrace.tasks.travelplanner.sandbox import Sandbox


def store_excerpt(sample: Sample, answer: Any) -> None:
    """Note the flights that an answer names, and all places and roads of the cities that it names.

    With no plan, note what was searched. A framework may raise on a cut-off reply, which is still scored.
    """
    if sample.source is None:  # a replay, which has the excerpt already
        return
    whole: Sandbox = sample.source.sandbox
    plan = (parse_plan(answer_data(answer)) or [])[: sample.data["query"]["days"]]
    text = "\n".join(str(entry) for day in plan for entry in day.values())
    numbers = []
    for day in plan:
        with contextlib.suppress(CheckFailedError):
            numbers.append(Day(0, day).flight_number())
    if not plan:
        searches = sample.looked_up["searches"]
        text = "\n".join([sample.data["query"]["origin"], *searches])
        tables = (found for search, found in searches.items() if search.startswith("flights("))
        numbers = [row.partition(",")[0] for table in tables for row in table.splitlines()[1:]]
    places = {kind: getattr(whole, kind).by_city for kind in ("attractions", "restaurants", "accommodations")}
    known = set(whole.states).union(*places.values(), *whole.kilometres)
    cities = sorted(city for city in known if city in text)
    roads = (route for route in product(cities, cities) if route in whole.kilometres)
    sample.looked_up["excerpt"] = {
        **{
            kind: [list(place) for city in cities for place in by_city.get(city, ())]
            for kind, by_city in places.items()
        },
        "flight": [list(flight) for number in dict.fromkeys(numbers) for flight in whole.flights(number)],
        "roads": [[*route, whole.kilometres[route]] for route in roads],
        "cities": [city for city in cities if city in whole.states],
        "states": [whole.states[city] for city in cities if city in whole.states],
    }


def stored_excerpt(sample: Sample, query: Query) -> Sandbox:
    """Return the sandbox that `store_excerpt` noted."""
    stored = sample.looked_up["excerpt"]
    states = dict(zip(stored["cities"], stored["states"], strict=True))
    return replace(to_sandbox(stored, query), name="the database", states=states)
