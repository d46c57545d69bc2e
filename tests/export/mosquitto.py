"""A real broker on loopback, and a subscriber to everything on it."""

import json
import socket
import subprocess
from collections import defaultdict
from contextlib import suppress

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from netselectd.lab import wait_for
from tests.export.support import free_port


class Mosquitto:
    """`port` is for the daemon, with any `guard` lines. The tests come in by an open one."""

    def __init__(self, directory, cleanup):
        self.port, self._open_port = free_port(), free_port()
        self._config = directory / "mosquitto.conf"
        self._cleanup = cleanup

    def start(self, guard="allow_anonymous true"):
        self._config.write_text(
            "user root\nper_listener_settings true\nset_tcp_nodelay true\n"
            f"listener {self.port} 127.0.0.1\n{guard}\n"
            f"listener {self._open_port} 127.0.0.1\nallow_anonymous true\n"
        )
        self.process = subprocess.Popen(["mosquitto", "-c", self._config])
        self._cleanup.enter_context(self.process)
        self._cleanup.callback(self.process.kill)
        wait_for(self._listens, what="mosquitto")
        return self.watch()

    def _listens(self):
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self._open_port)):
            return True

    def watch(self):
        watcher = Watcher(self._open_port)
        self._cleanup.callback(watcher.client.disconnect)
        return watcher


class Watcher:
    def __init__(self, port):
        self.seen = defaultdict(list)
        subscribed = []
        self.client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        self.client.on_subscribe = lambda *details: subscribed.append(details)
        self.client.on_message = lambda _, __, got: self.seen[got.topic].append(got.payload)
        self.client.connect("127.0.0.1", port)
        self.client.subscribe("#")
        self.client.loop_start()
        wait_for(lambda: subscribed)

    def send(self, topic, payload, retain=False):
        self.client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(30)

    def documents(self, topic, count=1):
        wait_for(lambda: len(self.seen[topic]) >= count, what=f"{count} on {topic}")
        return [json.loads(payload) for payload in self.seen[topic]]

    def expect(self, topic, payload):
        wait_for(lambda: self.seen[topic][-1:] == [payload], what=f"{payload} on {topic}")
