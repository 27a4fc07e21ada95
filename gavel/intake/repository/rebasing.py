"""What becomes of an earlier goal's changes when a revision starts from other files."""

from collections.abc import AsyncIterator, Callable, Collection, Mapping
from typing import NamedTuple

from gavel.intake.names import clashes, listed
from gavel.intake.repository.checkout import as_recorded, beside, check_apart
from gavel.intake.revision import knowing_of
from gavel.protocols.files import Blob
from gavel.protocols.product import Product
from gavel.protocols.repository import Repository


class Base(NamedTuple):
    inputs: dict[str, Blob]
    repository: Repository | None


async def rebased(
    product: Product, earlier: Base, new: Base, read: Callable[[Blob], AsyncIterator[bytes]]
) -> tuple[Base, Product]:
    """`new` is what came with the revision. It, or the earlier goal, has a repository."""
    inputs, repository = _joined(earlier, new, product)
    if new.inputs or new.repository:
        moved = _moved(product, earlier.inputs, inputs, repository.given)
        own = {name: blob for name, blob in new.inputs.items() if name not in moved.versions}
        told = moved.model_copy(update={"versions": product.versions})
        told = await knowing_of(told, earlier.inputs | product.files, own, read)
        product = told.model_copy(update={"versions": moved.versions})
    return Base(inputs, repository), product


def _joined(earlier: Base, new: Base, product: Product) -> tuple[dict[str, Blob], Repository]:
    """The repository as it was last given, and all that was given beside it."""
    before, old = earlier
    if new.repository:
        inner = tuple(f"{folder}/" for folder in old.submodules) if old else ()
        names = {name for name in (old.given if old else before) if not name.startswith(inner)}
        kept = {name: before[name] for name in sorted(names - clashes(names, new.inputs))}
        return beside(new.inputs, new.repository, kept)
    assert old
    check_apart({*before, *product.files} - ({*old.given} & {*new.inputs}), new.inputs)
    return beside(before, old, new.inputs)


def _moved(
    product: Product, before: Mapping[str, Blob], now: Mapping[str, Blob], given: Collection[str]
) -> Product:
    """The user's files win. `given` are those of `now` that are no part of the repository.

    Changes that the user has not applied are kept. Once some are found applied, the others were
    turned down or undone, and to bring them back would overrule the user.
    """
    changes = {p: v for p, v in product.versions.items() if not _same(v.blob, before.get(p))}
    applied = {path for path, version in changes.items() if _same(now.get(path), version.blob)}
    edited = {path for path in changes if not _same(now.get(path), before.get(path))}
    stays = now.keys() - {path for path, version in changes.items() if not version.blob}
    edited |= clashes([p for p, v in changes.items() if v.blob and p not in now], stays)
    dropped = changes.keys() - {*given} | edited if applied - {*given} else edited
    warnings = product.warnings
    if named := listed(sorted(dropped - applied)):
        warnings += (f"Your own state of {named} took the place of the earlier goal's changes.",)
    kept = {
        path: version.model_copy(update={"blob": version.blob and as_recorded(version.blob)})
        for path, version in changes.items()
        if path not in dropped
    }
    # They passed on other files.
    passed = {run: p.model_copy(update={"files": ""}) for run, p in product.passed.items()}
    return product.model_copy(update={"versions": kept, "warnings": warnings, "passed": passed})


def _same(one: Blob | None, other: Blob | None) -> bool:
    if one and other:
        return (one.sha256, as_recorded(one).mode) == (other.sha256, as_recorded(other).mode)
    return one is other
