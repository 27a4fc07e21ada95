"""What every process of one Gavel is started with."""

from pydantic import Field

from gavel.protocols.codec import Wire
from gavel.protocols.config import Config
from gavel.protocols.project import Project


class NatsAccess(Wire):
    servers: tuple[str, ...]
    token: str | None = Field(default=None, repr=False)
    user: str | None = None
    password: str | None = Field(default=None, repr=False)
    credentials_file: str | None = None
    """A `.creds` file. This and the TLS files are paths on every machine that connects."""
    tls_ca_file: str | None = None
    tls_cert_file: str | None = None
    tls_key_file: str | None = None
    replicas: int = 1
    store_gb: float | None = None
    store_folder: str | None = None
    """Where the server keeps its data, if that is on this machine. Writers leave it some room."""
    market: str = ""
    """The token of the project whose coordinator and agents this connection hears."""


class Code(Wire):
    """What one specialist's agents are made of."""

    skills: tuple[str, ...] = ()
    plugins: tuple[str, ...] | None = None
    """Those that its agents import; by default all."""
    digest: str = ""
    """Of their files."""
    secrets: tuple[str, ...] = ()
    """The names of the variables whose values are redacted, whichever specialist declares them."""
    variables: dict[str, str] = Field(default={}, repr=False)
    """Those that any plugin sets as it is imported, as from a .env."""


class Deployment(Wire):
    config: Config
    """With `models` filled in, the local one included."""
    nats: NatsAccess
    specialists: tuple[str, ...]
    """The names of those that are switched on."""
    home: str
    """This machine's folder for logs, indexes and tasks' files."""
    cache: str
    """This machine's folder for downloads."""
    code: dict[str, Code] = {}
    """By specialist."""
    project: Project = Project()
    since: int = 0
    """Goals with no command after this sequence of the inbox are left alone."""
    relay_logs: bool = False
    """Nodes copy their logs to the bus, for `gavel serve` to print."""
    replacement_seconds: float = 0.0
    """How long a lost machine may take to be replaced. Goals wait that much longer for an agent."""
