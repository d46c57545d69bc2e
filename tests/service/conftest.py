from contextlib import ExitStack

import pytest

from netselectd.lab.network import Wire
from tests.rig.container import Container
from tests.rig.tree import debian_package, debian_tree, dependencies
from tests.service.guest import Guest

GUEST = pytest.StashKey[Guest]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when != "teardown" and GUEST in item.stash:
        report.sections.append(("journal", item.stash[GUEST].journal()))
    return report


def pytest_collection_modifyitems(items):
    for item in items:
        if "boot" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.timeout(600))  # the first one builds a Debian tree


@pytest.fixture(scope="session")
def package():
    return debian_package()


@pytest.fixture
def boot(request, make_lab, package):
    """Boots Debian with uplinks a and b, of which route metrics prefer a. Installs nothing yet."""
    with ExitStack() as cleanup:

        def boot(*extra_packages):
            tree = debian_tree([*dependencies(package), *extra_packages])
            lab = make_lab([Wire("a", rate=20e6), Wire("b", rate=20e6)])
            guest = Guest(lab, cleanup.enter_context(Container(tree, lab.client)), package)
            request.node.stash[GUEST] = guest
            return guest

        yield boot
