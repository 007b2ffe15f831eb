"""This module makes urllib3 send the password of agtrace's proxy, since it ignores one in a proxy's URL.

Generated clients, such as that of Kubernetes, hand it the proxy variable as it is. A Python that lacks
agtrace loads this file by its path, so it needs only the standard library of Python 3.9.
"""

from __future__ import annotations

import functools
import os
from base64 import b64encode
from typing import Any


def patch(pools: Any) -> None:
    """Patch `urllib3.poolmanager`."""
    initialise = pools.ProxyManager.__init__

    @functools.wraps(initialise)
    def initialise_with_password(manager: Any, *args: Any, **options: Any) -> None:
        initialise(manager, *args, **options)
        ours = pools.parse_url(os.environ.get("AGTRACE_PROXY", ""))
        if ours.auth and manager.proxy.auth == ours.auth:
            credentials = f"Basic {b64encode(ours.auth.encode()).decode()}"
            manager.proxy_headers = {**manager.proxy_headers, "Proxy-Authorization": credentials}
            manager.connection_pool_kw["_proxy_headers"] = manager.proxy_headers

    pools.ProxyManager.__init__ = initialise_with_password
