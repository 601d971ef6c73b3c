"""Submits a repository, and follows its task while the test restarts the gateway."""

import contextlib
import subprocess
import sys

import pi_harness
from pi_harness import ApiError, Client, HarnessError, api

assert pi_harness.__file__.startswith(sys.prefix), pi_harness.__file__
repository = sys.argv[1]
arrived_whole = (
    "test ! -e .env && test ! -e gone && test -f untracked && test -f empty && test -L link && ./link"
    " && test ! -e prod.env && grep -q deep 'a b/é/f' && seq 700000 | cmp - large"
)

with Client() as client:
    goal = "Run these.\n$ echo one >> log # ask-first\n$ echo two >> log # ask-first"
    spec = api.TaskSpec(
        goal=goal, pipeline="solo", acceptance=[arrived_whole, "test -f said"], source=client.upload(repository)
    )
    task = client.submit(spec)

    seqs, held = [], 0
    for event in client.stream(task.id):
        seqs.append(event.seq)
        for wait in event.task_waits.waits if event.task_waits else []:
            held += wait.kind == "WAIT_KIND_APPROVAL"
            if held == 1:
                try:
                    client.patch(task.id)
                except HarnessError as error:
                    assert "has no result" in str(error)
                    with contextlib.suppress(TimeoutError):
                        sys.exit(f"a task that waits is {client.wait(task.id, timeout=0.1).state}")
                    print(task.id, flush=True)
                else:
                    sys.exit("a task that waits gave a patch")
            elif held == 2:
                client.steer(task.id, "Say blue")
                client.approve(task.id, wait.id)

    task = client.wait(task.id)
    assert task.result and task.result.verified, task.failure
    assert task.result.summary.endswith("Scripted\u2028answer."), task.result.summary
    assert seqs == list(range(1, task.last_seq + 1)), seqs
    subprocess.run(["git", "-C", repository, "apply"], input=client.patch(task.id), check=True)

    try:
        next(client.stream("no/such task"))
    except ApiError as error:
        assert error.reason in ("not_found", "invalid_request"), error
    else:
        sys.exit("a task that does not exist had an event")
