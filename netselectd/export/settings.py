"""The `[control]`, `[metrics]`, `[mqtt]` and `[hooks]` tables."""

from netselectd.settings import Section, setting


class ControlSettings(Section):
    """Who may command the daemon."""

    group: str | None = setting(None, "Members may run `use`, `auto` and `probe`.")


class MetricsSettings(Section):
    """The Prometheus endpoint and the status page."""

    listen: str = setting("127.0.0.1:9477", "Address and port. Empty for none.")


class MqttSettings(Section):
    """Events and state over MQTT."""

    host: str | None = setting(None, "The broker. MQTT is off without one.")


class HookSettings(Section):
    """Programs of your own, run when something changes."""
