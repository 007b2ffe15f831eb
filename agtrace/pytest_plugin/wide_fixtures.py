"""This module says which fixtures of a wider scope than one test get runs of their own, and names those."""

import contextlib
import inspect
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest

from agtrace.cassettes.store import Store
from agtrace.errors import UsageError
from agtrace.pytest_plugin.marker import Marker, safe_name, store_beside
from agtrace.task_files.hashes import short_hash

_SETUP_METHOD = re.compile(r"_(?:xunit|unittest)_(setup_class|setup_module|setUpClass)_fixture_")
"""The name of the fixture through which pytest calls such a method, and its teardown."""
_ABSOLUTE_PATH = re.compile(r'"(?:/|[A-Z]:\\)')
_NO_PARAMETER = object()


@dataclass(frozen=True)
class WideFixture:
    """A WideFixture is one setting up of a fixture that several tests may share."""

    store: Store
    marker: Marker
    name: str
    is_setup_method: bool
    suffix: str
    """What tells it from the same fixture in another class or module, or with another parameter."""
    first_release_suffix: str
    """The same as 0.1.0 had it, which always went by the parameter's position."""

    def run_name(self, stage: str, *, is_forced: bool) -> str:
        """Return the name of the run for its `setup` or its `teardown`. A forced one gets today's name."""
        name, old = (
            safe_name(f"{self.name}.{stage}", end) for end in (self.suffix, self.first_release_suffix)
        )
        return old if self.has_run(old) and not (self.has_run(name) or is_forced) else name

    def has_run(self, name: str) -> bool:
        """Return whether a run of this name is recorded."""
        return self.store.folder(name).exists()


class WideFixtures:
    """WideFixtures know which of the selected tests that have runs use each fixture."""

    def __init__(self, tests: Iterable[pytest.Item]) -> None:
        self._users: defaultdict[tuple[object, str], list[pytest.Item]] = defaultdict(list)
        for test in tests:
            for node in test.listchain()[:-1]:
                for name in getattr(test, "fixturenames", ()):
                    self._users[node, name].append(test)

    def find(
        self, fixture: pytest.FixtureDef[Any], request: pytest.FixtureRequest, running: pytest.Item | None
    ) -> WideFixture | None:
        """Return the fixture that is being set up, or None if it gets no runs.

        `running` is the running test, if it has a run. Any other may set up a fixture for one that has.
        """
        if fixture.scope == "function" or not (test := running or self._first_user(fixture, request)):
            return None
        method = _SETUP_METHOD.match(fixture.argname)
        function = inspect.unwrap(getattr(fixture.func, "func", fixture.func))  # it may be a `partial`
        file = request.node.path if method else Path(inspect.getfile(function))
        if "site-packages" in file.parts or not (marker := _marker_for(request, test)):
            return None
        shared_by = request.node.nodeid if request.node.path != file or fixture.scope == "class" else ""
        position = str(getattr(request, "param_index", 0) or "")
        # Each test that passes parameters to the fixture counts their positions from zero.
        value = _digest(request.param) if fixture.params is None and hasattr(request, "param") else None
        name = method[1] if method else fixture.argname
        suffixes = shared_by + (value or position), shared_by + position
        return WideFixture(store_beside(file), marker, name, bool(method), *suffixes)

    def _first_user(
        self, fixture: pytest.FixtureDef[Any], request: pytest.FixtureRequest
    ) -> pytest.Item | None:
        parameter = getattr(request, "param", _NO_PARAMETER)
        for test in self._users.get((request.node, fixture.argname), ()):
            given = test.callspec.params if hasattr(test, "callspec") else {}
            own = given.get(fixture.argname, _NO_PARAMETER)
            if own is parameter or repr(own) == repr(parameter):
                return test
        return None


def _marker_for(request: pytest.FixtureRequest, test: pytest.Item) -> Marker | None:
    """Return the test's marker with the limits of its class or module. Its own would depend on the order."""
    with contextlib.suppress(UsageError):  # the test itself fails with it
        shared = Marker.of(
            request.node if request.scope == "class" else test.getparent(pytest.Module) or test
        )
        limits = {name: getattr(shared, name) for name in ("max_tokens", "max_calls", "max_cost")}
        return replace(Marker.of(test), **limits)
    return None


def _digest(parameter: object) -> str | None:
    """Return a digest of a parameter, or None if it may be another in the next process or checkout."""
    from agtrace.redaction.redactor import Redactor

    try:
        text = Redactor.from_environment().text(json.dumps(parameter))  # so that any key will do
    except (TypeError, ValueError):
        return None
    return None if _ABSOLUTE_PATH.search(text) else f"={short_hash(text.encode())[:8]}"
