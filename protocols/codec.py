"""Bytes on the bus and in the journal: msgpack of `[format version, value]`."""

from typing import Any, Generic, TypeVar

import msgpack
from pydantic import BaseModel, ConfigDict, TypeAdapter

from gavel.protocols.errors import BadMessageError, NewerFormatError

FORMAT_VERSION = 2

T = TypeVar("T")


class Wire(BaseModel):
    """A value that Gavel's own parts exchange or store."""

    # Building every schema at import would cost each command and actor a tenth of a second.
    model_config = ConfigDict(frozen=True, defer_build=True)


class Written(BaseModel):
    """A value that a user writes, in which an unknown field is a mistake."""

    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
    )


class Codec(Generic[T]):
    def __init__(self, shape: Any) -> None:
        self._shape = shape
        self._built: TypeAdapter[T] | None = None

    @property
    def _adapter(self) -> TypeAdapter[T]:
        if self._built is None:
            self._built = TypeAdapter(self._shape)
        return self._built

    def encode(self, value: T) -> bytes:
        body: bytes = msgpack.packb([FORMAT_VERSION, self._adapter.dump_python(value)])
        return body

    def decode(self, body: bytes) -> T:
        try:
            version, value = msgpack.unpackb(body)
            if version > FORMAT_VERSION:
                raise NewerFormatError(
                    f"A record has format {version}, and this Gavel reads up to {FORMAT_VERSION}. "
                    "Upgrade Gavel to open it; nothing was changed."
                )
            return self._adapter.validate_python(value)
        except (ValueError, TypeError, msgpack.UnpackException) as error:
            raise BadMessageError(str(error)) from error
