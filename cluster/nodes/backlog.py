"""The goals whose inbox a coordinator has yet to look at. Users take turns."""

import asyncio
from heapq import heappop, heappush
from itertools import count


class Backlog:
    def __init__(self) -> None:
        self._by_user: dict[str, list[tuple[int, int, str]]] = {}
        self._goals: set[str] = set()
        self._order = count()
        self._size = asyncio.Semaphore(0)

    def add(self, goal: str, user: str, priority: int = 0) -> None:
        if goal not in self._goals:
            self._goals.add(goal)
            heappush(self._by_user.setdefault(user, []), (-priority, next(self._order), goal))
            self._size.release()

    async def take(self) -> str:
        await self._size.acquire()
        user = next(iter(self._by_user))
        waiting = self._by_user.pop(user)
        goal = heappop(waiting)[-1]
        if waiting:
            self._by_user[user] = waiting
        self._goals.remove(goal)
        return goal
