"""Starts the exporters, restarts those whose settings change, and passes notices to them."""

import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack

from netselectd.config import Config
from netselectd.core.links import Reason
from netselectd.core.snapshot import FamilyChanged, Handoff, Notice
from netselectd.errors import UserError
from netselectd.export.control import serve_control
from netselectd.export.hooks import run_hooks
from netselectd.export.mqtt import publish_mqtt
from netselectd.export.settings import HookSettings
from netselectd.export.source import Source
from netselectd.export.web import serve_metrics
from netselectd.units import format_family

log = logging.getLogger(__name__)

Listener = Callable[[Notice], None]
Exporter = AbstractAsyncContextManager[Listener | None]

# Moving between these is everyday business, and a switch has its own line.
_WELL = {Reason.ACTIVE, Reason.PINNED, Reason.SLOWER, Reason.STANDBY, Reason.METERED}


class Observers:
    def __init__(self, source: Source, *, dry_run: bool) -> None:
        self._source = source
        self._dry_run = dry_run
        self._config: Config | None = None
        self._running: dict[str, AsyncExitStack] = {}
        self._listeners: dict[str, Listener | None] = {}

    async def configure(self, config: Config) -> None:
        """All or nothing: if an exporter refuses its settings, the old ones are back in force."""
        before = self._config
        tables = [
            table
            for table in ("control", "metrics", "hooks", "mqtt")
            if before is None or getattr(before, table) != getattr(config, table)
        ]
        for count, table in enumerate(tables, start=1):
            try:
                await self._restart(table, config)
            except UserError:
                for touched in tables[:count] if before else ():
                    assert before
                    await self._restart(touched, before)
                raise
        self._config = config

    async def close(self) -> None:
        for running in self._running.values():
            await running.aclose()

    def announce(self, notice: Notice) -> None:
        self._log(notice)
        for listener in self._listeners.values():
            if listener:
                listener(notice)

    async def _restart(self, table: str, config: Config) -> None:
        running = self._running.setdefault(table, AsyncExitStack())
        self._listeners[table] = None
        await running.aclose()
        self._listeners[table] = await running.enter_async_context(self._exporter(table, config))

    def _exporter(self, table: str, config: Config) -> Exporter:
        match table:
            case "control":
                return serve_control(config.runtime_dir, config.control, self._source)
            case "metrics":
                return serve_metrics(config.metrics, self._source)
            case "hooks":
                return run_hooks(HookSettings() if self._dry_run else config.hooks, self._source)
            case _:
                return publish_mqtt(config.mqtt, self._source)

    def _log(self, notice: Notice) -> None:
        if isinstance(notice, Handoff):
            verb = "would switch" if self._dry_run else "switched"
            origin = f" from {notice.source}" if notice.source else ""
            target = notice.target or "no link"
            log.info("%s%s to %s (%s): %s", verb, origin, target, notice.cause, notice.why)
        elif isinstance(notice, FamilyChanged):
            # Where the whole link has changed, its reason says so.
            links = self._source.snapshot().links
            other_works = any(
                up and family != notice.family
                for link in links
                if link.name == notice.link and link.reason in _WELL
                for family, up in link.up.items()
            )
            if other_works and (notice.before or notice.after == "down"):
                log.info("%s on %s is %s", format_family(notice.family), notice.link, notice.after)
        elif notice.after is None:
            log.info("%s is gone", notice.link)
        elif notice.before is None:
            log.info("found uplink %s (%s)", notice.link, notice.after)
        elif not {notice.before, notice.after} <= _WELL:
            level = logging.INFO if notice.after in _WELL | {Reason.HELD_DOWN} else logging.WARNING
            log.log(level, "%s is now %s (was %s)", notice.link, notice.after, notice.before)
