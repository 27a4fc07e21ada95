"""Which writes a replica has received."""

from dataclasses import dataclass, field

from gavel.protocols.board import Dot


@dataclass
class Context:
    """A vector clock, plus the dots that arrived ahead of their writer's earlier ones."""

    clock: dict[str, int] = field(default_factory=dict)
    early: set[Dot] = field(default_factory=set)

    def __contains__(self, dot: Dot) -> bool:
        return dot.counter <= self.clock.get(dot.writer, 0) or dot in self.early

    def add(self, dot: Dot) -> None:
        writer, counter = dot
        reached = self.clock.get(writer, 0)
        if counter > reached + 1:
            self.early.add(dot)
        elif counter == reached + 1:
            while self.early and (following := Dot(writer, counter + 1)) in self.early:
                self.early.remove(following)
                counter += 1
            self.clock[writer] = counter
