"""This module writes the scripted model's plan."""

from collections.abc import Iterator
from itertools import pairwise

from agtrace.tasks.travelplanner import constraints
from agtrace.tasks.travelplanner.entries import MEALS, NOTHING
from agtrace.tasks.travelplanner.queries import Query
from agtrace.tasks.travelplanner.sandbox import Accommodation, Attraction, Flight, Restaurant, Sandbox
from agtrace.tasks.travelplanner.tidying import KEYS

_NIGHTS_PER_CITY = 2


def scripted_plan(query: Query, cities: list[str], flights: list[Flight], sandbox: Sandbox) -> str:
    """Return a plan that visits the first of these cities, with the cheapest choices that suit the query."""
    legs = list(pairwise([query.origin, *cities[: query.cities], query.origin]))
    transport = _transport(query, legs, flights, sandbox)
    cuisines, days = set(query.cuisines or ()), []
    for (origin, city), entry in zip(legs, transport, strict=True):
        days.append({"current_city": f"from {origin} to {city}", "transportation": entry})
        if city != query.origin:
            days[-1]["accommodation"] = stay = _named(cheapest_stay(query, city, sandbox))
            attraction = _named(next(iter(sandbox.attractions.by_city.get(city, [])), None))
            meals = dict(
                zip(MEALS, _meals(sandbox.restaurants.by_city.get(city, []), cuisines), strict=False)
            )
            days.append({"current_city": city, "attraction": attraction, "accommodation": stay, **meals})
    return "\n\n".join(
        "\n".join(
            [f"Day {number}:", *(f"{k.replace('_', ' ').title()}: {day.get(k, NOTHING)}" for k in KEYS)]
        )
        for number, day in enumerate(days, 1)
    )


def _named(place: Attraction | Restaurant | Accommodation | None) -> str:
    return f"{place.name.splitlines()[-1]}, {place.city}" if place else NOTHING


def _transport(
    query: Query, legs: list[tuple[str, str]], flights: list[Flight], sandbox: Sandbox
) -> list[str]:
    if query.transport != "no self-driving" and all(sandbox.kilometres.get(leg) for leg in legs):
        return [f"Self-driving, from {origin} to {destination}" for origin, destination in legs]
    entries = []
    for leg in legs:
        offers = [
            (flight.price * query.people, f"Flight Number: {flight.number}")
            for flight in flights
            if (flight.origin, flight.destination) == leg and query.transport != "no flight"
        ]
        if kilometres := sandbox.kilometres.get(leg):
            offers.append((constraints.road_cost("taxi", kilometres, query), "Taxi"))
        entries.append(f"{min(offers)[1]}, from {leg[0]} to {leg[1]}" if offers else NOTHING)
    return entries


def cheapest_stay(query: Query, city: str, sandbox: Sandbox) -> Accommodation | None:
    """Return the cheapest accommodation in a city that suits the query."""
    suitable = (
        stay
        for stay in sandbox.accommodations.by_city.get(city, [])
        if stay.minimum_nights <= _NIGHTS_PER_CITY
        and constraints.allows(stay, query)
        and constraints.has_room_type(stay, query)
    )
    return min(suitable, key=lambda stay: constraints.night_cost(stay, query), default=None)


def _meals(restaurants: list[Restaurant], wanted: set[str]) -> Iterator[str]:
    """Yield the best restaurants first, and remove the cuisines that each serves from `wanted`."""
    left = list({restaurant.name: restaurant for restaurant in reversed(restaurants)}.values())
    while left:
        best = min(left, key=lambda r: (-sum(cuisine in r.cuisines for cuisine in wanted), r.cost))
        left.remove(best)
        wanted -= {cuisine for cuisine in wanted if cuisine in best.cuisines}
        yield _named(best)
