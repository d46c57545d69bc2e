"""Prometheus scrapes the real daemon in the lab, and is asked what Grafana would ask."""

import json
import re
from contextlib import closing
from http.client import HTTPConnection
from string import Template
from urllib.parse import urlencode

from netselectd.lab import wait_for
from netselectd.lab.network import Wire
from tests.export.support import CONFIG

DASHBOARD = json.loads((CONFIG / "dashboard.json").read_text())
DAEMON = "127.0.0.1:9477"
VARIABLES = {"instance": DAEMON, "__range": "1h", "__rate_interval": "1m"}


def ask(namespace, path, **parameters):
    """Prometheus's answer, or None while it is starting."""
    with closing(HTTPConnection("127.0.0.1", 9090, timeout=30)) as prometheus:
        try:
            with namespace.entered():
                prometheus.request("GET", f"/api/v1/{path}?{urlencode(parameters)}")
        except ConnectionRefusedError:
            return None
        response = prometheus.getresponse()
        return None if response.status == 503 else json.load(response)["data"]


def test_every_panel_has_data(make_lab, tmp_path):
    lab = make_lab([Wire("a", rate=5e6), Wire("b", rate=20e6), Wire("lte", rate=10e6)])
    daemon = lab.start_daemon('[links.lte]\nmetered = true\nmonthly_cap = "5 GB"')
    settings = {
        "global": {"scrape_interval": "1s"},
        "rule_files": [str(CONFIG / "alerts.yml")],
        "scrape_configs": [{"job_name": "netselectd", "static_configs": [{"targets": [DAEMON]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    lab.client.popen(
        [
            "prometheus",
            f"--config.file={tmp_path}/prometheus.yml",
            f"--storage.tsdb.path={tmp_path}/data",
            "--web.listen-address=127.0.0.1:9090",
        ]
    )

    def has_data(query):
        answer = ask(lab.client, "query", query=Template(query).substitute(VARIABLES))
        return answer and answer["result"]

    for panel in DASHBOARD["panels"]:
        for query in [target["expr"] for target in panel["targets"]]:
            wait_for(lambda query=query: has_data(query), 60, f"data from {query}")

    hosts = DASHBOARD["templating"]["list"][-1]["query"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", hosts).groups()
    assert ask(lab.client, f"label/{label}/values", **{"match[]": metric}) == [DAEMON]

    lab.pull_cable(wait_for(lambda: daemon.status()["active"]))
    wait_for(lambda: has_data('increase(netselectd_handoffs_total{reason="failure"}[1h]) > 0'))
    lab.client.run("promtool check metrics", input=daemon.metrics())
