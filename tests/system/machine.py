"""Boots a Debian tree under QEMU, with a network card on each of the lab's wires."""

import base64
import json
import shlex
import socket
import subprocess
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from netselectd.lab import wait_for
from netselectd.lab.network import Lab
from tests.rig.tree import write_files

PATIENCE = 180  # emulation on a busy host can be ten times slower than on a quiet one
# With addresses that repeat, QEMU translates each program once instead of at every start.
KERNEL_OPTIONS = "root=/dev/vda rw console=ttyS0 quiet norandmaps nokaslr mitigations=off"
QUIET_AGENT = {"etc/qemu/qemu-ga.conf": "[general]\nlogfile=/dev/null\n"}
REBOOT = "systemctl stop qemu-guest-agent; systemctl reboot"


def tap_of(wire: str) -> str:
    return f"tap-{wire}"


def _mac(slot: int) -> str:
    return f"00:00:5e:00:53:{slot:02x}"  # from the documentation range


class Machine:
    """Takes the place of the lab's client, which becomes a mere patch panel. Ends with the lab."""

    def __init__(self, lab: Lab, tree: Path, cards: Mapping[str, str]) -> None:
        """`cards` gives the guest's name for the card on each wire."""
        self._lab, self._tree, self._cards = lab, tree, cards
        self._console = lab.directory / "console.log"
        self._agent = lab.directory / "agent.sock"
        self._requests = count()

    def boot(self, files: Mapping[str, str], units: Iterable[str], package: Path) -> None:
        """Start from the tree and these files, with the units enabled and the package in /root."""
        image = self._make_image(files, units, package)
        command = f"""
            qemu-system-x86_64 -accel tcg -m 1024 -nodefaults -display none
            -kernel {self._tree}/vmlinuz -initrd {self._tree}/initrd.img -append '{KERNEL_OPTIONS}'
            -drive file={image},format=raw,if=virtio,cache=unsafe -device virtio-rng
            -serial file:{self._console} -device virtio-serial
            -chardev socket,id=agent,path={self._agent},server=on,wait=off
            -device virtserialport,chardev=agent,name=org.qemu.guest_agent.0
        """
        self._lab.client.nft("flush ruleset")
        self._lab.client.sysctl({f"ipv6/conf/{s}/disable_ipv6": 1 for s in ("all", "default")})
        for slot, wire in enumerate(self._cards):
            self._patch(wire)
            command += f"""
                -netdev tap,id={wire},ifname={tap_of(wire)},script=no,downscript=no
                -device virtio-net,netdev={wire},id={wire},mac={_mac(slot)},romfile=
            """
        command += f"-qmp unix:{self._lab.directory}/monitor.sock,server=on,wait=off"
        self._process = self._lab.client.popen(shlex.split(command))
        self._wait_for_boot()

    def reboot(self) -> None:
        # The agent stops first, so that whoever answers next belongs to the next boot.
        self._call("guest-exec", path="systemd-run", arg=["sh", "-c", REBOOT])
        wait_for(lambda: not self._answers(), PATIENCE, "the guest to shut down")
        self._wait_for_boot()

    def set_carrier(self, wire: str, up: bool) -> None:
        with socket.socket(socket.AF_UNIX) as monitor, monitor.makefile("rw") as lines:
            monitor.connect(str(self._lab.directory / "monitor.sock"))
            _ask(lines, "qmp_capabilities", {}, 0)
            _ask(lines, "set_link", {"name": wire, "up": up}, 1)

    def attempt(self, command: str | list[str], input="") -> subprocess.CompletedProcess[str]:
        """Run a command in the guest. A string is split into words, but no shell reads it."""
        words = shlex.split(command) if isinstance(command, str) else command
        streams = {"capture-output": True}
        if input:
            streams["input-data"] = base64.b64encode(input.encode()).decode()
        began = time.monotonic()
        started = self._call("guest-exec", path=words[0], arg=words[1:], **streams)

        def ended():
            time.sleep(min(1, (time.monotonic() - began) / 4))  # asking slows the guest down
            status = self._call("guest-exec-status", **started)
            return status if status["exited"] else None

        status = wait_for(ended, 2 * PATIENCE, f"`{command}`")
        output = (
            base64.b64decode(status.get(key, "")).decode() for key in ("out-data", "err-data")
        )
        return subprocess.CompletedProcess(words, status.get("exitcode", -1), *output)

    def run(self, command: str | list[str], input="") -> str:
        done = self.attempt(command, input)
        assert done.returncode == 0, f"`{command}` failed:\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def write(self, files: Mapping[str, str]) -> None:
        for path, text in files.items():
            self.run(["sh", "-c", 'mkdir -p "${0%/*}" && cat > "$0"', path], text)

    def install(self, package: Path) -> None:
        self.run(["dpkg", "--install", f"/root/{package.name}"])

    def _make_image(self, files: Mapping[str, str], units: Iterable[str], package: Path) -> Path:
        root, image = self._lab.directory / "root", self._lab.directory / "disk.img"
        run = self._lab.client.run
        run(["cp", "-a", self._tree, root])
        run(["cp", package, root / "root"])
        names = {
            f"etc/systemd/network/10-{name}.link": (
                f"[Match]\nMACAddress={_mac(slot)}\n[Link]\nName={name}\n"
            )
            for slot, name in enumerate(self._cards.values())
        }
        write_files(root, QUIET_AGENT | names | files)
        for private in [*root.glob("etc/NetworkManager/system-*/*"), *root.glob("etc/ppp/*.d/*")]:
            private.chmod(0o700)  # as NetworkManager wants its profiles, and pppd its scripts
        run(["chroot", root, "systemctl", "--root=/", "enable", *units])
        run(["mke2fs", "-q", "-t", "ext4", "-d", root, image, "2G"])
        run(["rm", "-r", root])
        return image

    def _patch(self, wire: str) -> None:
        self._lab.client.ip(
            f"address flush dev {wire}",
            f"link add name patch-{wire} up type bridge mcast_snooping 0",
            f"tuntap add {tap_of(wire)} mode tap",
            f"link set dev {tap_of(wire)} master patch-{wire} up",
            f"link set dev {wire} master patch-{wire}",
        )

    def _answers(self) -> bool:
        assert self._process.poll() is None, "QEMU has ended"
        with suppress(OSError):
            return self._call("guest-ping", timeout=10) == {}
        return False

    def _wait_for_boot(self) -> None:
        try:
            wait_for(self._answers, 3 * PATIENCE, "the guest to boot")
        except TimeoutError as error:
            error.add_note(self._console.read_text(errors="replace"))
            raise
        state = self.attempt("systemctl is-system-running --wait").stdout.strip()
        assert state == "running", self.run("systemctl status --failed")

    def _call(self, command: str, timeout: float = PATIENCE, **arguments):
        with socket.socket(socket.AF_UNIX) as agent, agent.makefile("rw") as lines:
            agent.settimeout(timeout)
            agent.connect(str(self._agent))
            return _ask(lines, command, arguments, next(self._requests))


def _ask(lines, command: str, arguments: dict, number: int):
    """QEMU and its guest agent speak one protocol. Events and late answers are passed over."""
    print(json.dumps({"execute": command, "arguments": arguments, "id": number}), file=lines)
    lines.flush()
    for reply in map(json.loads, lines):
        if reply.get("id") == number:
            if "error" in reply:
                raise OSError(f"{command}: {reply['error']['desc']}")
            return reply["return"]
    raise ConnectionResetError("QEMU hung up")
