"""Goals that each need some work of a coordinator's, done a few at a time. Users take turns."""

import asyncio
from collections.abc import Awaitable, Callable
from heapq import heappop, heappush
from itertools import count

_AT_ONCE = 8


class Backlog:
    def __init__(self, work: Callable[[str], Awaitable[None]], tasks: asyncio.TaskGroup) -> None:
        self._work, self._tasks = work, tasks
        self._by_user: dict[str, list[tuple[int, int, str]]] = {}
        self._goals: set[str] = set()
        self._order = count()
        self._workers = 0

    def add(self, goal: str, user: str, priority: int = 0) -> None:
        if goal not in self._goals:
            self._goals.add(goal)
            heappush(self._by_user.setdefault(user, []), (-priority, next(self._order), goal))
            if self._workers < _AT_ONCE:
                self._workers += 1
                self._tasks.create_task(self._work_off())

    async def _work_off(self) -> None:
        while self._by_user:
            user = next(iter(self._by_user))
            waiting = self._by_user.pop(user)
            goal = heappop(waiting)[-1]
            if waiting:
                self._by_user[user] = waiting
            self._goals.remove(goal)
            await self._work(goal)
        self._workers -= 1
