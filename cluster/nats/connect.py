"""Opens one socket to one NATS server, with credentials and TLS."""

import asyncio
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import nats.errors

from gavel.cluster.nats.internals import DirectClient
from gavel.cluster.telemetry.logs import log
from gavel.protocols.deployment import NatsAccess
from gavel.protocols.errors import InputError
from gavel.protocols.limits import MAX_INLINE_BYTES

HEADER_BYTES = 4096
_CONNECT_SECONDS = 2


class RefusedError(Exception):
    """Waiting will not help. The message goes on from "NATS at <address>"."""


def addresses(access: NatsAccess) -> str:
    """For messages, so without any password that a URL holds."""
    return ", ".join(server.rpartition("@")[2] for server in access.servers)


def check_access(access: NatsAccess) -> None:
    if not access.servers or not all(map(_is_address, access.servers)):
        raise InputError(f"{addresses(access)!r} is not a NATS address. Write nats://HOST:PORT.")
    files = (access.credentials_file, access.tls_ca_file, access.tls_cert_file, access.tls_key_file)
    for name in filter(None, files):
        try:
            Path(name).open("rb").close()
        except OSError as error:
            raise InputError(f"Cannot read {name} for NATS: {error.strerror}.") from error
    if access.credentials_file:
        content = Path(access.credentials_file).read_bytes()
        if not all(
            f"BEGIN {part}".encode() in content for part in ("NATS USER JWT", "USER NKEY SEED")
        ):
            raise InputError(
                f"{access.credentials_file} is not a NATS credentials file. "
                "Make one with `nsc generate creds`."
            )


def _is_address(server: str) -> bool:
    try:
        url = urlsplit(server if "://" in server else f"nats://{server}")
        return url.scheme in ("nats", "tls") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


async def open_client(
    server: str, access: NatsAccess, name: str, on_close: Callable[[], None]
) -> DirectClient:
    """Raises `OSError` or nats-py's `Error` where another try may work."""
    client = DirectClient()
    errors: list[Exception] = []

    async def closed() -> None:
        on_close()

    async def failed(error: Exception) -> None:
        errors[:] = [error]
        if client.is_connected and not isinstance(error, OSError | nats.errors.UnexpectedEOF):
            log.warning("nats error", client=name, error=str(error))

    try:
        with _keeping_cancellation():
            await client.connect(
                server,
                name=name,
                token=access.token,
                user=access.user,
                password=access.password,
                user_credentials=access.credentials_file,
                tls=_tls(access),
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                connect_timeout=_CONNECT_SECONDS,
                skip_subject_validation=True,
                closed_cb=closed,
                error_cb=failed,
            )
        if client.max_payload < MAX_INLINE_BYTES + HEADER_BYTES:
            raise RefusedError(
                f"takes messages of only {client.max_payload} bytes. Set its max_payload to 1MB."
            )
    except BaseException as error:
        # A client that never had a socket fails to close in several ways.
        with suppress(Exception):
            async with asyncio.timeout(_CONNECT_SECONDS):
                await client.close()
        cause = errors[0] if errors and isinstance(error, nats.errors.NoServersError) else error
        raise _explain(cause) from None
    client.take_over()
    return client


@contextmanager
def _keeping_cancellation() -> Iterator[None]:
    """nats-py connects through `asyncio.wait_for`, which in Python 3.11 can swallow one."""
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError


def _explain(error: BaseException) -> BaseException:
    if "authorization" in str(error).lower():
        return RefusedError(
            "refused the credentials. Check the token, password or credentials file."
        )
    tls_errors = (
        ssl.SSLError,
        nats.errors.SecureConnRequiredError,
        nats.errors.SecureConnWantedError,
    )
    if isinstance(error, tls_errors) and not isinstance(error, ssl.SSLEOFError):
        return RefusedError(f"did not agree on TLS ({error}). Check the address and the TLS files.")
    expected = (OSError, nats.errors.Error, RefusedError)
    if isinstance(error, Exception) and not isinstance(error, expected):
        return RefusedError(f"could not be greeted ({error!r}). Check the address and credentials.")
    return error


def _tls(access: NatsAccess) -> ssl.SSLContext | None:
    if not (access.tls_ca_file or access.tls_cert_file):
        return None
    context = ssl.create_default_context(cafile=access.tls_ca_file)
    if access.tls_cert_file:
        context.load_cert_chain(access.tls_cert_file, access.tls_key_file)
    return context
