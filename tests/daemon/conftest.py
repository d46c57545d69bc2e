import pytest

from tests.daemon.support import PRIORITY, settle


@pytest.fixture
def start(make_lab):
    """A lab and a daemon that has settled on the first wire, and will keep to that order."""

    def start(wires, toml="", **options):
        lab = make_lab(wires, **options)
        daemon = lab.start_daemon(PRIORITY + toml)
        settle(lab, daemon, wires[0].name)
        return lab, daemon

    return start
