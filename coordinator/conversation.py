"""A goal's messages and answers, and which of them each task is to hear."""

from gavel.coordinator.tasks import Attempt, Task
from gavel.protocols.award import Question
from gavel.protocols.conversation import Said
from gavel.protocols.events import Answered


class Conversation:
    def __init__(self) -> None:
        self.said: list[Said] = []

    def add_message(self, text: str, at: float) -> None:
        self.said.append(Said(number=len(self.said) + 1, at=at, text=text))

    def add_objection(self, reason: str, at: float) -> None:
        """To a plan. It holds for all later plans, and for their tasks."""
        asked, number = "Go ahead with an earlier plan?", len(self.said) + 1
        self.said.append(Said(number=number, at=at, text=f"No. {reason}", question=asked))

    def add_answer(self, answer: Answered, question: Question, task: Task, at: float) -> None:
        self.said.append(
            Said(
                number=len(self.said) + 1,
                at=at,
                text=answer.text if answer.approved else answer.reason,
                question=question.text,
                choices=question.choices,
                key=question.key,
                task=task.id,
                is_declined=not answer.approved,
                row=task.row,
            )
        )

    def for_task(self, task: Task, after: int = 0) -> tuple[Said, ...]:
        return tuple(said for said in self.said[after:] if said.row in (0, task.row))

    def messages(self, after: int) -> list[Said]:
        return [said for said in self.said[after:] if not said.question]

    def missed_by(self, attempt: Attempt) -> bool:
        """Whether a message came too late for the attempt's model."""
        heard = attempt.delivered.heard if attempt.delivered else 0
        return bool(attempt.spent.tokens and self.messages(max(heard, attempt.said_before)))
