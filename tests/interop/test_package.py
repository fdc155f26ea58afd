"""The .deb, the systemd unit and `cargo install`."""

import filecmp
import os
import re
import signal
import socket
import subprocess

import pytest
from postfix import AS_SERVICE, Machine, package
from world import DOMAIN, PATIENCE, REPLYGATE, ROOT, mail, signed

UNIT = ROOT / "systemd/replygate.service"
AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def machine(tmp_path):
    with Machine(tmp_path) as machine:
        yield machine


def test_the_unpacked_package_has_its_files_and_plays_the_demo(tmp_path):
    output("dpkg-deb", "--extract", package()[0], tmp_path)
    share = tmp_path / "usr/share"
    assert "doctor" in output("man", "--local-file", share / "man/man1/replygate.1.gz")
    output("bash", "-n", share / "bash-completion/completions/replygate")
    for name in ("copyright", "README.md", "docs/postfix.md", "config/replygate.toml", "examples/outreach.py"):
        assert (share / "doc/replygate" / name).stat().st_size
    assert "dmarc_fail" in output(tmp_path / "usr/bin/replygate", "demo", "--once", cwd=tmp_path)


def test_cargo_installs_a_program_that_plays_the_demo(tmp_path):
    # The checkout's compiled dependencies are reused, and its program is left alone.
    shared = os.environ | {"CARGO_BUILD_BUILD_DIR": str(ROOT / "target")}
    install = ["cargo", "install", "--locked", "--debug", "--git", ROOT.as_uri(), "--root", tmp_path]
    # With the very same profile, cargo would take the checkout's build for this one and compile nothing.
    install += ["--config", "profile.dev.package.replygate.codegen-units=4"]
    # Offline, cargo will not even clone a local repository. Asking it for a crate that is not there does only that.
    subprocess.run([*install, "only-clone"], capture_output=True, check=False, cwd=tmp_path)
    output(*install, "--offline", "--target-dir", tmp_path / "target", env=shared, cwd=tmp_path)
    assert not filecmp.cmp(tmp_path / "bin/replygate", REPLYGATE, shallow=False)
    assert "dmarc_fail" in output(tmp_path / "bin/replygate", "demo", "--once", cwd=tmp_path)


def test_the_unit_is_valid_and_its_exposure_is_at_most_two(machine):
    assert machine.shell("systemd-analyze verify --man=no replygate.service 2>&1") == ""
    machine.run("systemd-analyze", "security", "--offline=true", "--threshold=20", UNIT)


def permitted_system_calls():
    groups = dict(re.findall(r"^(@\S+)\n((?: .*\n)+)", output("systemd-analyze", "syscall-filter"), re.MULTILINE))

    def expand(name):
        members = re.findall(r"^ +([^#\s]+)", groups[name], re.MULTILINE) if name in groups else None
        return {name} if members is None else set().union(*map(expand, members))

    permitted = set()
    for denies, names in re.findall(r"^SystemCallFilter=(~?)(.*)", UNIT.read_text(), re.MULTILINE):
        named = set().union(*map(expand, names.split()))
        permitted = permitted - named if denies else permitted | named
    return permitted


def test_the_gateway_and_its_extractor_keep_to_the_units_system_calls(start, tmp_path):
    world = start({"listen": {"milter": "unix:milter.sock"}})
    world.kill()
    trace = ["strace", "--follow-forks", "--summary-only", "--summary-columns=name", "--output", tmp_path / "calls"]
    world.start(*trace)
    address = world.open()["address"]
    message = mail(address)
    message.add_attachment(rb"{\rtf1 Ten seats}", "application", "rtf", filename="quote.rtf")
    assert world.deliver(address, signed(message)) == 250
    assert "Ten seats" in world.agent.get(f"/v1/messages/{world.claim()['message']['id']}/attachments/0/text").text
    os.kill(int(output("pgrep", "--parent", str(world.process.pid))), signal.SIGTERM)
    assert world.process.wait(PATIENCE) == 0
    made = set(re.findall(r"^\w+$", (tmp_path / "calls").read_text(), re.MULTILINE)) - {"syscall", "total"}
    assert "fdatasync" in made
    assert made - permitted_system_calls() == set()


def test_the_service_tells_systemd_that_it_is_ready_alive_and_reloaded(machine, tmp_path):
    machine.run("replygate", "init", "--domain", DOMAIN)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(machine.path("/run/notify")))
        machine.path("/run/notify").chmod(0o666)
        systemd.settimeout(PATIENCE)

        def hear(state):
            while state not in systemd.recv(4096).split():
                pass

        script = "NOTIFY_SOCKET=/run/notify WATCHDOG_USEC=2000000 WATCHDOG_PID=$$ exec replygate serve"
        gateway = machine.serve(tmp_path / "log", *AS_SERVICE, "sh", "-c", script)
        hear(b"READY=1")
        hear(b"WATCHDOG=1")
        gateway.send_signal(signal.SIGHUP)
        hear(b"RELOADING=1")
        hear(b"READY=1")
        gateway.terminate()
        assert gateway.wait(PATIENCE) == 0

    machine.run("dpkg", "--no-triggers", "--purge", "replygate")
    assert machine.path("/etc/replygate/dkim.pem").exists()
    assert not machine.path("/usr/bin/replygate").exists()


def test_a_command_before_init_says_to_run_it(machine):
    assert "run `replygate init`" in machine.run("sh", "-c", "replygate serve 2>&1", status=2)


def test_an_ordinary_user_needs_an_admins_token_for_admin_commands(machine, tmp_path):
    machine.run("replygate", "init", "--domain", DOMAIN)
    machine.serve(tmp_path / "log", *AS_SERVICE, "replygate", "serve")
    token = machine.run("replygate", "token", "create", "--admin")
    machine.run(*AS_NOBODY, "replygate", "status", status=1)
    signed_in = ["env", "REPLYGATE_URL=http://127.0.0.1:8025", f"REPLYGATE_TOKEN={token}"]
    assert "0 ready" in machine.run(*AS_NOBODY, *signed_in, "replygate", "status")


def test_an_ordinary_user_can_run_what_init_writes_in_a_scratch_folder(machine, tmp_path):
    machine.run(*AS_NOBODY, "replygate", "init", "--domain", DOMAIN, status=1)
    printed = machine.run(*AS_NOBODY, "replygate", "init", "--domain", DOMAIN, "--dir", "/var/tmp/trial")
    assert machine.serve(tmp_path / "log", *AS_NOBODY, *printed.splitlines()[-1].split()).poll() is None
