"""Drives a task through `pi-harness mcp` with the official client, and prints the result's branch."""

import asyncio
import os
import subprocess
import sys
from typing import Any

from mcp import ClientSession, StdioServerParameters, stdio_client

program = sys.argv[1]


def approve_as_a_person(task_id: str) -> None:
    subprocess.run([program, "approve", task_id], check=True, stdout=subprocess.DEVNULL)


async def drive(session: ClientSession) -> str:
    async def call(tool: str, **arguments: Any) -> Any:
        result = await session.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    async def refusal(tool: str, **arguments: Any) -> str:
        result = await session.call_tool(tool, arguments)
        assert result.is_error, result
        return str(result.content)

    await session.initialize()
    assert not [tool for tool in (await session.list_tools()).tools if "approve" in tool.name]
    assert "goal is empty" in await refusal("submit_task", goal="")

    goal = "Run this.\n$ echo more >> log # ask-first"
    task = await call("submit_task", goal=goal, pipeline="solo", acceptance=["test -f said"])
    seq, progress, steered = 0, "", False
    while not task["ended"]:
        followed = await call("follow_task", id=task["id"], after_seq=seq)
        task, seq, progress = followed["task"], followed["next_after_seq"], progress + followed["progress"]
        if task.get("waits") and not steered:
            assert "pi-harness approve" in task["waits"][0], task
            assert "has no result" in await refusal("fetch_result", id=task["id"])
            steered = await call("steer_task", id=task["id"], text="Say green")
            approve_as_a_person(task["id"])
    assert task["state"] == "SUCCEEDED", task
    assert "echo more" in progress and "\x1b" not in progress, progress
    assert task["id"] in [listed["id"] for listed in (await call("list_tasks"))["tasks"]]

    unwanted = await call("submit_task", goal=goal, pipeline="solo")
    await call("cancel_task", id=unwanted["id"])
    while not unwanted["ended"]:
        unwanted = (await call("follow_task", id=unwanted["id"]))["task"]
    assert unwanted["state"] == "CANCELLED", unwanted

    result = await call("fetch_result", id=task["id"])
    assert result["verified"] and "\n+green\n" in result["patch"], result

    assert "text is empty" in await refusal("continue_task", id=task["id"], text=" ")
    for tool, arguments in (("continue_task", {"text": "Is that all?"}), ("sync_task", {})):
        task = await call(tool, id=task["id"], **arguments)
        while not task["ended"]:
            followed = await call("follow_task", id=task["id"], after_seq=seq)
            task, seq = followed["task"], followed["next_after_seq"]
        assert task["state"] == "SUCCEEDED", task
    return str(result["branch"])


async def main() -> None:
    server = StdioServerParameters(command=program, args=["mcp"], env=dict(os.environ))
    async with stdio_client(server) as (read, write), ClientSession(read, write) as session:
        print(await drive(session), end="")


asyncio.run(main())
