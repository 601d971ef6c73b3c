"""Continues a task, and syncs it with a checkout that has moved on."""

import subprocess
import sys

from pi_harness import ApiError, Client, api

repository = sys.argv[1]

with Client() as client:
    goal = "Run this.\n$ echo one >> log"
    spec = api.TaskSpec(goal=goal, pipeline="solo", acceptance=["grep one log"], source=client.upload(repository))
    task = client.wait(client.submit(spec).id)
    for _ in range(2):
        client.continue_(task.id, "Is that all?", acceptance="test -f log", request_id="once")
    client.wait(task.id)
    try:
        client.sync(task.id)
    except ApiError as error:
        assert "came from a checkout" in str(error), error
    else:
        sys.exit("the server synced a checkout that it cannot read")

    commit = "touch new; git add new; git -c user.name=t -c user.email=t@example.com commit -qm new"
    subprocess.run(["sh", "-ec", commit], cwd=repository, check=True)
    client.continue_(task.id, "--and now?", repository=repository)
    client.wait(task.id)
    client.sync(task.id, repository=repository)
    task = client.wait(task.id)
    assert [revision.state for revision in task.revisions] == 4 * ["REVISION_STATE_DELIVERED"], task.revisions
    assert task.revisions[1].acceptance == ["test -f log"]
    assert task.revisions[3].start and task.revisions[3].start.merges_base
