"""The `[nats]` section: how `gavel serve` reaches an existing NATS."""

from typing import Self

from pydantic import Field, model_validator

from gavel.protocols.codec import Written


class NatsConfig(Written):
    replicas: int = Field(default=1, ge=1, le=5)
    """Copies of each stream. It counts when the streams are first created."""
    store_gb: float | None = Field(default=None, ge=0.001, le=1e6)
    """The most that the streams hold on each server, in GiB."""
    token_env: str | None = None
    user: str | None = None
    password_env: str | None = None
    credentials_file: str | None = None
    """This and the TLS files are relative to gavel.toml."""
    tls_ca_file: str | None = None
    tls_cert_file: str | None = None
    tls_key_file: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.user is None) != (self.password_env is None):
            raise ValueError("user and password_env go together: set both or neither")
        if self.token_env and (self.user or self.credentials_file):
            raise ValueError("token_env cannot be combined with user or credentials_file")
        if self.tls_key_file and not self.tls_cert_file:
            raise ValueError("tls_key_file needs tls_cert_file")
        return self
