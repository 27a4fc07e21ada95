"""What a client writes to a goal's inbox."""

from typing import Annotated, Literal

from pydantic import Field

from gavel.protocols.board import Dot
from gavel.protocols.codec import Codec, Wire
from gavel.protocols.conversation import Said
from gavel.protocols.files import Blob
from gavel.protocols.goal import Budget, GoalSpec
from gavel.protocols.product import Product
from gavel.protocols.project import Project
from gavel.protocols.repository import Repository
from gavel.protocols.rows import Batch


class Seed(Wire):
    """A product taken over from another goal. It is in the step log of `dot.writer`."""

    task: str | None
    """The task that it stands in for; None is a deliverable that every task is shown."""
    product: Product
    dot: Dot
    specialist: str | None = None
    model: str | None = None
    heard: int = 0


class Submit(Wire):
    kind: Literal["submit"] = "submit"
    at: float
    spec: GoalSpec
    inputs: Blob | None = None
    """The manifest of the input files."""
    repository: Repository | None = None
    batch: Batch | None = None
    """With it, the spec's one task is done for each row."""
    skipped: dict[str, str] = {}
    """Inputs that were left out, with the reason."""
    owner: str = "local"
    project: Project = Project()
    read_at: float | None = None
    """When the inputs were read, if they all come from an earlier goal."""
    parent: str | None = None
    seeds: tuple[Seed, ...] = ()
    earlier: tuple[str, ...] = ()
    """The goals before it in its thread, oldest first."""
    thread: Blob | None = None
    """What was asked and answered in them."""
    said: tuple[Said, ...] = ()
    """For a fork, what the user said to the goal that it repeats."""


class Resume(Wire):
    kind: Literal["resume"] = "resume"
    budget: Budget = Budget()
    project: Project | None = None
    """The goal is this project's from now on."""
    user: str = ""


class Pause(Wire):
    kind: Literal["pause"] = "pause"
    user: str = ""


class Cancel(Wire):
    kind: Literal["cancel"] = "cancel"
    user: str = ""


class Answer(Wire):
    """Answers a question, and resumes the goal."""

    kind: Literal["answer"] = "answer"
    question: str
    approved: bool
    user: str = ""
    reason: str = ""
    is_expiry: bool = False
    text: str = ""
    """The words that answer an `ask`."""

    @classmethod
    def by_expiry(cls, question: str) -> "Answer":
        reason = "Nobody answered in time."
        return cls(question=question, approved=False, reason=reason, is_expiry=True)


class Tell(Wire):
    kind: Literal["tell"] = "tell"
    text: str
    user: str = ""


Command = Annotated[Submit | Resume | Pause | Cancel | Answer | Tell, Field(discriminator="kind")]
COMMAND: Codec[Command] = Codec(Command)
