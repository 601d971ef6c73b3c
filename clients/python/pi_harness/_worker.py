"""Serving handoffs as a worker."""

import contextlib
import itertools
import json
import logging
import queue
import threading
from collections.abc import Callable, Mapping, Sequence

from pi_harness import api
from pi_harness._client import Client
from pi_harness._transport import ApiError, HarnessError, Transport, Unreachable

_log = logging.getLogger("pi_harness")
_CLAIM_LOST = "claim_lost"


class Job:
    """One claimed handoff. Each call takes effect once, and raises ApiError("claim_lost") once the claim is over."""

    def __init__(self, transport: Transport, claim: api.Claim, claimed: api.ClaimHandoffResponse) -> None:
        self.claim = claim
        self.assignment = claimed.assignment or api.Assignment()
        self.session = claimed.session or api.SessionStart()
        self.ended = False
        self._transport = transport
        self._keys = map(f"{claim.fence}.{{}}".format, itertools.count(1))
        self._said: queue.SimpleQueue[api.Steering] = queue.SimpleQueue()
        for steering in claimed.steering:
            self._said.put(steering)

    def steering(self) -> list[api.Steering]:
        """Returns what people have said to the session since it was last called."""
        return [self._said.get() for _ in range(self._said.qsize())]

    def ask_model(self, question: api.ModelQuestion) -> api.ModelReply:
        request = api.AskModelRequest(claim=self.claim, key=next(self._keys), question=question)
        return self._transport.call("/v1/worker:askModel", api.ModelReply, request)

    def call_tool(self, name: str, arguments: Mapping[str, object] | str, use_id: str = "") -> api.ToolResult:
        """Runs a tool in the session's workspace. One that fails or is denied gives a result with is_error."""
        text = arguments if isinstance(arguments, str) else json.dumps(dict(arguments))
        call = api.ToolUse(id=use_id, name=name, arguments=text)
        request = api.CallToolRequest(claim=self.claim, key=next(self._keys), call=call)
        return self._transport.call("/v1/worker:callTool", api.ToolResult, request)

    def end(self, end: api.WorkerEnd) -> None:
        """Ends the handoff. After ApiError("end_refused") the job goes on, and may be ended again."""
        request = api.EndHandoffRequest(claim=self.claim, key=next(self._keys), end=end)
        self._transport.call("/v1/worker:end", api.EndHandoffResponse, request)
        self.ended = True

    def done(self, summary: str = "") -> None:
        """Hands the workspace's files over to be checked."""
        self.end(api.WorkerEnd(outcome="OUTCOME_DONE", summary=summary))

    def decline(self, reason: str) -> None:
        self.end(api.WorkerEnd(outcome="OUTCOME_DECLINED", summary=reason))

    def _keep_claim(self, seq: int, interval: float, over: threading.Event) -> None:
        # The job's own next call meets the same error, and reports it.
        with contextlib.suppress(HarnessError):
            while not over.wait(interval):
                request = api.HeartbeatRequest(claim=self.claim, after_seq=seq)
                beat = self._transport.call("/v1/worker:heartbeat", api.HeartbeatResponse, request)
                seq = beat.seq
                for steering in beat.steering:
                    self._said.put(steering)


def serve(
    client: Client,
    agents: Sequence[str],
    handle: Callable[[Job], None],
    *,
    name: str = "",
    stop: threading.Event | None = None,
) -> None:
    """Claims and handles one handoff at a time, until `stop` is set. Run it on several threads for several at once.

    If `handle` returns without having ended the job, the job is done. If it raises, the job is declined.
    """
    if isinstance(agents, str):
        raise TypeError(f"agents is a list of names: write [{agents!r}]")
    request = api.ClaimHandoffRequest(agents=list(agents), worker=name)
    while stop is None or not stop.is_set():
        claimed = client.transport.call("/v1/worker:claim", api.ClaimHandoffResponse, request)
        if claimed.claim is None:
            continue
        job, over = Job(client.transport, claimed.claim, claimed), threading.Event()
        threading.Thread(
            target=job._keep_claim, args=(claimed.seq, claimed.lease_seconds / 5, over), daemon=True
        ).start()
        try:
            _work(job, handle)
        except ApiError as error:
            if error.reason != _CLAIM_LOST:
                raise
        finally:
            over.set()


def _work(job: Job, handle: Callable[[Job], None]) -> None:
    try:
        handle(job)
        if not job.ended:
            job.done()
    except Exception as error:
        if isinstance(error, Unreachable) or (isinstance(error, ApiError) and error.reason == _CLAIM_LOST):
            raise
        _log.exception("the handoff of task %s failed", job.claim.task_id)
        if not job.ended:
            job.decline(f"{type(error).__name__}: {error}"[:4000])
