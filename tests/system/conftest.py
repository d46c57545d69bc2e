"""Booting is slow, so the tests of one machine share it. Each settles it before it starts."""

import pytest

from netselectd.lab.network import Lab
from tests.system import laptop as laptops
from tests.system import router as routers
from tests.system.system import System


def pytest_collection_modifyitems(items):
    for item in items:
        if {"booted_laptop", "booted_router"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.timeout(1800))  # the first one builds a Debian tree


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed:
        systems = {value for value in item.funcargs.values() if isinstance(value, System)}
        report.sections += [("the guest", system.report()) for system in systems]
    return report


@pytest.fixture(scope="module")
def booted_laptop():
    with Lab(laptops.WIRES) as lab:
        system = laptops.Laptop(lab)
        system.start()
        yield system


@pytest.fixture(scope="module")
def booted_router():
    with Lab(routers.WIRES, lan=True) as lab:
        system = routers.Router(lab)
        system.start()
        yield system


@pytest.fixture
def laptop(booted_laptop):
    booted_laptop.settle()
    yield booted_laptop
    assert not booted_laptop.troubles()


@pytest.fixture
def router(booted_router):
    booted_router.settle()
    yield booted_router
    assert not booted_router.troubles()
