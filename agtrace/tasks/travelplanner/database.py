"""This module reads the official `database` folder."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agtrace.errors import InputError
from agtrace.task_files.hashes import file_hash, short_hash
from agtrace.task_files.tables import TableRow, read_table, read_text, reading
from agtrace.tasks.travelplanner.flights import FlightIndex
from agtrace.tasks.travelplanner.sandbox import (
    ACCOMMODATIONS,
    ATTRACTIONS,
    FLIGHTS,
    RESTAURANTS,
    ROAD_COLUMNS,
    Flight,
    Places,
    Sandbox,
    kilometres_by_route,
    road,
)

FindFlights = Callable[..., list[TableRow]]
"""Takes a value for each of some columns, and returns the rows that have them. It can be pickled."""

_TABLES = (
    ("attractions/attractions.csv", ATTRACTIONS.columns),
    ("restaurants/clean_restaurant_2022.csv", RESTAURANTS.columns),
    ("accommodations/clean_accommodations_2022.csv", ACCOMMODATIONS.columns),
    ("googleDistanceMatrix/distance.csv", ROAD_COLUMNS),
)
_FLIGHTS = "flights/clean_Flights_2022.csv"
_STATES = "background/citySet_with_states.txt"


@dataclass(frozen=True)
class Database:
    """A Database holds the rows of the benchmark's tables."""

    attractions: list[TableRow]
    restaurants: list[TableRow]
    accommodations: list[TableRow]
    roads: list[TableRow]
    states: dict[str, str]
    """By city."""
    flights_by: Callable[[tuple[str, ...]], FindFlights]
    """Indexes the flights by some columns, which takes seconds on the official table."""

    def sandbox(self) -> Sandbox:
        """Return what the checks need of the tables."""
        return Sandbox(
            "the database",
            Places(ATTRACTIONS.records(self.attractions)),
            Places(RESTAURANTS.records(self.restaurants)),
            Places(ACCOMMODATIONS.records(self.accommodations)),
            partial(_flights, self.flights_by(("flight_number",))),
            kilometres_by_route(map(road, self.roads)),
            self.states,
        )


def _flights(find: FindFlights, number: str) -> list[Flight]:
    return FLIGHTS.records(find(number))


def load_database(folder: Path) -> Database:
    """Return the tables in the official folder."""
    if not (folder / "background").is_dir():
        raise InputError(
            f"{folder} is not TravelPlanner's `database` folder, which holds accommodations, attractions, "
            "background, flights, googleDistanceMatrix and restaurants."
        )
    attractions, restaurants, stays, roads = (read_table(folder / file, columns) for file, columns in _TABLES)
    states = _states(folder / _STATES)
    return Database(
        attractions, restaurants, stays, roads, states, lambda by: FlightIndex(folder / _FLIGHTS, by).rows
    )


def database_hash(folder: Path) -> str:
    """Return a hash of the tables in the official folder."""
    hashes = []
    for file in (*(file for file, _ in _TABLES), _FLIGHTS, _STATES):
        with reading(folder / file):
            hashes.append(file_hash(folder / file))
    return short_hash(" ".join(hashes).encode())


def _states(path: Path) -> dict[str, str]:
    states = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        city, _, state = line.strip().partition("\t")
        if state:
            states[city.strip()] = state.strip()
        elif city:
            raise InputError(f"{path}: line {number}: expected a city, a tab and its state")
    return states
