"""pyroute2's rtnetlink client, without the rest of that library.

The package's `__init__` imports all that it offers, from SQLite to Wi-Fi, which would cost a tenth
of the daemon's memory. So an empty package stands in for it while two of its modules are imported.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec, module_from_spec

__all__ = ["AsyncIPRoute", "NetlinkError"]


@contextmanager
def _left_empty(package: str) -> Iterator[None]:
    spec = None if package in sys.modules else find_spec(package)
    if spec:
        sys.modules[package] = module_from_spec(spec)
    try:
        yield
    finally:
        if spec:  # whoever imports the package later gets all of it
            del sys.modules[package]


with _left_empty("pyroute2"):
    from pyroute2.iproute import AsyncIPRoute
    from pyroute2.netlink.exceptions import NetlinkError
