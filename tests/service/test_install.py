"""Each way to install, and that removal leaves nothing behind."""

import shutil
import subprocess
import sys

import pytest

from tests.rig.tree import CHECKOUT
from tests.service.guest import PREFER_B

OUR_FILES = "find /usr /etc /run /var/lib/systemd -ipath *netselectd*"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, input="", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_removing_the_package_leaves_the_host_as_it_was(boot):
    guest = boot()
    pristine = guest.lab.host_state()
    guest.install(PREFER_B)
    guest.wait_for_link("b")
    guest.run("netselectd check-config")
    assert guest.run("dpkg --verify netselectd") == ""

    guest.run("dpkg --remove netselectd")
    assert guest.lab.host_state() == pristine
    # Bytecode that was not shipped, or was stale, would have been written and left here.
    assert not (guest.container.root / "usr/lib/netselectd").exists()
    assert (guest.container.root / "var/lib/netselectd/state.json").exists()
    guest.run("dpkg --purge netselectd")
    assert guest.run(OUR_FILES) == ""


def test_an_upgrade_leaves_a_disabled_service_alone(boot):
    guest = boot()
    guest.install()
    guest.run("systemctl disable --now netselectd")
    guest.install()
    assert (guest.show("UnitFileState"), guest.show("ActiveState")) == ("disabled", "inactive")


def test_install_and_uninstall_from_the_checkout(boot, tmp_path):
    guest = boot()
    pristine = guest.lab.host_state()
    run("packaging/stage", tmp_path / "stage", "/usr/local", cwd=CHECKOUT)
    shutil.copytree(tmp_path, guest.container.root / "opt/work", symlinks=True)
    shutil.copytree(CHECKOUT / "packaging", guest.container.root / "opt/packaging")
    guest.configure(PREFER_B)
    for _ in range(2):
        guest.run("/opt/packaging/install /opt/work/stage /usr/local")
        assert guest.show("SubState") == "running"
        guest.wait_for_link("b")

    guest.run("/opt/packaging/uninstall /usr/local")
    assert guest.lab.host_state() == pristine
    assert guest.run(OUR_FILES).split() == ["/etc/netselectd", "/etc/netselectd/config.toml"]


def wheel(directory):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", directory, CHECKOUT)
    return next(directory.glob("*.whl"))


def git_url(directory):
    """A repository of the files as they are now, committed or not."""
    run("git", "init", directory)
    git = ["git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, f"--work-tree={CHECKOUT}", "add", "--all")
    run(*git, "commit", "--no-gpg-sign", "--message=test")
    return f"git+file://{directory}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_passes_outside_the_checkout(tmp_path, source):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", source(tmp_path / "source"))
    [installed] = tmp_path.glob("venv/lib/*/site-packages/netselectd")
    assert shipped_files(installed) == shipped_files(CHECKOUT / "netselectd")
    run(tmp_path / "venv/bin/netselectd", "demo", cwd=tmp_path)


def shipped_files(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if path.suffix != ".pyc"}
