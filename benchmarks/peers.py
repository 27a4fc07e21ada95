"""One peer's turn in speed.py. Runs in an environment made from peers.txt, and prints seconds."""

import asyncio
import operator
import os
import sys
import time
from functools import partial
from typing import Annotated, TypedDict

from openai import AsyncOpenAI

os.environ |= {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}

AT_A_TIME = 64
_WARM_UP_TASKS = 200


def asker(url):
    client = AsyncOpenAI(base_url=url, api_key="none", max_retries=0)

    async def ask(number, earlier=""):
        messages = [
            {"role": "system", "content": "Do the task."},
            {"role": "user", "content": f"{earlier}\n\nYour task: t{number}"},
        ]
        reply = await client.chat.completions.create(model="m", messages=messages)
        return reply.choices[0].message.content

    return ask


async def plainly(ask, shape, tasks):
    if shape == "chain":
        answer = ""
        for number in range(tasks):
            answer = await ask(number, answer)
        return [answer]
    slots = asyncio.Semaphore(AT_A_TIME)

    async def one(number):
        async with slots:
            return await ask(number)

    return await asyncio.gather(*map(one, range(tasks)))


async def timed(run, tasks):
    await run(_WARM_UP_TASKS)
    began = time.perf_counter()
    await run(tasks)
    return time.perf_counter() - began


async def sdk(ask, shape, tasks, folder):
    return await timed(lambda count: plainly(ask, shape, count), tasks)


async def langgraph(ask, shape, tasks, folder, keep_answers=True):
    """Like Gavel it ends with every task's answer, or else with a chain's last one only."""
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import END, START, StateGraph
    from langgraph.types import Send

    class State(TypedDict):
        count: int
        number: int
        answer: str
        answers: Annotated[list, operator.add]

    async def link(state):
        answer = await ask(state["number"], state["answer"])
        kept = {"answers": [answer]} if keep_answers else {}
        return {"number": state["number"] + 1, "answer": answer, **kept}

    async def branch(state):
        return {"answers": [await ask(state["number"])]}

    graph = StateGraph(State)
    if shape == "chain":
        # One node in a loop: LangGraph is much slower over a graph of 2,000 nodes.
        graph.add_node("task", link).add_edge(START, "task")
        graph.add_conditional_edges("task", lambda s: "task" if s["number"] < s["count"] else END)
    else:
        graph.add_node("task", branch).add_edge("task", END)
        graph.add_conditional_edges(
            START, lambda s: [Send("task", {"number": n}) for n in range(s["count"])]
        )
    async with AsyncSqliteSaver.from_conn_string(f"{folder}/langgraph.sqlite") as saver:
        app = graph.compile(checkpointer=saver)

        async def run(count):
            config = {
                "configurable": {"thread_id": str(time.time())},
                "max_concurrency": AT_A_TIME,
                "recursion_limit": count + 10,
            }
            start = {"count": count, "number": 0, "answer": ""}
            await app.ainvoke(start, config, durability="sync")

        return await timed(run, tasks)


async def dbos(ask, shape, tasks, folder):
    from dbos import DBOS

    store = f"sqlite:///{folder}/dbos.sqlite"
    quiet = {"enable_otlp": False, "run_admin_server": False, "log_level": "ERROR"}
    DBOS(config={"name": "speed", "system_database_url": store, **quiet})
    step = DBOS.step(name="ask")(ask)

    @DBOS.workflow(name="run")
    async def run(count):
        return await plainly(step, shape, count)

    DBOS.launch()
    try:
        return await timed(run, tasks)
    finally:
        DBOS.destroy()


if __name__ == "__main__":
    peer, url, shape, tasks, folder = sys.argv[1:]
    lean = partial(langgraph, keep_answers=False)
    run = {"SDK": sdk, "LangGraph": langgraph, "LangGraph-lean": lean, "DBOS": dbos}[peer]
    print(asyncio.run(run(asker(url), shape, int(tasks), folder)))
