import asyncio
import socket
import threading
from contextlib import ExitStack, suppress

import pytest

from netselectd.lab.addresses import IPV4, SERVER
from netselectd.lab.network import Wire


class Bench:
    """One link, with servers that say whatever a test wants."""

    def __init__(self, lab, cleanup):
        self.lab, self.link, self.requests = lab, lab.uplink("a"), []
        self._cleanup = cleanup

    def run(self, coroutine):
        with self.lab.client.entered():
            return asyncio.run(coroutine)

    def serve(self, reply):
        """`reply` is bytes, or a function that writes to the connection. Returns the URL."""
        with self.lab.server.entered():
            listener = self._cleanup.enter_context(socket.create_server(("", 0)))
        self._cleanup.callback(listener.shutdown, socket.SHUT_RDWR)

        def answer():
            with suppress(OSError), listener.accept()[0] as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.requests.append(connection.recv(4096).decode("latin-1"))
                reply(connection) if callable(reply) else connection.sendall(reply)

        threading.Thread(target=answer, daemon=True).start()
        return f"http://{SERVER[IPV4]}:{listener.getsockname()[1]}/file"


@pytest.fixture
def make_bench(make_lab):
    with ExitStack() as cleanup:
        yield lambda **wire: Bench(make_lab([Wire("a", **wire)]), cleanup)
