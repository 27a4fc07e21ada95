"""A goal's files, with all that is needed to save them without overwriting a user's work."""

from collections.abc import Mapping

from gavel.cluster.goals.client import Goals
from gavel.coordinator.deliverable import deliverable
from gavel.coordinator.state import GoalState
from gavel.intake.submission import stored_inputs
from gavel.protocols.files import Blob
from gavel.views.shape import Shape


class File(Shape):
    sha256: str
    size: int
    mode: int | None
    """Its permission bits. Null if any new file's will do."""
    rendered: bool
    """Whether Gavel made it from Markdown."""


class Files(Shape):
    delivered: dict[str, File]
    inputs: dict[str, File]
    revised: dict[str, File]
    """Those of the deliverable that the goal was started from."""


async def files_of(goals: Goals, state: GoalState) -> Files:
    earlier = (seed.product.files for seed in state.submit.seeds if seed.task is None)
    return Files(
        delivered=_listed(deliverable(state).files),
        inputs=_listed(await stored_inputs(goals, state)),
        revised=_listed(next(earlier, {})),
    )


def _listed(blobs: Mapping[str, Blob]) -> dict[str, File]:
    return {
        name: File(sha256=blob.sha256, size=blob.size, mode=blob.mode, rendered=bool(blob.markdown))
        for name, blob in blobs.items()
    }
