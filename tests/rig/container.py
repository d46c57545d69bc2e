"""Boots a Debian tree under systemd-nspawn, as the client of a lab."""

import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from netselectd.lab import wait_for
from netselectd.lab.namespace import Namespace
from tests.rig.tree import write_files

# Changes go to an overlay in memory. The guest gets a cgroup and a /run of its own, so it boots
# alike whether the host runs systemd or not.
BOOT = """
tree=$1 scratch=$2 cgroup=$3
echo $$ > "$cgroup/cgroup.procs"
mount -n -t tmpfs tmpfs /run
mount -t tmpfs tmpfs "$scratch"
cd "$scratch"
mkdir changes work root
mount -t overlay overlay -o "lowerdir=$tree,upperdir=changes,workdir=work" root
exec unshare --cgroup --pid --fork --kill-child --mount-proc sh -ec '
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    exec systemd-nspawn --boot --directory=root --register=no --keep-unit --console=read-only \
        --private-network --network-namespace-path=/proc/1/ns/net --capability=CAP_NET_ADMIN \
        --resolv-conf=off --timezone=off --link-journal=no'
"""
GUEST_ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "LANG": "C.UTF-8"}


class Container:
    """A context manager. The guest has the machine's network, and ends with it at the latest."""

    def __init__(self, tree: Path, machine: Namespace) -> None:
        self._tree, self._machine = tree, machine
        self._cleanup = ExitStack()

    def __enter__(self):
        with ExitStack() as cleanup:
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            cgroup = Path(tempfile.mkdtemp(prefix="netselectd-", dir=_own_cgroup()))
            cgroup.chmod(0o755)
            cleanup.callback(_remove_cgroup, cgroup)
            self._console = cleanup.enter_context(tempfile.TemporaryFile("w+"))
            # The machine's own view of /sys has no cgroups in it.
            our_mounts = ["nsenter", f"--target={os.getpid()}", "--mount", "unshare", "--mount"]
            self._process = self._machine.popen(
                [*our_mounts, "sh", "-ec", BOOT, "boot", self._tree, scratch, cgroup],
                stdout=self._console,
                stderr=subprocess.STDOUT,
            )
            cleanup.callback(self._process.wait)
            cleanup.callback(self._process.kill)
            self.pid = wait_for(self._init_pid, 60, "the guest's systemd")
            self.root = Path(f"/proc/{self.pid}/root")
            wait_for(self._has_booted, 120, "the guest to boot")
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def attempt(self, command: str | list[str]) -> subprocess.CompletedProcess[str]:
        """Run a command in the guest. A string is split into words, but no shell reads it."""
        words = shlex.split(command) if isinstance(command, str) else command
        enter = ["nsenter", f"--target={self.pid}", "--mount", "--uts", "--ipc", "--net", "--pid"]
        return subprocess.run(
            [*enter, *words], env=GUEST_ENVIRONMENT, capture_output=True, text=True, input=""
        )

    def run(self, command: str | list[str]) -> str:
        done = self.attempt(command)
        assert done.returncode == 0, f"`{command}` failed:\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def write(self, files: dict[str, str]) -> None:
        write_files(self.root, files)

    def install(self, package: Path) -> None:
        shutil.copy(package, self.root / "tmp")
        self.run(["dpkg", "--install", f"/tmp/{package.name}"])

    def _init_pid(self) -> int | None:
        if self._process.poll() is not None:
            self._console.seek(0)
            raise AssertionError(f"the guest did not boot:\n{self._console.read()}")
        for process in psutil.Process(self._process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.name() == "systemd":
                    return process.pid
        return None

    def _has_booted(self) -> bool:
        return self.attempt("systemctl is-system-running").stdout.strip() in ("running", "degraded")


def _own_cgroup() -> Path:
    mount = next(p.mountpoint for p in psutil.disk_partitions(all=True) if p.fstype == "cgroup2")
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    return Path(mount + next(line[3:] for line in lines if line.startswith("0::")))


def _remove_cgroup(cgroup: Path) -> None:
    wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), 60, "the guest's end")
    for directory in sorted(cgroup.glob("**/"), reverse=True):
        directory.rmdir()
