"""Calls the tools of `pi-harness desktop`.

Each call has a connection of its own, so calls may come from any thread and a daemon may restart between them.
A call that has been sent is never sent again.
"""

import json
import os
import socket
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pi_harness._transport import HarnessError

Progress = Callable[[str], None]


class DesktopError(HarnessError):
    """The base of this module's errors."""


class NotRunning(DesktopError):
    """No daemon could be reached. Nothing was done."""


class ConnectionLost(DesktopError):
    """The daemon went away during the call, which may have taken effect."""


class Timeout(DesktopError):
    """No answer came in time. The call is cancelled, but may have taken effect."""


class CallError(DesktopError):
    """The daemon answered with an error."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class NotAllowed(CallError):
    """The settings, or a missing grant, forbid the call."""


class TooLarge(CallError):
    """The request or its result is past a limit."""


class BreakerOpen(CallError):
    """The tool keeps failing, and is switched off for a while."""


class UnknownTool(CallError):
    """The daemon has no such tool."""


class InvalidParams(CallError):
    """The parameters do not fit the tool."""


_ERRORS = {-32001: NotAllowed, -32002: TooLarge, -32003: BreakerOpen, -32601: UnknownTool, -32602: InvalidParams}
_HELLO, _CALL = 0, 1


def _default_socket() -> str:
    folder = os.environ.get("PI_HARNESS_DESKTOP_HOME") or Path.home() / ".pi-harness-desktop"
    return os.environ.get("PI_HARNESS_DESKTOP_SOCKET") or os.path.join(folder, "desktop.sock")


def _line(method: str, params: Mapping[str, Any], **members: int) -> bytes:
    message = {"jsonrpc": "2.0", "method": method, "params": dict(params), **members}
    return json.dumps(message, ensure_ascii=False, allow_nan=False).encode() + b"\n"


def _left(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError
    return left


@dataclass(frozen=True)
class Desktop:
    """A daemon at a socket's path, or at (host, port) with `token` and, for a certificate of its own, `tls`.

    `patience` is how many seconds a call waits for a daemon that is starting or restarting.
    """

    address: str | os.PathLike[str] | tuple[str, int] = field(default_factory=_default_socket)
    agent: str = ""
    priority: int = 0
    token: str = field(default="", repr=False)
    tls: ssl.SSLContext | None = None
    patience: float = 3.0

    def call(
        self,
        tool: str,
        params: Mapping[str, Any] | None = None,
        *,
        timeout: float = 120.0,
        on_progress: Progress | None = None,
    ) -> dict[str, Any]:
        """Runs a tool, such as "file/read", and returns its result."""
        deadline = time.monotonic() + timeout
        hello = {
            "agent": self.agent,
            "priority": self.priority,
            "token": self.token,
            "progress": on_progress is not None,
        }
        request = _line(tool, params or {}, id=_CALL)
        with self._connect(min(deadline, time.monotonic() + self.patience)) as connection:
            try:
                _exchange(connection, _line("session/hello", hello, id=_HELLO), deadline, None)
                return _exchange(connection, request, deadline, on_progress)
            except TimeoutError:
                raise Timeout(f"{tool} gave no answer within {timeout} s") from None
            except (ConnectionError, ssl.SSLError) as error:
                raise ConnectionLost(f"the daemon went away during {tool}: {error}") from error

    def _connect(self, deadline: float) -> socket.socket:
        while True:
            try:
                return self._dial()
            except OSError as error:
                if isinstance(error, (ssl.SSLError, PermissionError)) or time.monotonic() >= deadline:
                    raise NotRunning(
                        f"cannot reach a daemon at {self.address}: {error}. Start one with `pi-harness desktop`."
                    ) from error
                time.sleep(0.05)

    def _dial(self) -> socket.socket:
        if isinstance(self.address, tuple):
            plain = socket.create_connection(self.address, timeout=10)
            return (self.tls or ssl.create_default_context()).wrap_socket(plain, server_hostname=self.address[0])
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(10)
            connection.connect(os.path.expanduser(self.address))
        except OSError:
            connection.close()
            raise
        return connection


def _exchange(
    connection: socket.socket, request: bytes, deadline: float, on_progress: Progress | None
) -> dict[str, Any]:
    connection.settimeout(_left(deadline))
    # A daemon that refuses the connection says why and hangs up, perhaps before this is sent.
    with suppress(BrokenPipeError):
        connection.sendall(request)
    unread = bytearray()
    try:
        while True:
            connection.settimeout(_left(deadline))
            if not (part := connection.recv(1 << 20)):
                raise ConnectionError("it closed the connection")
            unread += part
            if b"\n" not in part:
                continue
            *lines, unread = unread.split(b"\n")
            for message in map(json.loads, lines):
                if error := message.get("error"):
                    raise _ERRORS.get(error["code"], CallError)(error["code"], error["message"])
                if "result" in message:
                    return dict(message["result"])
                if on_progress:
                    on_progress(message["params"]["message"])
    except (TimeoutError, KeyboardInterrupt):
        with suppress(OSError):
            connection.settimeout(1)
            connection.sendall(_line("$/cancelRequest", {"id": _CALL}))
        raise


def call(
    tool: str, params: Mapping[str, Any] | None = None, *, timeout: float = 120.0, on_progress: Progress | None = None
) -> dict[str, Any]:
    """Runs a tool on the daemon at the usual socket."""
    return Desktop().call(tool, params, timeout=timeout, on_progress=on_progress)
