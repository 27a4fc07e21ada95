"""What came of applying a goal's changes to a repository."""

from gavel.protocols.errors import GavelError
from gavel.views.shape import Shape


class Applied(Shape):
    id: str
    written: list[str]
    deleted: list[str]
    """Both are empty if there was nothing to do."""
    branch: str | None = None
    commit: str | None = None
    warnings: list[str] = []


class Conflict(Shape):
    path: str
    cause: str
    lines: list[tuple[int, int]] = []
    """The first and last line of each place, in your file."""

    def __str__(self) -> str:
        spans = [f"{first}-{last}" if last > first else str(first) for first, last in self.lines]
        word = "line" if len(spans) == 1 and "-" not in spans[0] else "lines"
        return f"{self.path}{f', {word} ' * bool(spans)}{', '.join(spans)}: {self.cause}"


class ConflictError(GavelError):
    """The goal's changes and yours cannot both be kept. Nothing was changed."""

    def __init__(self, message: str, conflicts: list[Conflict]) -> None:
        super().__init__(message)
        self.conflicts = conflicts
