"""This module makes samples from a split's file and the official database, or from the invented towns."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from agtrace.errors import InputError
from agtrace.task_files.tables import TableRow, column_key
from agtrace.task_files.templates import fill
from agtrace.task_support.protocol import Sample
from agtrace.tasks.travelplanner.database import Database, database_hash, load_database
from agtrace.tasks.travelplanner.examples import own_queries
from agtrace.tasks.travelplanner.flights import has_values
from agtrace.tasks.travelplanner.parser import parse_literal
from agtrace.tasks.travelplanner.queries import Query, read_queries
from agtrace.tasks.travelplanner.reference import to_stored
from agtrace.tasks.travelplanner_two_stage.searches import Searches

_OWN_DATES = [f"2022-03-{day}" for day in range(14, 19)]
_OWN_STATE = "Eastmark"


def read_samples(path: Path, folder: Path, template: str) -> list[Sample]:
    """Return a sample for each query in a split's file, whose tools search the database in `folder`."""
    queries = [(query, row.text("query"), _dates(row)) for query, row in read_queries(path)]
    database = load_database(folder)
    if not any(query.origin in database.states for query, *_ in queries):
        raise InputError(f"No query of {path} starts in a city that {folder} has. Are both TravelPlanner's?")
    searches, version = Searches(database), database_hash(folder)
    return [_sample(*asked, template, searches, database=version) for asked in queries]


def own_samples(template: str) -> list[Sample]:
    """Return a sample for each built-in query, whose tools search the invented towns."""
    searches, samples = Searches(_own_database()), []
    for query, text, _ in own_queries():
        dates = _OWN_DATES[: query.days]
        dated = f"{text} The trip is from {dates[0]} to {dates[-1]}."
        samples.append(_sample(query, dated, dates, template, searches, database="invented", invented=True))
    return samples


def _sample(
    query: Query, text: str, dates: list[str], template: str, searches: Searches, **data: Any
) -> Sample:
    data |= {"query": asdict(query), "prompt": fill(template, {"query": text}), "dates": dates}
    return Sample(str(query.idx), data, source=searches)


def _dates(row: TableRow) -> list[str]:
    """Return the days of the trip, if the row has them. Only the scripted model needs them."""
    dates = parse_literal(row.text("date")) if row.has("date") else None
    return list(map(str, dates)) if isinstance(dates, list) else []


def _own_database() -> Database:
    """Return the reference information of the built-in queries as one database."""
    rows: dict[str, list[TableRow]] = {}
    states: dict[str, str] = {}

    def add(kind: str, record: dict[str, Any]) -> None:
        cells = {column_key(name): cell for name, cell in record.items()}
        rows.setdefault(kind, []).append(TableRow(Path(__file__), kind, cells))

    for query, text, sections in own_queries():
        stored = to_stored(sections, TableRow(Path(__file__), text, {}))
        states[query.origin] = _OWN_STATE
        states |= dict.fromkeys(stored["cities"], query.destination if query.cities > 1 else _OWN_STATE)
        dates = iter(_OWN_DATES[::2])
        for title, content in sections.items():
            kind = title.partition(" ")[0]
            for record in content if isinstance(content, list) else ():
                if kind == "Flight":  # each query numbers its flights from the same start
                    record = record | {
                        "Flight Number": f"F{len(rows.get(kind, ())):07}",
                        "FlightDate": next(dates),
                    }
                add(kind, record)
        for origin, city, kilometres in stored["roads"]:
            add(
                "Roads",
                {
                    "origin": origin,
                    "destination": city,
                    "duration": "4 hours",
                    "distance": f"{kilometres:g} km",
                },
            )
    attractions, restaurants, stays, roads, flights = (
        rows[kind] for kind in ("Attractions", "Restaurants", "Accommodations", "Roads", "Flight")
    )
    return Database(
        attractions, restaurants, stays, roads, states, lambda by: partial(_matching, flights, by)
    )


def _matching(rows: list[TableRow], columns: tuple[str, ...], *values: str) -> list[TableRow]:
    return [row for row in rows if has_values(row, columns, values)]
