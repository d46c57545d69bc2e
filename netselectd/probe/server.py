"""The endpoint behind `netselectd serve`: bytes to measure with, and a 204 to find portals."""

import asyncio
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import parse_qs

import h11

MAX_DOWNLOAD = 10**9
MAX_CLIENTS = 256
_PATIENCE = 10  # for a request to arrive, and for each block to be taken
_BLOCK = os.urandom(2**16)  # random, so that nothing on the way can compress it


@dataclass(frozen=True)
class Reply:
    status: HTTPStatus
    length: int = 0
    body: Iterable[bytes] = ()
    headers: Sequence[tuple[str, str]] = ()

    @classmethod
    def text(cls, status: HTTPStatus, message: str) -> "Reply":
        body = f"{message}\n".encode()
        return cls(status, len(body), [body], [("Content-Type", "text/plain")])


def noise(size: int) -> Iterator[bytes]:
    for sent in range(0, size, len(_BLOCK)):
        yield _BLOCK[: size - sent]


def probe_site(target: str) -> Reply:
    path, _, query = target.partition("?")
    if path == "/generate_204":
        return Reply(HTTPStatus.NO_CONTENT)
    if path != "/__down":
        return Reply.text(HTTPStatus.NOT_FOUND, "Ask for /__down?bytes=N or /generate_204.")
    size = parse_qs(query).get("bytes", [""])[0]
    if not re.fullmatch("[0-9]{1,10}", size) or int(size) > MAX_DOWNLOAD:
        return Reply.text(HTTPStatus.BAD_REQUEST, f"bytes must be from 0 to {MAX_DOWNLOAD}.")
    binary = [("Content-Type", "application/octet-stream")]
    return Reply(HTTPStatus.OK, int(size), noise(int(size)), binary)


class WebServer:
    """A handler for `asyncio.start_server` that answers one GET on each connection."""

    def __init__(self, site: Callable[[str], Reply] = probe_site) -> None:
        self._site = site
        self._places = asyncio.Semaphore(MAX_CLIENTS)

    async def __call__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Probes hang up as soon as they know enough, and TCP checks before they say a word.
        # Python 3.11 prints a traceback for each handler that ends cancelled, as at a shutdown.
        with closing(writer), suppress(OSError, h11.RemoteProtocolError, asyncio.CancelledError):
            if not self._places.locked():
                async with self._places:
                    await self._answer(reader, writer)

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        http = h11.Connection(h11.SERVER)
        async with asyncio.timeout(_PATIENCE):
            while (request := http.next_event()) is h11.NEED_DATA:
                http.receive_data(await reader.read(4096))
        if not isinstance(request, h11.Request):
            return
        if request.method == b"GET":
            reply = self._site(request.target.decode("latin-1"))
        else:
            reply = Reply(HTTPStatus.METHOD_NOT_ALLOWED, headers=[("Allow", "GET")])
        headers = [*reply.headers, ("Cache-Control", "no-store"), ("Connection", "close")]
        if reply.status != HTTPStatus.NO_CONTENT:
            headers.append(("Content-Length", str(reply.length)))
        head = h11.Response(status_code=reply.status, reason=reply.status.phrase, headers=headers)
        writer.write(http.send(head))
        writer.transport.set_write_buffer_limits(0)  # so closing never waits on a stalled client
        try:
            for block in reply.body:
                writer.write(block)
                async with asyncio.timeout(_PATIENCE):
                    await writer.drain()
                await asyncio.sleep(0)  # drain() does not yield while a fast client keeps up
        except TimeoutError:
            writer.transport.abort()
