from contextlib import ExitStack

import pytest

from netselectd.lab.network import Lab

LABS = pytest.StashKey[list[Lab]]()


@pytest.fixture
def make_lab(request):
    """Builds labs that last until the test ends: `make_lab([Wire("a"), Wire("b")], lan=True)`."""
    labs = request.node.stash.setdefault(LABS, [])
    with ExitStack() as cleanup:

        def make(wires, **options):
            labs.append(cleanup.enter_context(Lab(wires, **options)))
            return labs[-1]

        yield make


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when != "teardown":
        for lab in item.stash.get(LABS, []):
            report.sections += [("daemon log", daemon.log()) for daemon in lab.daemons]
    return report
