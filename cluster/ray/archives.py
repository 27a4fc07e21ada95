"""Archives in the memory of Ray's head.

An actor's large argument would belong to the supervisor that passed it, so that the actor could
not restart once that supervisor had gone.
"""

import ray
from ray.experimental import internal_kv

from gavel.protocols.errors import UnavailableError


def _namespace() -> str:
    return f"gavel-bundle/{ray.get_runtime_context().namespace}/"


def store_archive(name: str, content: bytes) -> None:
    internal_kv._internal_kv_put(name, content, namespace=_namespace())


def fetch_archive(name: str) -> bytes:
    content: bytes | None = internal_kv._internal_kv_get(name, namespace=_namespace())
    if content is None:
        raise UnavailableError("Ray no longer holds this actor's plugins. Restart gavel serve.")
    return content


def drop_archives(keep: str) -> None:
    for name in internal_kv._internal_kv_list("", namespace=_namespace()):
        if name.decode() != keep:
            internal_kv._internal_kv_del(name, namespace=_namespace())
