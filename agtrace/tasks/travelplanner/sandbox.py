"""This module defines the sandbox, which is the benchmark's word for all that a plan may use."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from agtrace.task_files.tables import TableRow
from agtrace.tasks.travelplanner.entries import name_and_city

# What pandas reads as missing. The official tools drop every row that has such a cell.
_MISSING = frozenset(
    {"", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN", "<NA>"}
    | {"N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"}
)
_KILOMETRES = re.compile(r"([0-9][0-9,]{0,9}(?:\.[0-9]{1,9})?) ?km")


class Attraction(NamedTuple):
    """An Attraction is a place to visit."""

    name: str
    city: str


class Restaurant(NamedTuple):
    """A Restaurant has a cost for each person and meal."""

    name: str
    city: str
    cost: float
    cuisines: str


class Accommodation(NamedTuple):
    """An Accommodation has a price for each room and night."""

    name: str
    city: str
    price: float
    room_type: str
    house_rules: str
    minimum_nights: float
    occupancy: float


class Flight(NamedTuple):
    """A Flight has a price for each person."""

    number: str
    origin: str
    destination: str
    price: float


class Road(NamedTuple):
    """A Road leads one way between two cities."""

    origin: str
    destination: str
    kilometres: float | None
    """None if it cannot be driven in under a day."""


Record = TypeVar("Record", Attraction, Restaurant, Accommodation, Flight)
Place = TypeVar("Place", Attraction, Restaurant, Accommodation)


@dataclass(frozen=True)
class RecordTable(Generic[Record]):
    """A RecordTable says which columns of an official table make one kind of record."""

    record: type[Record]
    columns: tuple[str, ...]
    """The official names of the record's fields."""

    def records(self, rows: Iterable[TableRow]) -> list[Record]:
        """Return a record for each row that has no missing cell."""
        readers = [
            TableRow.number if kind is float else TableRow.text
            for kind in self.record.__annotations__.values()
        ]
        return [
            self.record._make(read(row, column) for read, column in zip(readers, self.columns, strict=True))
            for row in rows
            if is_whole(row)
        ]


def is_whole(row: TableRow) -> bool:
    """Return whether a row has no missing cell, and so counts as part of the database."""
    return not any(map(_is_missing, row.cells.values()))


def _is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell in _MISSING)


ATTRACTIONS = RecordTable(Attraction, ("name", "city"))
RESTAURANTS = RecordTable(Restaurant, ("name", "city", "average_cost", "cuisines"))
ACCOMMODATIONS = RecordTable(
    Accommodation,
    ("name", "city", "price", "room_type", "house_rules", "minimum_nights", "maximum_occupancy"),
)
FLIGHTS = RecordTable(Flight, ("flight_number", "origincityname", "destcityname", "price"))
ROAD_COLUMNS = ("origin", "destination", "duration", "distance")


def road(row: TableRow) -> Road:
    """Return the road in a row of the distance table."""
    kilometres = None
    if row.has("distance") and row.has("duration") and "day" not in row.text("duration"):
        if not (distance := _KILOMETRES.fullmatch(row.text("distance"))):
            raise row.error(f"`distance` is {row.text('distance')[:40]!r}; write it like 1,144 km")
        kilometres = float(distance[1].replace(",", ""))
    return Road(row.text("origin"), row.text("destination"), kilometres)


class Places(Generic[Place]):
    """Places holds attractions, restaurants or accommodations by their city."""

    def __init__(self, places: Iterable[Place]) -> None:
        self.by_city: dict[str, list[Place]] = defaultdict(list)
        for place in places:
            self.by_city[place.city].append(place)

    def matching(self, entry: str) -> list[Place]:
        """Return the places in exactly the entry's city that have its name as any part of theirs."""
        name, city = name_and_city(entry)
        return [place for place in self.by_city.get(city, ()) if name in place.name]


@dataclass(frozen=True)
class Sandbox:
    """A Sandbox holds the official database, or one query's reference information."""

    name: str
    """What it is called in a reason for failure."""
    attractions: Places[Attraction]
    restaurants: Places[Restaurant]
    accommodations: Places[Accommodation]
    flights: Callable[[str], list[Flight]]
    """Returns the flights with a given number."""
    kilometres: Mapping[tuple[str, str], float | None]
    states: Mapping[str, str]
    """By city."""


def kilometres_by_route(roads: Iterable[Road]) -> dict[tuple[str, str], float | None]:
    """Return the length of each route. The official table has some twice, and the first row counts."""
    return {(road.origin, road.destination): road.kilometres for road in reversed(list(roads))}
