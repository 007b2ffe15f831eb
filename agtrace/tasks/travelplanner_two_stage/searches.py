"""This module answers the six searches, in words that the model can act on."""

import csv
import datetime
import difflib
import io
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from agtrace.task_files.tables import TableRow
from agtrace.tasks.travelplanner.constraints import vehicle_cost
from agtrace.tasks.travelplanner.database import Database
from agtrace.tasks.travelplanner.entries import quoted
from agtrace.tasks.travelplanner.sandbox import is_whole

MODES = ("self-driving", "taxi")

# The columns that the official tools show.
_SHOWN = {
    "attractions": "name latitude longitude address phone website city",
    "restaurants": "name average_cost cuisines aggregate_rating city",
    "accommodations": "name price room_type house_rules minimum_nights maximum_occupancy "
    "review_rate_number city",
    "flights": "flight_number price deptime arrtime actualelapsedtime flightdate origincityname "
    "destcityname distance",
}
_MAX_NAME_CHARACTERS = 60


class BadArgumentError(Exception):
    """The model gave a search an argument that it cannot use. The message is for the model."""


class Searches:
    """Searches answers the agent's questions about one database. It can be pickled, and never changes.

    Each search returns text, or raises a `BadArgumentError`.
    """

    def __init__(self, database: Database) -> None:
        self.sandbox = database.sandbox()
        self.flight_rows = database.flights_by(("origincityname", "destcityname", "flightdate"))
        self._listings = {
            **_listings("attractions", database.attractions),
            **_listings("restaurants", database.restaurants),
            **_listings("accommodations", database.accommodations),
        }
        self._durations = {  # the first row of a route counts
            (row.text("origin"), row.text("destination")): row.cells.get("duration")
            for row in reversed(database.roads)
        }

    def cities(self, state: str) -> str:
        """Return the cities of a state."""
        states = self.sandbox.states
        if found := [city for city in states if states[city] == state]:
            return "\n".join(found)
        if state in states:
            raise BadArgumentError(f"{state} is a city in {states[state]}, not a state.")
        advice = _did_you_mean(state, set(states.values())) or "Give its full name, such as New York."
        raise BadArgumentError(f"There is no state {quoted(state)}. {advice}")

    def places(self, kind: str, city: str) -> str:
        """Return the attractions, restaurants or accommodations of a city."""
        self._require_cities(city)
        return self._listings.get((kind, city), f"There are no {kind} in {city}.")

    def flights(self, origin: str, destination: str, date: str) -> str:
        """Return the flights between two cities on a day."""
        self._require_cities(origin, destination)
        if not _is_date(date):
            raise BadArgumentError(
                f"{quoted(date)} is not a date in the form YYYY-MM-DD, such as 2022-03-16."
            )
        if rows := list(filter(is_whole, self.flight_rows(origin, destination, date))):
            return _as_csv("flights", rows)
        return f"There is no flight from {origin} to {destination} on {date}."

    def road(self, origin: str, destination: str, mode: str) -> str:
        """Return the duration, distance and cost of a journey by road."""
        self._require_cities(origin, destination)
        if (kind := mode.lower()) not in MODES:
            raise BadArgumentError(f"The mode is {' or '.join(MODES)}, not {quoted(mode)}.")
        if (kilometres := self.sandbox.kilometres.get((origin, destination))) is None:
            return f"There is no road from {origin} to {destination} that takes less than a day."
        return (
            f"{kind.capitalize()}, from {origin} to {destination}: {self._durations[origin, destination]}, "
            f"{kilometres:,g} km, ${vehicle_cost(kind, kilometres)} for each vehicle"
        )

    def _require_cities(self, *cities: str) -> None:
        states = self.sandbox.states
        for city in cities:
            if city in states:
                continue
            if city in states.values():
                raise BadArgumentError(f"{city} is a state, not a city. search_cities lists its cities.")
            advice = _did_you_mean(city, states) or "search_cities lists the cities of a state."
            raise BadArgumentError(f"There is no city {quoted(city)}. {advice}")


def _is_date(text: str) -> bool:
    try:
        return datetime.date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def _did_you_mean(name: str, known: Collection[str]) -> str:
    """Return a question with the nearest known names, or "". `denver, CO` is near Denver."""
    by_lower = {each.lower(): each for each in known}
    typed = re.split(r"[,(]", name[:_MAX_NAME_CHARACTERS])[0].strip().lower()
    near = [typed] if typed in by_lower else difflib.get_close_matches(typed, by_lower, cutoff=0.7)
    return f"Did you mean {' or '.join(repr(by_lower[each]) for each in near)}?" if near else ""


def _listings(kind: str, rows: Iterable[TableRow]) -> dict[tuple[str, str], str]:
    by_city = defaultdict(list)
    for row in filter(is_whole, rows):
        by_city[row.text("city")].append(row)
    return {(kind, city): _as_csv(kind, found) for city, found in by_city.items()}


def _as_csv(kind: str, rows: list[TableRow]) -> str:
    columns = [column for column in _SHOWN[kind].split() if column in rows[0].cells]
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerows(
        [columns, *([str(row.cells.get(column, "")).strip() for column in columns] for row in rows)]
    )
    return out.getvalue().rstrip("\n")
