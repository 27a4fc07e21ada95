"""A goal's files, with all that is needed to save them without overwriting a user's work."""

from collections.abc import AsyncIterable, Mapping
from functools import partial
from hashlib import sha256

from gavel.cluster.goals.client import Goals
from gavel.coordinator.deliverable import deliverable
from gavel.coordinator.state import GoalState
from gavel.intake.submission import stored_inputs
from gavel.protocols.errors import InputError
from gavel.protocols.files import Blob
from gavel.protocols.product import Product
from gavel.protocols.rows import RESULTS
from gavel.views.items import results_csv
from gavel.views.shape import Shape


class File(Shape):
    sha256: str
    size: int
    mode: int | None
    """Its permission bits, or 0o120000 for a link. Null if any new file's will do."""
    rendered: bool
    """Whether Gavel made it from Markdown."""

    @property
    def blob(self) -> Blob:
        return Blob(self.sha256, self.size, self.mode)


class Checkout(Shape):
    head: str
    """The commit that was checked out. Empty if there was none yet."""
    autocrlf: str
    given: list[str]
    """The inputs that are no part of the repository."""
    private: list[str]
    """The files that may hold secrets."""


class Files(Shape):
    delivered: dict[str, File]
    inputs: dict[str, File]
    revised: dict[str, File]
    """Those of the deliverable that the goal was started from."""
    deleted: list[str] = []
    deleted_before: list[str] = []
    """The inputs that the deliverable which it was started from had deleted."""
    deliver: list[str] = []
    """The files that the goal was asked for by name."""
    repository: Checkout | None = None

    def sides(self) -> tuple[dict[str, Blob], dict[str, Blob]]:
        """The files that the patch leads from, and to."""
        apart = set(self.repository.given if self.repository else ())
        before = {name: file.blob for name, file in self.inputs.items() if name not in apart}
        after = before | {n: file.blob for n, file in self.delivered.items() if n not in apart}
        for name in self.deleted:
            after.pop(name, None)
        return before, after


async def files_of(goals: Goals, state: GoalState) -> Files:
    earlier = next((s.product for s in state.submit.seeds if s.task is None), Product(answer=""))
    product, repository = deliverable(state), state.submit.repository
    inputs = await stored_inputs(goals, state)

    def deleted_by(product: Product) -> list[str]:
        return sorted(p for p, v in product.versions.items() if p in inputs and not v.blob)

    made = {RESULTS: await _measured(results_csv(goals.files, state))} if state.rows else {}
    return Files(
        delivered=_listed(made | product.files),
        inputs=_listed(inputs),
        revised=_listed(earlier.files),
        deleted=deleted_by(product),
        deleted_before=deleted_by(earlier),
        deliver=list(state.spec.deliver),
        repository=Checkout.model_validate(repository, from_attributes=True)
        if repository
        else None,
    )


async def patch_of(goals: Goals, state: GoalState) -> bytes:
    from gavel.agents.workspace.patches import patch

    if state.rows:
        raise InputError(
            f"Goal {state.id} is a batch, so it has no patch. Its result is {RESULTS}."
        )
    before, after = (await files_of(goals, state)).sides()
    return await patch(before, after, partial(goals.files.get, state.id))


async def _measured(pieces: AsyncIterable[bytes]) -> Blob:
    digest, size = sha256(), 0
    async for piece in pieces:
        digest.update(piece)
        size += len(piece)
    return Blob(digest.hexdigest(), size)


def _listed(blobs: Mapping[str, Blob]) -> dict[str, File]:
    return {
        name: File(sha256=blob.sha256, size=blob.size, mode=blob.mode, rendered=bool(blob.markdown))
        for name, blob in blobs.items()
    }
