"""Runs the desktop client against a real daemon."""

import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
from pi_harness import desktop

ROOT = Path(__file__).parents[3]


class Daemon:
    def __init__(self, program: Path, home: Path) -> None:
        self.program, self.home = program, home
        self.folder = home / ".pi-harness-desktop"
        self.folder.mkdir()
        (home / "Documents").mkdir()
        (self.folder / "desktop.yaml").write_text("commands: ['sleep *']\n")
        self.client = desktop.Desktop(self.folder / "desktop.sock", agent="tester", patience=60)
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen([self.program], env={"HOME": str(self.home), "PATH": os.environ["PATH"]})

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def events(self, method: str) -> list[tuple[str, int | None]]:
        entries = map(json.loads, (self.folder / "audit.jsonl").read_text().splitlines())
        return [(entry["event"], entry.get("error", {}).get("code")) for entry in entries if entry["method"] == method]


@pytest.fixture(scope="module")
def desktop_program() -> Path:
    program = ROOT / "bin/test/pi-harness-desktop"
    subprocess.run(
        ["go", "build", "-o", program, "./cmd/pi-harness-desktop"],
        cwd=ROOT,
        env={**os.environ, "GOWORK": "off"},
        check=True,
    )
    return program


@pytest.fixture
def daemon(desktop_program: Path) -> Iterator[Daemon]:
    # pytest's own folders have names too long for a socket.
    with tempfile.TemporaryDirectory() as home:
        daemon = Daemon(desktop_program, Path(home))
        try:
            daemon.client.call("daemon/health")
            yield daemon
        finally:
            daemon.kill()


def test_call_finds_the_usual_socket(daemon: Daemon, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HOME", str(daemon.home))
    monkeypatch.delenv("PI_HARNESS_DESKTOP_HOME", raising=False)
    monkeypatch.delenv("PI_HARNESS_DESKTOP_SOCKET", raising=False)
    text = "週報\r\n" * 500_000
    desktop.call("file/write", {"path": "~/Documents/a.txt", "content": text})
    assert desktop.call("file/read", {"path": "~/Documents/a.txt"})["content"] == text


def test_errors_have_types(daemon: Daemon) -> None:
    with pytest.raises(desktop.NotAllowed, match="grant clipboard"):
        daemon.client.call("clipboard/read")
    with pytest.raises(desktop.UnknownTool):
        daemon.client.call("file/burn")
    with pytest.raises(desktop.InvalidParams, match="path"):
        daemon.client.call("file/read")
    with pytest.raises(desktop.TooLarge):
        daemon.client.call("file/write", {"path": "~/Documents/a", "content": "x" * (17 << 20)})
    with pytest.raises(desktop.NotRunning):
        desktop.Desktop(daemon.folder / "absent.sock", patience=0).call("daemon/health")


def test_a_call_waits_for_a_daemon_that_restarts(daemon: Daemon) -> None:
    daemon.kill()
    restart = threading.Timer(0.3, daemon.start)
    restart.start()
    assert daemon.client.call("file/list", {"path": "~/Documents"})["entries"] == []
    restart.join()


def test_a_call_that_times_out_is_cancelled(daemon: Daemon) -> None:
    with pytest.raises(desktop.Timeout):
        daemon.client.call("shell/exec", {"args": ["sleep", "90"], "timeout": 100}, timeout=2)
    deadline = time.monotonic() + 60
    while ("ended", -32800) not in daemon.events("shell/exec"):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_call_that_was_sent_is_not_repeated(daemon: Daemon) -> None:
    def restart(_: str) -> None:
        daemon.kill()
        daemon.start()

    with pytest.raises(desktop.ConnectionLost):
        daemon.client.call("shell/exec", {"args": ["sleep", "90"]}, on_progress=restart)
    daemon.client.call("daemon/health")
    assert daemon.events("shell/exec") == [("started", None)]
