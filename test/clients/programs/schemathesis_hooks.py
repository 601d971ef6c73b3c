"""Gets schemathesis's inputs past validation, by putting real tasks, claims and tokens into every second request."""

import base64
import functools
import hashlib
import itertools
import os
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import schemathesis
from pi_harness import Client, api

client = Client()
turns: dict[str, Iterator[int]] = defaultdict(itertools.count)
own_tokens = {own.id for own in client.transport.call("/v1/tokens", api.ListTokensResponse).tokens}


def submit(commands: str, pipeline: str = "solo") -> str:
    return client.submit(api.TaskSpec(goal=f"Run this.\n{commands}", pipeline=pipeline)).id


def held() -> str:
    task = submit("$ echo ask-first")
    next(event for event in client.stream(task) if event.task_waits and event.task_waits.waits)
    return task


def cancelled() -> str:
    return client.wait(client.cancel(held()).id).id


def finished() -> str:
    return client.wait(submit("$ echo x > file")).id


def claim() -> dict[str, Any]:
    submit("", "stamp")
    request = api.ClaimHandoffRequest(agents=["stamper"])
    taken = client.transport.call("/v1/worker:claim", api.ClaimHandoffResponse, request).claim
    assert taken
    return {"task_id": taken.task_id, "session": taken.session, "fence": str(taken.fence)}


def token() -> str:
    made = client.transport.call("/v1/tokens", api.CreateTokenResponse, api.CreateTokenRequest(name="t", role="viewer"))
    assert made.token
    return made.token.id


one_finished, one_held = functools.cache(finished), functools.cache(held)
IDS: dict[str, Callable[[], str]] = {
    "DELETE /v1/tasks/{id}": finished,
    "DELETE /v1/tokens/{id}": token,
    "POST /v1/tasks/{id}:approve": held,
    "POST /v1/tasks/{id}:reject": held,
    "POST /v1/tasks/{id}:cancel": held,
    "POST /v1/tasks/{id}:pause": held,
    "POST /v1/tasks/{id}:resume": cancelled,
    "POST /v1/tasks/{id}:steer": one_held,
    "POST /v1/tasks/{id}:continue": finished,
    "POST /v1/tasks/{id}:sync": finished,
}


def repair(path: str, body: dict[str, Any]) -> None:
    """Sets what has to name something real, and leaves the rest as generated."""
    if path == "/v1/tasks":
        body.update(goal=f"Do {body.get('goal')}", pipeline="solo", model="", pool="", config="", request_id="")
        body.pop("source", None)
    elif path == "/v1/tokens":
        body.update(name=uuid.uuid4().hex, role="viewer", tenant="", agents=[])
        body.pop("expire_time", None)
    elif path == "/v1/blobs:put":
        data = repr(body).encode()
        body["blobs"] = [{"hash": encoded(hashlib.sha256(data).digest()), "data": encoded(data)}]
    elif path.endswith((":approve", ":reject")):
        body["wait_id"] = ""
    elif path.endswith(":steer"):
        body.update(text=f"Mind {body.get('text')}", session="", model="")
    elif path.endswith(":continue"):
        body.update(text=f"Also {body.get('text')}", branch={"revision": 1})
    elif path.endswith(":sync"):
        body.update(onto="", rebase=False, push=False, branch={"revision": 1})
    elif path.endswith(":fork"):
        body.update(step=1, session="", model="")
    elif path.startswith("/v1/worker:") and not path.endswith(":claim"):
        body["claim"] = claim()
        if not path.endswith(":heartbeat"):
            body["key"] = uuid.uuid4().hex
        if path.endswith(":askModel") and isinstance(question := body.setdefault("question", {}), dict):
            question["messages"] = question.get("messages") or [{"role": "ROLE_USER", "text": "Hello."}]
        if path.endswith(":callTool") and isinstance(call := body.setdefault("call", {}), dict):
            call["name"] = "read"
        if path.endswith(":end") and isinstance(end := body.setdefault("end", {}), dict):
            end.setdefault("outcome", "OUTCOME_DONE")


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


@schemathesis.hook
def before_call(_context: Any, case: Any, _kwargs: Any) -> None:
    case.headers["Authorization"] = "Bearer " + os.environ["PI_HARNESS_TOKEN"]
    label, body = case.operation.label, case.body if isinstance(case.body, dict) else {}
    # Generated text is never run as a command, even in the sandbox.
    if isinstance(body.get("acceptance"), list):
        body["acceptance"] = ["true" if isinstance(command, str) else command for command in body["acceptance"]]
    if isinstance(body.get("suite"), str):
        body["suite"] = "true"
    if case.path.endswith(":claim"):
        # With nothing on offer, each request would wait for 20 seconds.
        submit("", "stamp")
        if isinstance(body.get("runtime", ""), str) and isinstance(body.get("agents", []), list):
            body.update(runtime="", agents=[*body.get("agents", []), "stamper"])
    # Schemathesis reuses the ids in replies, and would revoke the token that it runs with.
    if case.path == "/v1/tokens/{id}" and str(case.path_parameters["id"]) in own_tokens:
        case.path_parameters["id"] = token()
    if next(turns[label]) % 2 == 0 and case.method == case.operation.method.upper():
        if "{id}" in case.path:
            case.path_parameters["id"] = IDS.get(label, one_finished)()
        if case.path.endswith("/request"):
            case.query = {"step": 1}
        repair(case.path, body)


@schemathesis.hook
def after_call(_context: Any, case: Any, response: Any) -> None:
    with open("statuses", "a", encoding="utf-8") as statuses:
        print(case.method, case.path, response.status_code, file=statuses)
