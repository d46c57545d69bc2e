"""Faults that long runs found, each brought about directly."""

import asyncio

from netselectd.core.actions import Check, Method, Outcome
from netselectd.lab.addresses import IPV4, SERVER
from netselectd.lab.network import Wire
from netselectd.probe.liveness import check


def test_a_check_whose_lease_has_just_ended_is_lost(make_lab):
    lab = make_lab([Wire("a", ipv4=False)])
    link = lab.uplink("a")
    for method in Method:
        with lab.client.entered():
            result = asyncio.run(check(link, Check("a", IPV4, method, SERVER[IPV4]), 443))
        assert result.outcome is Outcome.LOST
