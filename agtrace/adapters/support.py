"""This module lists what each framework can do, from its adapter's declarations. It imports no framework."""

from dataclasses import dataclass
from importlib import metadata
from typing import Literal

from agtrace.adapters.protocol import API_LIMITATIONS, Adapter, ApiName, Feature

Support = Literal["yes", "partly", "no", "unknown"]
"""`partly` means not with every model or job. `unknown` means that the adapter does not say."""


@dataclass(frozen=True)
class FrameworkSupport:
    """FrameworkSupport is what one framework can do, and what must be installed first."""

    name: str
    adapter: Adapter

    def missing_packages(self, api: ApiName | None = None) -> list[str]:
        """Return the packages that are not installed, of those that it needs in any case or for this API."""
        return [name for name in self.adapter.packages_on(api) if not any(metadata.distributions(name=name))]

    def supports(self, feature: Feature, api: ApiName) -> Support:
        """Return whether a job that needs the feature can be done on one of the framework's APIs."""
        found = [each for each in self.adapter.limitations_on(api) if each.feature == feature]
        if any(not each.error for each in found):
            return "no"
        if any(each not in API_LIMITATIONS for each in found):  # what some models refuse is not its fault
            return "partly"
        return "unknown" if self.adapter.limitations is None else "yes"
