"""Importing one part of a library without the rest, which would cost the daemon megabytes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec, module_from_spec


@contextmanager
def left_empty(module: str) -> Iterator[None]:
    """Within the block, a module's own code is not run. A package's submodules still load."""
    spec = None if module in sys.modules else find_spec(module)
    if spec:
        sys.modules[module] = module_from_spec(spec)
    try:
        yield
    finally:
        if spec:  # whoever imports it later gets all of it
            del sys.modules[module]
