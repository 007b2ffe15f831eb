"""This module gives the agent its tools. They search the database, or on replay the recorded results."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from agtrace.errors import InputError
from agtrace.task_support.protocol import Sample
from agtrace.tasks.travelplanner_two_stage.searches import BadArgumentError, Searches
from agtrace.user_files import UserFileError


@contextlib.contextmanager
def search_tools(sample: Sample) -> Iterator[list[Callable[..., str]]]:
    """Yield the tools for one attempt at a sample, which note each result in its `looked_up`.

    A damaged row of the database stops the recording, since it is no failure of the framework's.
    """
    results: dict[str, str] = sample.looked_up.setdefault("searches", {})
    damage: list[InputError] = []

    def search(method: Callable[..., str], *given: Any) -> str:
        arguments = [str(argument).strip() for argument in given]  # a model's code can pass anything
        key = f"{method.__name__}({', '.join(map(repr, arguments))})"
        if sample.source is None:
            return results.get(key, "This search is not in the recording.")
        try:
            results[key] = method(sample.source, *arguments)
        except BadArgumentError as error:
            results[key] = f"Error: {error}"
        except InputError as error:
            damage.append(error)
            raise
        return results[key]

    try:
        yield _tools(search)
    except InputError as error:
        damage.append(error)
    finally:
        if damage:
            raise UserFileError(str(damage[0]))


def _tools(search: Callable[..., str]) -> list[Callable[..., str]]:
    """Return the tools. Their names and docstrings are sent to the model, so an edit makes replays miss."""

    def search_cities(state: str) -> str:
        """List the cities of a state.

        Args:
            state: The state's full name, such as New York.
        """
        return search(Searches.cities, state)

    def search_flights(origin: str, destination: str, date: str) -> str:
        """List the flights between two cities on one day, with the price for one person.

        Args:
            origin: The city to leave.
            destination: The city to reach.
            date: The day, as YYYY-MM-DD.
        """
        return search(Searches.flights, origin, destination, date)

    def search_road(origin: str, destination: str, mode: str) -> str:
        """Give the duration, distance and cost of going from one city to another by road.

        Args:
            origin: The city to leave.
            destination: The city to reach.
            mode: Either self-driving or taxi.
        """
        return search(Searches.road, origin, destination, mode)

    def search_accommodations(city: str) -> str:
        """List a city's accommodations, with their price for one room and night, and their rules.

        Args:
            city: The city's name, without its state.
        """
        return search(Searches.places, "accommodations", city)

    def search_restaurants(city: str) -> str:
        """List a city's restaurants, with their cuisines and their cost for one person.

        Args:
            city: The city's name, without its state.
        """
        return search(Searches.places, "restaurants", city)

    def search_attractions(city: str) -> str:
        """List a city's attractions.

        Args:
            city: The city's name, without its state.
        """
        return search(Searches.places, "attractions", city)

    return [
        search_cities,
        search_flights,
        search_road,
        search_accommodations,
        search_restaurants,
        search_attractions,
    ]
