"""The name of the Wi-Fi network that a device is on, straight from the kernel."""

import socket
import struct

NETLINK_GENERIC = 16
NLM_F_REQUEST = 1
NLMSG_ERROR = 2
GENL_ID_CTRL = 16
CTRL_CMD_GETFAMILY = 3
CTRL_ATTR_FAMILY_ID = 1
CTRL_ATTR_FAMILY_NAME = 2
NL80211_CMD_GET_INTERFACE = 5
NL80211_ATTR_IFINDEX = 3
NL80211_ATTR_SSID = 52

HEADER = struct.Struct("=IHHIIBBxx")  # netlink's and generic netlink's
ATTRIBUTE = struct.Struct("=HH")


def ssid_text(ssid: bytes) -> str | None:
    """An SSID is any 32 bytes. What would not print is spelled as an escape."""
    text = ssid.decode(errors="backslashreplace")
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text) or None


def read_ssid(index: int) -> str | None:
    try:
        if family := family_id("nl80211"):
            device = struct.pack("=I", index)
            answer = _ask(family, NL80211_CMD_GET_INTERFACE, NL80211_ATTR_IFINDEX, device)
            return ssid_text(answer.get(NL80211_ATTR_SSID, b""))
    except OSError:
        pass
    return None


def family_id(name: str) -> int | None:
    answer = _ask(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_NAME, name.encode() + b"\0")
    return struct.unpack("=H", answer[CTRL_ATTR_FAMILY_ID])[0] if answer else None


def _ask(family: int, command: int, attribute: int, value: bytes) -> dict[int, bytes]:
    """The attributes of the answer, which the kernel has queued by the time that send returns."""
    body = ATTRIBUTE.pack(ATTRIBUTE.size + len(value), attribute) + value
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as sock:
        sock.send(
            HEADER.pack(HEADER.size + len(body), family, NLM_F_REQUEST, 1, 0, command, 1) + body
        )
        reply = sock.recv(16384, socket.MSG_DONTWAIT)
    end, kind, *_ = HEADER.unpack_from(reply)
    attributes = {}
    offset = HEADER.size
    while kind != NLMSG_ERROR and offset < end:
        length, number = ATTRIBUTE.unpack_from(reply, offset)
        attributes[number] = reply[offset + ATTRIBUTE.size : offset + length]
        offset += (length + 3) & ~3
    return attributes
