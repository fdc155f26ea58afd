"""Debian's PostgreSQL on loopback, in a temporary folder.

As a program it runs a command beside such a server, with its URL in REPLYGATE_TEST_POSTGRES
and REPLYGATE_BENCH_POSTGRES:

    python3 tests/interop/postgres.py cargo test
"""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

PATIENCE = 60


def programs() -> Path:
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if not installed:
        raise SystemExit("PostgreSQL is missing: apt-get install postgresql")
    return installed[-1].parent


class Postgres:
    """Use it in a `with` block. `url` logs in with a password, as the ordinary role that owns the database."""

    def __init__(self, login: str = "scram-sha-256", **settings: str) -> None:
        self.login = login
        self.folder = Path(tempfile.mkdtemp(prefix="postgres-"))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        self.password = secrets.token_hex(12)
        self.url = f"postgres://replygate:{self.password}@127.0.0.1:{self.port}/replygate"
        place = {"listen_addresses": "127.0.0.1", "port": str(self.port), "unix_socket_directories": str(self.folder)}
        self.settings = place | settings
        self._process: subprocess.Popen[bytes] | None = None
        # PostgreSQL refuses to run as root.
        self._owner: dict[str, Any] = {"cwd": self.folder}
        if os.geteuid() == 0:
            self._owner |= {"user": "postgres", "group": "postgres", "extra_groups": []}
        self._hand_over(self.folder)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            options = ["--no-sync", "--encoding=UTF8", "--locale=C", "--auth-local=trust", f"--auth-host={self.login}"]
            initdb = [str(programs() / "initdb"), "--username=postgres", *options, "data"]
            subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **self._owner)
            self.start()
            self.as_superuser(f"CREATE ROLE replygate LOGIN PASSWORD '{self.password}'")
            self.as_superuser("CREATE DATABASE replygate OWNER replygate")
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self.folder)

    def _hand_over(self, path: Path) -> None:
        if "user" in self._owner:
            shutil.chown(path, "postgres", "postgres")

    def keep(self, name: str, content: bytes) -> str:
        """Writes a file that only the server can read, and returns its path."""
        path = self.folder / name
        path.write_bytes(content)
        path.chmod(0o600)
        self._hand_over(path)
        return str(path)

    def start(self) -> None:
        options = [f"--{name}={value}" for name, value in self.settings.items()]
        with (self.folder / "log").open("ab") as log:
            command = [str(programs() / "postgres"), "-D", "data", *options]
            self._process = subprocess.Popen(command, stderr=log, **self._owner)
        is_ready = [str(programs() / "pg_isready"), "-q", "-U", "postgres", "-h", str(self.folder), f"-p{self.port}"]
        deadline = time.monotonic() + PATIENCE
        while subprocess.run(is_ready, check=False).returncode != 0:
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"PostgreSQL did not start:\n{(self.folder / 'log').read_text()}")
            time.sleep(0.05)

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        if self._process:
            self._process.send_signal(how)
            self._process.wait(PATIENCE)

    def crash(self) -> None:
        """Stops without a checkpoint, so that the next start recovers from the write-ahead log."""
        self.stop(signal.SIGQUIT)

    def pids(self) -> list[int]:
        """The server's first process, then its children."""
        if not self._process:
            return []
        pid = self._process.pid
        listed = subprocess.run(["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True, check=False)
        return [pid, *map(int, listed.stdout.split())]

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Connections stay open and new ones are accepted, but nothing answers."""
        try:
            # Twice, for a child that was born in between.
            self._signal_all(signal.SIGSTOP)
            self._signal_all(signal.SIGSTOP)
            yield
        finally:
            self._signal_all(signal.SIGCONT)

    def _signal_all(self, which: signal.Signals) -> None:
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, which)

    def psql(self, url: str | None = None) -> list[str]:
        return [str(programs() / "psql"), "-XqAt", "-vON_ERROR_STOP=1", url or self.url]

    def sql(self, text: str, url: str | None = None) -> str:
        """A line for each row, with | between columns."""
        return subprocess.run(self.psql(url), input=text, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()

    def as_superuser(self, text: str) -> str:
        return self.sql(text, f"host={self.folder} port={self.port} user=postgres")


if __name__ == "__main__":
    with Postgres(max_connections="300") as server:
        urls = {"REPLYGATE_TEST_POSTGRES": server.url, "REPLYGATE_BENCH_POSTGRES": server.url}
        pid = {"REPLYGATE_BENCH_POSTGRES_PID": str(server.pids()[0])}
        sys.exit(subprocess.run(sys.argv[1:], env=os.environ | urls | pid, check=False).returncode)
