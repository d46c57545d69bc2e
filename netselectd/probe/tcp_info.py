"""What the kernel knows of a connection. Unlike our own reads, it is never late or buffered."""

import socket
import struct
from typing import NamedTuple

# The fields that we use of `struct tcp_info` in linux/tcp.h, as it has been since Linux 5.4.
_LAYOUT = struct.Struct("=20x I 68x I 32x Q I I 4x I I 44x Q 16x I")
_HEADERS = {socket.AF_INET: 66, socket.AF_INET6: 86}  # Ethernet, IP, and TCP with timestamps


class TcpInfo(NamedTuple):
    segment_size: int
    data_round_trip_us: int
    bytes_received: int
    segments_out: int
    segments_in: int
    least_round_trip_us: int
    data_segments_in: int
    bytes_sent: int
    out_of_order: int


class Meter:
    """Counts one connection's bytes as the device does, headers included."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock.dup()  # asyncio closes its own at the first error
        self._header = _HEADERS[sock.family]
        self.info = TcpInfo(*_LAYOUT.unpack(bytes(_LAYOUT.size)))
        self.arrived = 0

    def update(self) -> None:
        raw = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAYOUT.size)
        before, self.info = self.info, TcpInfo(*_LAYOUT.unpack(raw))
        segments = self.info.data_segments_in - before.data_segments_in
        if self.info.out_of_order:  # bytes_received stands still behind a lost packet
            payload = segments * self.info.segment_size
        else:
            payload = self.info.bytes_received - before.bytes_received
        self.arrived += payload + segments * self._header

    @property
    def both_ways(self) -> int:
        info = self.info
        bare = info.segments_out + info.segments_in - info.data_segments_in
        return self.arrived + info.bytes_sent + bare * self._header

    def close(self) -> None:
        self.update()
        self._socket.close()
