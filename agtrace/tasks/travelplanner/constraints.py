"""This module checks a plan against the eight commonsense constraints and the five hard ones.

A check raises `CheckFailedError` or returns. The hard ones see only complete plans within the sandbox.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from agtrace.tasks.travelplanner.entries import MEALS, NOTHING, CheckFailedError, Day, name_and_city, quoted
from agtrace.tasks.travelplanner.queries import ROOM_TYPES, TRANSPORT_BANS, Query
from agtrace.tasks.travelplanner.sandbox import Accommodation, Sandbox

Check = Callable[[Query, list[Day], Sandbox], None]

_ACTIVITIES = ("transportation", *MEALS, "attraction", "accommodation")

# What the benchmark's annotation tool put in the days past a trip's end.
_UNUSED_DAY = "You don't need to fill in the information for this or later days."

_CAR_COST_PER_KM, _CAR_SEATS, _TAXI_SEATS = 0.05, 5, 4


def _cities(query: Query, days: list[Day]) -> list[str]:
    first = days[0].cities()
    if len(first) == 2 and first[0] != query.origin:
        raise days[0].fails(f"the trip starts in {quoted(first[0])}, not in {query.origin}")
    return [city for day in days for city in day.cities()]


def _reasonable_route(query: Query, days: list[Day], sandbox: Sandbox) -> None:
    cities = _cities(query, days)
    if cities[0] != cities[-1]:
        raise CheckFailedError(f"the trip ends in {quoted(cities[-1])}, not where it began")
    if len(cities) < 3:
        raise CheckFailedError("the trip goes nowhere")
    position, last, visited = 0, len(cities) - 1, set[str]()
    for city, stay in groupby(cities):
        mentions = len(list(stay))
        if city in visited and position != last:
            raise CheckFailedError(f"the trip returns to {quoted(city)} before its last day")
        if mentions == 1 and 0 < position < last:
            raise CheckFailedError(f"the trip does not both reach and leave {quoted(city)}")
        visited.add(city)
        position += mentions
    for position, city in enumerate(cities):
        if city not in sandbox.states:
            raise CheckFailedError(f"{quoted(city)} is not a city in {sandbox.name}")
        # A three-day trip's destination is a city, and goes unchecked.
        if 0 < position < last and query.days > 3 and sandbox.states[city] != query.destination:
            raise CheckFailedError(f"{city} is not in {query.destination}")


def _no_repeats(visits: Iterable[tuple[Day, str]]) -> None:
    """Fail if a place is visited twice. Only identical text counts as a repeat."""
    seen = set()
    for day, place in visits:
        if place in seen:
            raise day.fails(f"{quoted(place)} is visited again")
        seen.add(place)


def _diverse_restaurants(query: Query, days: list[Day], sandbox: Sandbox) -> None:
    meals = ((day, day.entries.get(meal)) for day in days for meal in MEALS)
    _no_repeats((day, str(place)) for day, place in meals if place and place != NOTHING)


def _diverse_attractions(query: Query, days: list[Day], sandbox: Sandbox) -> None:
    _no_repeats((day, place) for day in days for place in day.attractions())


def _minimum_nights(query: Query, days: list[Day], sandbox: Sandbox) -> None:
    for entry, group in groupby(days, lambda day: day.text("accommodation")):
        stay = list(group)
        matches = [] if entry in ("", NOTHING) else sandbox.accommodations.matching(entry)
        if len(matches) == 1 and len(stay) < matches[0].minimum_nights:  # an ambiguous name passes
            needed = f"{matches[0].minimum_nights:g}"
            raise stay[0].fails(f"{quoted(entry)} needs at least {needed} nights, and has {len(stay)}")


def _consistent_transport(query: Query, days: list[Day], sandbox: Sandbox) -> None:
    if not days[0].get("transportation"):
        raise days[0].fails("there is no transportation")
    entries = [day.get("transportation").lower() for day in days]
    kinds = {next((kind for kind in ("taxi", "self-driving", "flight") if kind in e), "") for e in entries}
    if "self-driving" in kinds and (others := kinds & {"taxi", "flight"}):
        raise CheckFailedError(f"the trip mixes self-driving with a {min(others)}")


def _within_current_city(query: Query, days: list[Day], sandbox: Sandbox) -> None:
    for day in days:
        named = day.cities()
        # Without travel, the city's letters are looked for in place of the city.
        cities: Sequence[str] = named if len(named) == 2 else named[0]
        if (entry := day.get("transportation")) and not all(city in entry for city in set(cities)):
            raise day.fails(f"{quoted(entry)} does not name {' and '.join(map(quoted, named))}")
        wanted = set(cities)
        for entry in [*(place for _, place in day.meals()), *day.attractions()]:
            if not (any(city in entry for city in wanted) if len(named) == 2 else wanted & set(entry)):
                raise day.fails(f"{quoted(entry)} is not in {' or '.join(map(quoted, named))}")
        if (entry := day.get("accommodation")) and not (cities and cities[-1] in entry):
            raise day.fails(f"{quoted(entry)} is not in {quoted(named[-1])}")


def _within_sandbox(query: Query, days: list[Day], sandbox: Sandbox) -> None:
    for day in days:
        day.require("transportation")
        if day.get("transportation") and not _transport_exists(day, sandbox):
            raise day.fails(f"{quoted(day.get('transportation'))} is not in {sandbox.name}")
        unknown = [
            *(place for _, place in day.meals() if not sandbox.restaurants.matching(place)),
            *(place for place in day.attractions() if not sandbox.attractions.matching(place)),
        ]
        if (place := day.get("accommodation")) and not sandbox.accommodations.matching(place):
            unknown.append(place)
        if unknown:
            raise day.fails(f"{quoted(unknown[0])} is not in {sandbox.name}")


def _transport_exists(day: Day, sandbox: Sandbox) -> bool:
    """Return whether the day's flight or road exists. A flight's date and times go unchecked."""
    route, kind = day.route(), day.transport()
    if kind == "flight number":
        return any(route == (f.origin, f.destination) for f in sandbox.flights(day.flight_number()))
    return kind is None or (route is not None and sandbox.kilometres.get(route) is not None)


def _complete(query: Query, days: list[Day], sandbox: Sandbox) -> None:
    planned = sum(bool(day.entries) and day.require("current_city") != _UNUSED_DAY for day in days)
    if planned != query.days:
        raise CheckFailedError(f"the plan has {planned} of the {query.days} days")
    visited = set(_cities(query, days)) - {query.origin}
    if len(visited) != query.cities:
        raise CheckFailedError(f"the number of cities visited is {len(visited)}, not {query.cities}")
    for day in days:
        blank = {key for key in _ACTIVITIES if day.is_blank(key)}
        place = day.text("current_city")
        needed = {
            "transportation": "from " in place or "to " in place,
            "attraction": "from " not in place and " to " not in place,
            "accommodation": day.number != query.days,
            **dict.fromkeys(MEALS, "from " not in place),
        }
        if missing := [key for key in _ACTIVITIES if needed[key] and key in blank]:
            raise day.fails(f"there is no {missing[0]}")
    # Every key counts as filled in, the day's number included.
    filled = sum(bool(entry) and entry != NOTHING for day in days for entry in day.entries.values())
    if 2 * filled < len(_ACTIVITIES) * query.days:
        raise CheckFailedError("more than half of the plan is empty")


COMMONSENSE_CHECKS: dict[str, Check] = {
    "is_reasonable_visiting_city": _reasonable_route,
    "is_valid_restaurants": _diverse_restaurants,
    "is_valid_attractions": _diverse_attractions,
    "is_valid_accommodation": _minimum_nights,
    "is_valid_transportation": _consistent_transport,
    "is_valid_information_in_current_city": _within_current_city,
    "is_valid_information_in_sandbox": _within_sandbox,
    "is_not_absent": _complete,
}


def _nights(days: list[Day], sandbox: Sandbox) -> Iterator[tuple[Day, Accommodation]]:
    for day in days:
        if entry := day.get("accommodation"):
            yield day, sandbox.accommodations.matching(entry)[0]


def allows(stay: Accommodation, query: Query) -> bool:
    """Return whether the house rules allow what the traveller needs."""
    return query.house_rule is None or f"No {query.house_rule}" not in stay.house_rules


def has_room_type(stay: Accommodation, query: Query) -> bool:
    """Return whether the room is of the type that the traveller asks for."""
    if query.room_type is None:
        return True
    return (stay.room_type == ROOM_TYPES[query.room_type]) != query.room_type.startswith("not ")


def night_cost(stay: Accommodation, query: Query) -> float:
    """Return the price of one night for the whole party."""
    return stay.price * math.ceil(query.people / max(stay.occupancy, 1))


def vehicle_cost(kind: str, kilometres: float) -> int:
    """Return the price of one journey in one taxi or car."""
    return int(kilometres if kind == "taxi" else kilometres * _CAR_COST_PER_KM)


def road_cost(kind: str, kilometres: float, query: Query) -> float:
    """Return the price of one journey by taxi or car for the whole party."""
    seats = _TAXI_SEATS if kind == "taxi" else _CAR_SEATS
    return vehicle_cost(kind, kilometres) * math.ceil(query.people / seats)


def total_cost(query: Query, days: list[Day], sandbox: Sandbox) -> float:
    """Return the price of the trip's nights, meals and transport."""
    total = float(sum(night_cost(stay, query) for _, stay in _nights(days, sandbox)))
    for day in days:
        total += sum(sandbox.restaurants.matching(place)[0].cost for _, place in day.meals()) * query.people
        if (kind := day.transport()) == "flight number":
            total += sandbox.flights(day.flight_number())[0].price * query.people
        elif kind and (route := day.route()):
            total += road_cost(kind, sandbox.kilometres[route] or 0, query)
    return total


def _cuisines(query: Query, days: list[Day], sandbox: Sandbox) -> None:
    served = []
    for day in days:
        for _, place in day.meals():
            if name_and_city(place)[1] == query.origin:
                break  # a meal at home takes the day's later meals out with it
            served.append(sandbox.restaurants.matching(place)[0].cuisines)
    if missing := [cuisine for cuisine in query.cuisines or () if not any(cuisine in s for s in served)]:
        raise CheckFailedError(f"no meal is {' or '.join(missing)}")


def _house_rule(query: Query, days: list[Day], sandbox: Sandbox) -> None:
    for day, stay in _nights(days, sandbox):
        if not allows(stay, query):
            raise day.fails(f"{quoted(stay.name)} allows no {query.house_rule}")


def _transport(query: Query, days: list[Day], sandbox: Sandbox) -> None:
    for day in days:
        if query.transport and TRANSPORT_BANS[query.transport] in day.get("transportation"):
            raise day.fails(f"the query says {query.transport}")


def _room_type(query: Query, days: list[Day], sandbox: Sandbox) -> None:
    for day, stay in _nights(days, sandbox):
        if not has_room_type(stay, query):
            raise day.fails(f"{quoted(stay.name)} is {stay.room_type}, and the query says {query.room_type}")


def _budget(query: Query, days: list[Day], sandbox: Sandbox) -> None:
    if (cost := total_cost(query, days, sandbox)) > query.budget:
        raise CheckFailedError(f"the trip costs ${cost:,.0f}, over the budget of ${query.budget:,.0f}")


def hard_checks(query: Query) -> dict[str, Check | None]:
    """Return the check of each hard constraint, or None for one that the query does not make."""
    return {
        "valid_cuisine": _cuisines if query.cuisines else None,
        "valid_room_rule": _house_rule if query.house_rule else None,
        "valid_transportation": _transport if query.transport else None,
        "valid_room_type": _room_type if query.room_type else None,
        "valid_cost": _budget,
    }
