"""What a user has said to a goal, and to the goals before it in its thread."""

from gavel.protocols.codec import Codec, Wire

MAX_MESSAGE_CHARS = 10_000
MAX_SAID_CHARS = 100_000
"""Of all that a goal's tasks are shown."""
MAX_QUESTION_CHARS = 4000
MAX_CHOICES, MAX_CHOICE_CHARS = 20, 300


class Said(Wire):
    """A message, or with a `question` the answer to it."""

    number: int
    """From 1, in the order in which the goal got them."""
    at: float
    text: str
    question: str = ""
    choices: tuple[str, ...] = ()
    key: str = ""
    task: str | None = None
    is_declined: bool = False
    """The user would not answer, and `text` is any reason for that."""
    row: int = 0
    """In a batch, an answer is only for the row that asked."""

    def __str__(self) -> str:
        """As an item of a list."""
        return self._words.replace("\n", "\n  ")

    @property
    def _words(self) -> str:
        if not self.question:
            return self.text
        reply = "The user would not answer." if self.is_declined else "The user answered:"
        choices = f" (Choices: {' | '.join(self.choices)})" * bool(self.choices)
        return f"The user was asked: {self.question}{choices}\n{reply} {self.text}".rstrip()


class Exchange(Wire):
    """One earlier goal of a thread."""

    request: str
    constraints: tuple[str, ...]
    said: tuple[Said, ...]
    answer: str
    shortfall: str
    """Why it was not done, in words that give no check's expected answer away."""


THREAD: Codec[tuple[Exchange, ...]] = Codec(tuple[Exchange, ...])
