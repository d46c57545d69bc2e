"""The configuration file's tables. Every key is optional."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from pydantic import Field, HttpUrl, IPvAnyAddress

from netselectd.core.engine_settings import EngineSettings
from netselectd.export.settings import ControlSettings, HookSettings, MetricsSettings, MqttSettings
from netselectd.settings import Duration, Rate, Section, Size, setting

PUBLIC_PROBE_URL = "https://speed.cloudflare.com/__down?bytes={bytes}"


class ProbeSettings(Section):
    """How throughput is measured, and what that may cost."""

    urls: tuple[str, ...] = setting(
        (PUBLIC_PROBE_URL,),
        "HTTP or HTTPS addresses to download from: an endpoint with `{bytes}`, or any "
        "large file. With none, only your own traffic is measured.",
    )
    max_bytes: Size = setting("10 MB", "The most that one probe downloads.", ge=100_000)
    traffic_share: float = setting(
        0.02, "Probes may add this share to your own traffic.", ge=0, le=1
    )
    idle_per_day: Size = setting(
        "25 MB", "What probes may use in a day with no traffic. Nothing on battery."
    )


class HealthSettings(Section):
    """How a dead link is told from a live one."""

    targets: tuple[IPvAnyAddress, ...] = setting(
        ("1.1.1.1", "8.8.8.8", "9.9.9.9", "2606:4700:4700::1111", "2001:4860:4860::8888"),
        "Addresses to check by ping, TCP and DNS. One answer is enough.",
        max_length=16,
    )
    tcp_port: int = setting(443, "The port of the TCP check.", ge=1, le=65535)
    portal_url: HttpUrl | Literal[""] = setting(
        "http://cp.cloudflare.com/generate_204",
        "An HTTP address that answers 204, to find captive portals. Empty for none.",
    )
    down_after: Duration = setting(
        "20s", "How long a link is silent before its connections are ended."
    )
    hold_down: Duration = setting("5s", "How long a failed link must work before it is used again.")
    max_hold_down: Duration = setting(
        "10m", "The hold-down grows with repeated failures, up to this."
    )


class QualitySettings(Section):
    """How loss and latency discount a link's rate."""

    good_latency: Duration = setting("100ms", "Round trips up to this cost nothing.")
    latency_halving: Duration = setting(
        "100ms", "Each such step of further latency halves a link's worth.", gt=0
    )
    good_loss: float = setting(0.02, "Loss up to this share costs nothing.", ge=0, le=1)
    loss_halving: float = setting(
        0.04, "Each such step of further loss halves a link's worth.", gt=0, le=1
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

    ssid: str | None = setting(None, "Match only while on this Wi-Fi network.")
    device: str | None = setting(
        None, "Match only this device, by the identity that `doctor` prints."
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


class Config(Section):
    state_dir: Path = setting("/var/lib/netselectd", "Where learned rates and data usage are kept.")
    runtime_dir: Path = setting(
        "/run/netselectd", "Holds the control socket, the lock and the undo journal."
    )
    record: Path | None = setting(None, "Record the links' rates to this CSV file, for `simulate`.")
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

    def link(self, name: str, device_id: str = "", ssid: str | None = None) -> LinkSettings:
        """All the tables that match a link, merged."""
        merged = LinkSettings()
        for pattern, table in self.links.items():
            if table.ssid is None and table.device is None:
                matches = pattern == name or fnmatchcase(name, pattern)
            else:
                matches = table.ssid in (None, ssid) and table.device in (None, device_id)
            if matches:
                merged = merged.model_copy(update=table.model_dump(exclude_unset=True))
        return merged
