from contextlib import closing

import pytest

from netselectd.lab.namespace import Namespace
from tests.export.conftest import exporters, source, web_port

__all__ = ["exporters", "source", "web_port"]


@pytest.fixture
def machine(tmp_path):
    """A network namespace with no cables, which the test's own thread is in."""
    with closing(Namespace(tmp_path / "resolv.conf")) as machine, machine.entered():
        yield machine
