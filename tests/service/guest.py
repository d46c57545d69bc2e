"""A booted Debian with the package, as its administrator would handle it."""

import json

from netselectd.lab import wait_for
from netselectd.lab.addresses import PORTAL_URL, PROBE_URL, SERVER_ADDRESSES

CONFIG = "/etc/netselectd/config.toml"
LAB_ENDPOINTS = f"""
probe.urls = ["{PROBE_URL}"]
health.targets = {json.dumps(SERVER_ADDRESSES)}
health.portal_url = "{PORTAL_URL}"
"""
# Sends traffic where route metrics would not, so that it depends on the daemon's steering.
PREFER_B = "links.a.metered = true\n"


class Guest:
    def __init__(self, lab, container, package):
        self.lab, self.container, self.package = lab, container, package
        self.run, self.attempt, self.write = container.run, container.attempt, container.write

    def configure(self, toml=""):
        self.write({CONFIG: LAB_ENDPOINTS + toml})

    def install(self, toml=""):
        self.configure(toml)
        self.container.install(self.package)
        assert self.show("NRestarts") == "0" and self.show("Result") == "success"

    def override(self, unit_settings):
        self.write({"/etc/systemd/system/netselectd.service.d/test.conf": unit_settings})
        self.run("systemctl daemon-reload")

    def show(self, name, unit="netselectd"):
        return self.run(f"systemctl show --value --property={name} {unit}")

    def journal(self):
        return self.run("journalctl --quiet --output=short-monotonic --unit=netselectd*")

    def link(self, name):
        status = self.attempt("netselectd status --json").stdout or '{"links": []}'
        return next((link for link in json.loads(status)["links"] if link["name"] == name), {})

    def wait_for_link(self, name):
        wait_for(lambda: self.lab.link_in_use() == name, what=f"traffic on {name}")

    def kill(self, signal="KILL"):
        self.run(f"systemctl kill --kill-whom=main --signal={signal} netselectd")

    def wait_for_successor(self, pid):
        def succeeded():
            return self.show("MainPID") not in (pid, "0") and self.show("SubState") == "running"

        wait_for(succeeded, 60, "another daemon")

    def wait_until_cleaned_up(self):
        def done():
            return self.show("ActiveState", "netselectd-cleanup") in ("inactive", "failed")

        wait_for(done, 60, "the cleanup")
        assert self.show("Result", "netselectd-cleanup") == "success"
