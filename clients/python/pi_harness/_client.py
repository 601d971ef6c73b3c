"""Submitting, following and controlling tasks."""

from __future__ import annotations

import math
import os
import ssl
import subprocess
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import msgspec

from pi_harness import _upload, api
from pi_harness._transport import HarnessError, Transport, decode

_LONGEST_WAIT = 20


def _task_path(task_id: str, suffix: str = "") -> str:
    if not task_id.strip("."):
        raise ValueError(f"{task_id!r} is not a task's id")
    return f"/v1/tasks/{quote(task_id, safe='')}{suffix}"


class Client:
    """Talks to one server with one token. Threads may share it.

    The server and the token default to PI_HARNESS_SERVER and PI_HARNESS_TOKEN. A call waits out a server that is away
    for `patience` seconds, and takes effect once however often it had to be sent.
    """

    def __init__(
        self, server: str = "", token: str = "", *, patience: float = 300, tls: ssl.SSLContext | None = None
    ) -> None:
        server = (server or os.environ.get("PI_HARNESS_SERVER", "")).strip()
        token = (token or os.environ.get("PI_HARNESS_TOKEN", "")).strip()
        if not server or not token:
            raise ValueError("give a server and a token, or set PI_HARNESS_SERVER and PI_HARNESS_TOKEN")
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the token has characters that no token has: copy it again")
        self.transport = Transport(server, token, patience, tls)
        self._environment = {"PI_HARNESS_SERVER": server, "PI_HARNESS_TOKEN": token}

    def __enter__(self) -> Client:  # noqa: PYI034 (Python 3.10 has no Self)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.transport.close()

    def upload(self, repository: str | os.PathLike[str]) -> api.Source:
        """Uploads a git working tree as a task's source, less ignored files and new files of credentials."""
        return _upload.upload(self.transport, Path(repository))

    def submit(self, spec: api.TaskSpec) -> api.Task:
        """Creates one task. It supplies a request id if the spec has none."""
        spec = msgspec.structs.replace(spec, request_id=spec.request_id or uuid.uuid4().hex)
        return self.transport.call("/v1/tasks", api.Task, spec)

    def get(self, task_id: str) -> api.Task:
        return self.transport.call(_task_path(task_id), api.Task)

    def stream(self, task_id: str, after_seq: int = 0) -> Iterator[api.Event]:
        """Yields each event after after_seq once and in order, across reconnections, until the task has ended."""
        for data in self.transport.stream(_task_path(task_id, "/events"), after_seq):
            if data:
                yield decode(data, api.Event)

    def wait(self, task_id: str, timeout: float = math.inf) -> api.Task:
        """Returns the task once it has succeeded, failed or been cancelled.

        It goes on waiting while the task is paused or waits for a person. TimeoutError can come a second late, or as
        late as the server is away, and leaves the task running.
        """
        deadline = time.monotonic() + timeout
        while True:
            seconds = math.ceil(min(max(deadline - time.monotonic(), 1), _LONGEST_WAIT))
            reply = self.transport.call(_task_path(task_id, "/wait"), api.WaitTaskResponse, query={"seconds": seconds})
            if reply.ended and reply.task:
                return reply.task
            if time.monotonic() >= deadline:
                raise TimeoutError(f"task {task_id} has not ended after {timeout} seconds")

    def steer(
        self, task_id: str, text: str, *, mode: api.SteeringMode = "STEERING_MODE_UNSPECIFIED", session: str = ""
    ) -> api.Task:
        """Sends a message to one session, or to all that are working."""
        body = api.SteerTaskBody(text=text, mode=mode, session=session, request_id=uuid.uuid4().hex)
        return self.transport.call(_task_path(task_id, ":steer"), api.Task, body)

    def continue_(
        self,
        task_id: str,
        text: str,
        *,
        acceptance: Sequence[str] = (),
        repository: str | os.PathLike[str] = "",
        request_id: str = "",
    ) -> api.Task:
        """Asks for more work on a task's result. `wait` then returns the new result, and `patch` all of it.

        For a task that came from a checkout, `repository` brings in the commits on its branch there.
        """
        checks = [acceptance] if isinstance(acceptance, str) else list(acceptance)
        request_id = request_id or uuid.uuid4().hex
        if repository:
            flags = [f"--accept={check}" for check in checks]
            return self._from_checkout("continue", repository, request_id, flags, task_id, text)
        body = api.ContinueTaskBody(text=text, acceptance=checks, request_id=request_id)
        return self.transport.call(_task_path(task_id, ":continue"), api.Task, body)

    def sync(
        self,
        task_id: str,
        *,
        onto: str = "",
        rebase: bool = False,
        repository: str | os.PathLike[str] = "",
        request_id: str = "",
    ) -> api.Task:
        """Merges a task's base into its result and verifies again. A task from a checkout needs `repository`."""
        request_id = request_id or uuid.uuid4().hex
        if repository:
            flags = [f"--onto={onto}", f"--rebase={rebase}"]
            return self._from_checkout("sync", repository, request_id, flags, task_id)
        body = api.SyncTaskBody(onto=onto, rebase=rebase, request_id=request_id)
        return self.transport.call(_task_path(task_id, ":sync"), api.Task, body)

    def _from_checkout(
        self, verb: str, repository: str | os.PathLike[str], request_id: str, flags: list[str], *arguments: str
    ) -> api.Task:
        """Leaves reading a checkout's branch to the command line, which must make the same commits as `fetch`."""
        command = ["pi-harness", verb, "--detach", f"--repo={os.fspath(repository)}", f"--request-id={request_id}"]
        environment = os.environ | self._environment
        try:
            done = subprocess.run(
                [*command, *flags, "--", *arguments], env=environment, capture_output=True, text=True, check=False
            )
        except FileNotFoundError:
            raise HarnessError("following up from a repository needs the pi-harness program on PATH") from None
        if done.returncode != 0:
            raise HarnessError(done.stderr.strip())
        return self.get(done.stdout.strip())

    def approve(self, task_id: str, wait_id: str, comment: str = "") -> api.Task:
        """Approves one of `task.waits`. The id keeps a repeated request from approving the next one too."""
        return self._decide(task_id, ":approve", wait_id, comment)

    def reject(self, task_id: str, wait_id: str, comment: str = "") -> api.Task:
        return self._decide(task_id, ":reject", wait_id, comment)

    def _decide(self, task_id: str, verb: str, wait_id: str, comment: str) -> api.Task:
        if not wait_id:
            raise ValueError("wait_id is empty: take it from task.waits")
        body = api.ApproveTaskBody(wait_id=wait_id, comment=comment)
        return self.transport.call(_task_path(task_id, verb), api.Task, body)

    def cancel(self, task_id: str) -> api.Task:
        return self.transport.call(_task_path(task_id, ":cancel"), api.Task, api.CancelTaskBody())

    def patch(self, task_id: str, attempt: int = 0) -> bytes:
        """Returns the result of a task that has succeeded, or one of its several attempts, as `git apply` takes it."""
        if attempt:
            return self.transport.download(_task_path(task_id, "/diff"), "text/x-diff", {"attempt": attempt})
        task = self.get(task_id)
        if task.result is None:
            raise HarnessError(f"task {task_id} is {task.state} and has no result")
        return self.transport.download(_task_path(task_id, "/diff"), "text/x-diff")
