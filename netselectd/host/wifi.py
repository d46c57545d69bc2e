"""The name of the Wi-Fi network that a device is on, straight from the kernel."""

import struct
from contextlib import closing

from netselectd.export.text import printable
from netselectd.kernel.netlink import Channel, attribute, attributes

NETLINK_GENERIC = 16
GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_ID, CTRL_ATTR_FAMILY_NAME = 16, 3, 1, 2
NL80211_CMD_GET_INTERFACE, NL80211_ATTR_IFINDEX, NL80211_ATTR_SSID = 5, 3, 52
HEADER = struct.Struct("=BBxx")  # the command and a version


def ssid_text(ssid: bytes) -> str | None:
    """An SSID is any 32 bytes. What would not print is spelled as an escape."""
    return printable(ssid.decode(errors="surrogateescape")) or None


def read_ssid(index: int) -> str | None:
    try:
        device = attribute(NL80211_ATTR_IFINDEX, index)
        answer = _ask(family_id("nl80211"), NL80211_CMD_GET_INTERFACE, device)
    except OSError:
        return None
    return ssid_text(answer.get(NL80211_ATTR_SSID, b""))


def family_id(name: str) -> int:
    question = attribute(CTRL_ATTR_FAMILY_NAME, name.encode() + b"\0")
    answer = _ask(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, question)
    return int(struct.unpack("=H", answer[CTRL_ATTR_FAMILY_ID])[0])


def _ask(family: int, command: int, question: bytes) -> dict[int, bytes]:
    with closing(Channel(NETLINK_GENERIC)) as channel:
        [reply] = channel.ask(family, HEADER.pack(command, 1) + question)
    return attributes(reply, HEADER.size)
