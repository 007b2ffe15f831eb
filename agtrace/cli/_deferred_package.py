"""This module imports some modules of a package without the cost of all that its `__init__` imports.

This changes `sys.modules`, so it is for agtrace's own process, and never for a program that imports agtrace.
"""

import importlib.util
import pkgutil
import sys
import threading
from typing import Any


def defer_init(name: str) -> None:
    """Make a package importable at no cost. Its `__init__` runs when a name that it lacks is first used.

    So anyone else in the process who imports the package finds it whole. One that is imported is left alone.
    The `__init__` must only define names, and none that is also the name of one of its modules.
    """
    if name in sys.modules or not (spec := importlib.util.find_spec(name)) or not (loader := spec.loader):
        return
    package, lock, has_started = importlib.util.module_from_spec(spec), threading.RLock(), False
    submodules = {module.name for module in pkgutil.iter_modules(spec.submodule_search_locations or [])}

    def attribute(key: str) -> Any:
        nonlocal has_started
        if not has_started and key in submodules:  # as for `from . import sibling` in one of them
            return importlib.import_module(f"{name}.{key}")
        with lock:
            if not has_started:
                has_started = True
                loader.exec_module(package)
        if key not in vars(package):
            raise AttributeError(f"module {name!r} has no attribute {key!r}")
        return vars(package)[key]

    vars(package)["__getattr__"] = attribute
    sys.modules.setdefault(name, package)
