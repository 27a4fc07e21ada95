"""A plugin whose tool holds Python's lock until a file appears, and one that waits beside it."""

import re

from support.endpoint import calls

PLUGIN = """
import asyncio, ctypes, os
from gavel import Specialist, tool

def note(path):
    with open(path, "a") as file:
        print(os.getpid(), file=file)

@tool(effect="read")
def hold(folder: str) -> str:
    while not os.path.exists(f"{folder}/wait"):
        ctypes.CDLL(None).usleep(10_000)
    note(f"{folder}/hold")
    ctypes.PyDLL(None).system(f"until [ -e {folder}/go ]; do sleep 0.1; done".encode())
    return "Held."

@tool(effect="idempotent", timeout_seconds=6)
async def wait(folder: str) -> str:
    note(f"{folder}/wait")
    while not os.path.exists(f"{folder}/go"):
        await asyncio.sleep(0.1)
    await asyncio.sleep(0.1)
    return "Waited."

lab = Specialist(name="lab", skills=["lab"], instructions="Work.", tools=[hold, wait])
"""


def goal_in(folder):
    folder.mkdir()
    tasks = [{"id": do, "skill": "lab", "do": f"<{do} {folder}>"} for do in ("hold", "wait")]
    return {"goal": "Run the lab.", "strategy": "solo", "tasks": tasks}


def model(request):
    name, folder = re.search(r"Your task: <(hold|wait) (.*?)>", request.text).groups()
    return "".join(request.tool_results) or calls((name, {"folder": folder}))


def pids_in(folder, name):
    """Of the agents that have begun a call of this tool."""
    path = folder / name
    return list(map(int, path.read_text().split())) if path.exists() else []
