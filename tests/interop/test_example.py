"""The example agent and the manual's walk-throughs, run as written against `replygate demo`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from world import PATIENCE, REPLYGATE, ROOT, eventually


@pytest.fixture
def demo(tmp_path):
    """What the demo has printed once it is up."""
    log = tmp_path / "demo"
    with log.open("wb") as file, subprocess.Popen([REPLYGATE, "demo"], stdout=file, stderr=file) as process:
        try:
            eventually("the demo", lambda: process.poll() is not None or "examples/outreach.py" in log.read_text())
            yield log.read_text()
        finally:
            process.terminate()


def in_another_terminal(demo, commands, folder):
    script = "\n".join([*re.findall(r"export .*", demo), commands])
    command = ["bash", "-eo", "pipefail", "-c", script]
    run = subprocess.run(
        command, cwd=folder, env={"PATH": os.defpath}, capture_output=True, text=True, timeout=PATIENCE, check=False
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def commands_under(page, heading):
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1]
    return section.split("```sh\n")[1].split("```")[0]


def test_the_outreach_example_holds_a_whole_conversation_with_the_demo_twice(demo):
    for _ in range(2):
        printed = in_another_terminal(demo, f"'{sys.executable}' -I -S examples/outreach.py", ROOT)
        steps = [re.sub(r":.*| (ses|msg)_.*", "", line) for line in printed.splitlines()]
        woken = ["woke for reply", "followed up", "woke for reply", "escalated", "woke for operator_reply"]
        assert steps == ["opened", "sent", *woken, "closed"]


def test_the_manuals_commands_work_one_page_after_another(demo, tmp_path):
    submission = re.search(r"submission at ([\d.]+:\d+)", demo)[1]
    for page, heading, sign in [
        ("agents.md", "The loop", "90 euros"),
        ("api.md", "A conversation", '"state":"closed"'),
        ("agents.md", "Submission", "ses_"),
        ("admin.md", "Signing in", "/admin/login?link="),
        ("admin.md", "Fixtures and replay", "same "),
        ("operations.md", "The audit log", "intact"),
        ("operations.md", "Backup and restore", "replygate.backup"),
    ]:
        commands = commands_under(page, heading).replace("127.0.0.1:2587", submission)
        (tmp_path / "proposed.toml").write_text(
            'domain = "agents.example.com"\ndata_dir = "d"\nagents.outreach.allow = []'
        )
        printed = in_another_terminal(demo, commands, tmp_path)
        assert sign in printed, printed
        assert '"code"' not in printed


def test_only_its_own_user_can_open_the_demos_folder(demo):
    assert Path(re.search(r"REPLYGATE_CONFIG=(\S+)", demo)[1]).parent.stat().st_mode & 0o777 == 0o700
