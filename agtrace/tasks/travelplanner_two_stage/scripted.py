"""This module writes the scripted model's searches and its plan."""

from itertools import chain, pairwise, repeat
from typing import Any

from agtrace.task_support.protocol import Sample, Script
from agtrace.tasks.travelplanner.entries import MEALS
from agtrace.tasks.travelplanner.queries import Query
from agtrace.tasks.travelplanner.sandbox import FLIGHTS, Sandbox
from agtrace.tasks.travelplanner.scripted import cheapest_stay, scripted_plan
from agtrace.tasks.travelplanner_two_stage.searches import Searches


def search_then_plan(sample: Sample) -> Script:
    """Return a search for each leg and each city's places, then a plan that uses only what those find."""
    searches: Searches = sample.source
    query, sandbox = Query(**sample.data["query"]), searches.sandbox
    calls: list[tuple[str, dict[str, Any]]] = []
    cities = [query.destination]
    if query.cities > 1 or query.destination not in sandbox.states:
        calls.append(("search_cities", {"state": query.destination}))
        cities = _cities(query, sandbox)
    flights = []
    dates = chain(sample.data["dates"][::2], repeat(None))  # it stays two nights in each city
    for (origin, city), date in zip(pairwise([query.origin, *cities, query.origin]), dates, strict=False):
        leg = {"origin": origin, "destination": city}
        if date and query.transport != "no flight":
            calls.append(("search_flights", leg | {"date": date}))
            flights += FLIGHTS.records(searches.flight_rows(origin, city, date))
        mode = "taxi" if query.transport == "no self-driving" else "self-driving"
        calls.append(("search_road", leg | {"mode": mode}))
        if city != query.origin:
            calls += [
                (f"search_{kind}", {"city": city})
                for kind in ("accommodations", "restaurants", "attractions")
            ]
    return Script(scripted_plan(query, cities, flights, sandbox), calls)


def _cities(query: Query, sandbox: Sandbox) -> list[str]:
    """Return the cities to visit: first those with a road from the last, and a bed, meals and a sight."""
    left = [city for city, state in sandbox.states.items() if state == query.destination]
    route = [query.origin]

    def merits(city: str) -> tuple[bool, bool]:
        has_all = (
            cheapest_stay(query, city, sandbox)
            and len(sandbox.restaurants.by_city.get(city, ())) >= len(MEALS)
            and sandbox.attractions.by_city.get(city)
        )
        return bool(has_all), bool(sandbox.kilometres.get((route[-1], city)))

    while len(route) <= query.cities and (left := [city for city in left if city not in route]):
        route.append(max(left, key=merits))
    return route[1:]
