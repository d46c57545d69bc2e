"""The configuration file's tables. Every key is optional."""

import re
import unicodedata
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from netselectd.core.endpoints import PUBLIC_PROBE_URL
from netselectd.core.engine_settings import EngineSettings, matches
from netselectd.export.settings import ControlSettings, HookSettings, MetricsSettings, MqttSettings
from netselectd.settings import AbsolutePath, Duration, Rate, Section, Share, Size, setting
from netselectd.toml_file import DEFAULT_RUNTIME_DIR
from netselectd.units import format_duration

# A socket's path holds 107 bytes, and the control socket's own name needs some of them.
_LONGEST_RUNTIME_DIR = 94


def _web_address(url: str) -> str:
    url = url.strip()
    if not re.fullmatch("[!-~]*", url):
        raise ValueError("write the address in ASCII with no spaces; a space is %20")
    try:
        parts = urlsplit(url)
        is_whole = bool((parts.hostname or "").encode("idna")) and parts.port != 0
    except ValueError:
        raise ValueError("the address has a malformed host or port") from None
    if parts.scheme not in ("http", "https") or not is_whole:
        raise ValueError('write a whole address, such as "http://example.net/path"')
    if "@" in parts.netloc:
        raise ValueError("take the user name and password out of the address: they are never sent")
    return url


def _probe_url(url: str) -> str:
    if re.search("[{}]", url.replace("{bytes}", "")):
        raise ValueError("the only placeholder is {bytes}")
    return _web_address(url)


def _portal_url(url: str) -> str:
    if not url:
        return url
    url = _web_address(url)
    if urlsplit(url).scheme != "http":
        raise ValueError("use http://, as a captive portal cannot answer in place of an HTTPS site")
    return url


def _target(value: object) -> IPv4Address | IPv6Address:
    try:
        address = ip_address(str(value).strip())
    except ValueError:
        raise ValueError(
            'write an IP address in quotes, such as "9.9.9.9", with no name, port or prefix'
        ) from None
    if address.is_unspecified or address.is_multicast or address.is_link_local:
        raise ValueError(f"{address} is not a host beyond the link, so it would prove nothing")
    return address


class ProbeSettings(Section):
    """How throughput is measured, and what that may cost."""

    urls: tuple[Annotated[str, AfterValidator(_probe_url)], ...] = setting(
        (PUBLIC_PROBE_URL,),
        "HTTP or HTTPS addresses to download from: an endpoint with `{bytes}`, or any "
        "large file. With none, only your own traffic is measured.",
    )
    max_bytes: Size = setting("10 MB", "The most that one probe downloads.", ge=100_000)
    traffic_share: Share = setting("2%", "Probes may add this share to your own traffic.")
    idle_per_day: Size = setting(
        "25 MB", "What probes may use in a day with no traffic. Nothing on battery."
    )


class HealthSettings(Section):
    """How a dead link is told from a live one."""

    targets: tuple[Annotated[IPv4Address | IPv6Address, BeforeValidator(_target)], ...] = setting(
        ("1.1.1.1", "8.8.8.8", "9.9.9.9", "2606:4700:4700::1111", "2001:4860:4860::8888"),
        "Addresses to check by ping, TCP and DNS. One answer is enough.",
        max_length=16,
    )
    tcp_port: int = setting(443, "The port of the TCP check.", ge=1, le=65535)
    portal_url: Annotated[str, AfterValidator(_portal_url)] = setting(
        "http://cp.cloudflare.com/generate_204",
        "An HTTP address that answers 204, to find captive portals. Empty for none.",
    )
    down_after: Duration = setting(
        "20s", "How long a link is silent before its connections are ended.", gt=0
    )
    hold_down: Duration = setting("5s", "How long a failed link must work before it is used again.")
    max_hold_down: Duration = setting(
        "10m", "The hold-down grows with repeated failures, up to this."
    )

    @model_validator(mode="after")
    def _hold_down_fits(self) -> Self:
        if self.hold_down > self.max_hold_down:
            raise ValueError(
                f"hold_down ({format_duration(self.hold_down)}) is longer than max_hold_down "
                f"({format_duration(self.max_hold_down)}); lower the first or raise the second"
            )
        return self


class QualitySettings(Section):
    """How loss and latency discount a link's rate."""

    good_latency: Duration = setting("100ms", "Round trips up to this cost nothing.", le=5)
    latency_halving: Duration = setting(
        "100ms", "Each such step of further latency halves a link's worth.", gt=0, le=5
    )
    good_loss: Share = setting("2%", "Loss up to this share costs nothing.")
    loss_halving: Share = setting(
        "4%", "Each such step of further loss halves a link's worth.", gt=0
    )


class MeteredSettings(Section):
    """When links that cost money are used."""

    usable_rate: Rate = setting(
        "5 Mbit/s", "An unmetered link that delivers this is never left for speed."
    )
    daily_allowance: Size = setting(
        "200 MB", "What metered links may carry in a day while a slow free link works."
    )
    drain: Duration = setting(
        "30s", "Fast flows on a metered link are ended this long after it is left."
    )
    spare_bytes: Size = setting(
        "30 MB", "What slow flows, such as a call, may use after the drain."
    )
    spare_for: Duration = setting("1h", "How long slow flows may stay after the drain.")


class LinkSettings(Section):
    """One link, or several. Where tables overlap, a later one wins key by key."""

    ssid: str | None = setting(None, "Match only while on this Wi-Fi network.", min_length=1)
    device: str | None = setting(
        None, "Match only this device, by the identity that `doctor` prints.", min_length=1
    )
    uplink: bool | None = setting(
        None, "`false` leaves the device alone. `true` accepts a tunnel or ppp device."
    )
    metered: bool | None = setting(None, "Whether it costs money. Detected if unset.")
    monthly_cap: Size | None = setting(None, "Its data plan, both directions together.")
    billing_day: int = setting(1, "The day on which the plan starts again.", ge=1, le=31)
    at_cap: Literal["stop", "last-resort"] = setting(
        "stop", "At the cap it carries nothing, or only when no other link works."
    )
    failback: Literal["soft", "hard"] = setting(
        "soft", "`hard` ends its connections as soon as it is left, which suits SIP."
    )

    @field_validator("monthly_cap")
    @classmethod
    def _cap_is_not_zero(cls, cap: int | None) -> int | None:
        if cap == 0:
            raise ValueError("0 could mean no cap or no data; for no cap, leave the key out")
        return cap

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.uplink is False and self.monthly_cap is not None:
            raise ValueError(
                "monthly_cap is not kept on a device that uplink = false leaves alone; "
                "remove one of them"
            )
        if self.uplink is not None and self.ssid is not None:
            raise ValueError(
                "uplink applies to a device on every network; move it to a table without ssid"
            )
        return self


def _as_typed(ssid: str) -> str:
    """A phone names its hotspot with a curly apostrophe, and its owner types a straight one."""
    return unicodedata.normalize("NFKC", ssid).replace("\u2019", "'")


class Config(Section):
    state_dir: AbsolutePath = setting(
        "/var/lib/netselectd", "Where learned rates and data usage are kept."
    )
    runtime_dir: AbsolutePath = setting(
        DEFAULT_RUNTIME_DIR, "Holds the control socket, the lock and the undo journal."
    )
    record: AbsolutePath | None = setting(
        None, "Record the links' rates to this CSV file, for `simulate`."
    )
    engine: EngineSettings = Field(default_factory=EngineSettings)
    probe: ProbeSettings = Field(default_factory=ProbeSettings)
    health: HealthSettings = Field(default_factory=HealthSettings)
    quality: QualitySettings = Field(default_factory=QualitySettings)
    metered: MeteredSettings = Field(default_factory=MeteredSettings)
    control: ControlSettings = Field(default_factory=ControlSettings)
    metrics: MetricsSettings = Field(default_factory=MetricsSettings)
    mqtt: MqttSettings = Field(default_factory=MqttSettings)
    hooks: HookSettings = Field(default_factory=HookSettings)
    links: dict[str, LinkSettings] = Field(
        default_factory=dict,
        description="By interface name or glob. With `ssid` or `device`, the name is only a label.",
    )

    @field_validator("runtime_dir")
    @classmethod
    def _socket_fits(cls, directory: Path) -> Path:
        if len(bytes(directory)) > _LONGEST_RUNTIME_DIR:
            raise ValueError(
                f"a socket's path is limited; use one of at most {_LONGEST_RUNTIME_DIR} bytes"
            )
        return directory

    def tables_for(self, name: str, device_id: str = "", ssid: str | None = None) -> list[str]:
        """The names of the `[links]` tables that match a link, in the file's order."""

        def applies(pattern: str, table: LinkSettings) -> bool:
            if table.ssid is None and table.device is None:
                return matches(name, pattern)
            on_network = table.ssid is None or _as_typed(table.ssid) == _as_typed(ssid or "")
            return on_network and (table.device or device_id).lower() == device_id.lower()

        return [pattern for pattern, table in self.links.items() if applies(pattern, table)]

    def link(self, name: str, device_id: str = "", ssid: str | None = None) -> LinkSettings:
        """All the tables that match a link, merged."""
        merged = LinkSettings()
        for pattern in self.tables_for(name, device_id, ssid):
            merged = merged.model_copy(update=self.links[pattern].model_dump(exclude_unset=True))
        return merged
