"""Makes two attempts through `pi-harness mcp`, and takes the loser both there and with the Python client."""

import asyncio
import os
import sys
from typing import Any

from mcp import ClientSession, StdioServerParameters, stdio_client
from pi_harness import Client


async def race(session: ClientSession) -> None:
    async def call(tool: str, **arguments: Any) -> Any:
        result = await session.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    await session.initialize()
    goal = "Run this.\n$ echo more >> log"
    task = await call(
        "submit_task", goal=goal, pipeline="solo", acceptance=["grep more log"], agents=["builtin"], attempts=2
    )
    while not task["ended"]:
        task = (await call("follow_task", id=task["id"]))["task"]
    assert "2: It made the same change as attempt 1." in task["attempts"], task

    loser = await call("fetch_result", id=task["id"], attempt=2)
    assert loser["verified"] and loser["branch"].endswith("-attempt-2"), loser
    with Client() as client:
        assert client.patch(task["id"], attempt=2).decode() == loser["patch"]


async def main() -> None:
    server = StdioServerParameters(command=sys.argv[1], args=["mcp"], env=dict(os.environ))
    async with stdio_client(server) as (read, write), ClientSession(read, write) as session:
        await race(session)


asyncio.run(main())
