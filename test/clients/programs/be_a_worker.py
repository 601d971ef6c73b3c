"""Serves the agent `stamper`: first wrongly, then after the checks' evidence and steering; and then fails."""

import logging
import threading
import time

from pi_harness import Client, Job, api, serve

logging.disable()
client = Client()


def stamp(job: Job) -> None:
    if "no ink" in job.assignment.brief:
        raise RuntimeError("out of ink")
    if job.assignment.turn == 1:
        return
    client.steer(job.claim.task_id, "in red")
    while not (said := job.steering()):
        time.sleep(0.05)
    reply = job.ask_model(api.ModelQuestion(messages=[api.Message(role="ROLE_USER", text="Hello.")]))
    assert reply.message
    assert job.call_tool("bash", {"command": "true"}).denied
    job.call_tool("write", {"path": "STAMP", "content": f"{reply.message.text[:8]} {said[0].text}\n"})
    job.done("Stamped.")


threading.Thread(target=serve, args=(client, ["stamper"], stamp), daemon=True).start()

task = client.wait(client.submit(api.TaskSpec(goal="Stamp it.", pipeline="stamp", acceptance=["test -f STAMP"])).id)
assert task.state == "TASK_STATE_SUCCEEDED", task.failure
assert b"\n+Scripted in red\n" in client.patch(task.id)

task = client.wait(client.submit(api.TaskSpec(goal="Stamp it with no ink.", pipeline="stamp")).id)
assert task.failure and "out of ink" in task.failure.message, task
