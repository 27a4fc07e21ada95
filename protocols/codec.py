"""Bytes on the bus and in the journal: msgpack of `[format version, value]`."""

from functools import cached_property
from typing import Any, Generic, TypeVar

import msgpack
from pydantic import BaseModel, ConfigDict, TypeAdapter

from gavel.protocols.errors import BadMessageError, NewerFormatError

FORMAT_VERSION = 2

_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, msgpack.UnpackException)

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


def packed(value: object) -> bytes:
    body: bytes = msgpack.packb([FORMAT_VERSION, value])
    return body


def unpacked(body: bytes) -> Any:
    version, value = msgpack.unpackb(body)
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"A record has format {version}, and this Gavel reads up to {FORMAT_VERSION}. "
            "Upgrade Gavel to open it; nothing was changed."
        )
    return value


class Codec(Generic[T]):
    def __init__(self, shape: Any) -> None:
        self._shape = shape

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self._shape)

    def encode(self, value: T) -> bytes:
        plain = self._adapter.serializer.to_python(value)
        self._shrink(plain)
        return packed(plain)

    def decode(self, body: bytes) -> T:
        try:
            plain = unpacked(body)
            self._restore(plain)
            value: T = self._adapter.validator.validate_python(plain)
        except _MALFORMED as error:
            raise BadMessageError(str(error)) from error
        return value

    def _shrink(self, plain: Any) -> None:
        """Take out of the plain value what `_restore` can put back."""

    def _restore(self, plain: Any) -> None:
        """The value is not yet validated."""
