"""The project that a goal belongs to. On one machine each has its own coordinator and agents."""

from hashlib import sha256

from gavel.protocols.codec import Wire
from gavel.protocols.goal import Budget


class Project(Wire):
    folder: str = ""
    """Absolute, or from the home if that lies inside it. Empty on a server, which is one project,
    and for a goal that was stored before there were projects."""
    config: str = ""
    """The name of the config file in that folder."""
    variables: dict[str, str] = {}
    """For each variable that decides where work goes, a few digits of its value's hash."""
    unpriced: tuple[str, ...] | None = None
    """Its models of no known price, whose calls no dollar budget caps. None if nobody noted it."""

    def covers(self, folder: str) -> bool:
        """Whether the goals of that project are this one's to run."""
        return self.folder in ("", folder)

    def is_priced(self, budget: Budget) -> bool:
        """With a dollar budget that the user set, models of no price are passed over."""
        return self.unpriced == () or budget.usd is not None

    def changes_since(self, earlier: "Project") -> list[str]:
        """What this has otherwise than a goal had when it was submitted or last resumed."""
        if not self.folder:
            return []
        config = [f"the config {earlier.config}"] if earlier.config not in ("", self.config) else []
        was = earlier.variables.items()
        return config + [name for name, mark in was if self.variables.get(name, "") != mark]


SERVER = Project()


def token(folder: str) -> str:
    """Stands for a project in subjects."""
    return sha256(folder.encode()).hexdigest()[:16] if folder else ""


def default_space(owner: str, folder: str) -> str:
    """Where a user's goals keep their findings. No user's name holds a blank."""
    return f"{owner} in {folder}" if folder else owner
