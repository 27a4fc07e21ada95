"""The files by which commands find a home's daemon, or learn that it has none."""

import fcntl
import json
import os
import secrets
import shutil
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# Ray's sockets lie 88 bytes below the temporary folder, and a socket's path may have 103.
MAX_TEMP_PATH_BYTES = 15


class Address(NamedTuple):
    port: int
    token: str


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().resolve()
        self.logs = self.path / "logs"
        self.stderr = self.logs / "stderr.log"
        """What the stack's processes print outside their logs, since the stack last started."""
        self.token_file = self.path / "token"
        self.ports_file = self.path / "ports.json"
        # Every version locks this name, so that two of them never run one home.
        self._lock = self.path / "keeper.lock"
        self._address = self.path / "keeper.json"
        self._scratch_prefix = f"gavel-{zlib.crc32(bytes(self.path)):08x}-"

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(PermissionError):
            self.path.chmod(0o700)
        self.logs.mkdir(exist_ok=True)

    def lock(self) -> int | None:
        """The right to run this home's stack, held until the descriptor's last copy closes."""
        descriptor = os.open(self._lock, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        self.withdraw_address()
        os.ftruncate(descriptor, 0)
        return descriptor

    def note_first_pid(self, pid: int) -> None:
        """Only for the lock's holder. A full disk must not keep the stack from starting."""
        with suppress(OSError):
            self._lock.write_text(str(pid))

    def first_pid(self) -> int | None:
        """The process from which the stack descends, known before the daemon has an address."""
        with suppress(OSError, ValueError):
            return int(self._lock.read_text())
        return None

    def is_locked(self) -> bool:
        try:
            with self._lock.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except (FileNotFoundError, NotADirectoryError):
            pass
        return False

    def address(self) -> Address | None:
        """Where the daemon listens. What a dead one left behind does not count."""
        try:
            return Address(**json.loads(self._address.read_bytes())) if self.is_locked() else None
        except FileNotFoundError:
            return None

    def publish_address(self, address: Address) -> None:
        draft = self._address.with_suffix(".new")
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            json.dump(address._asdict(), file)
        draft.replace(self._address)

    def withdraw_address(self) -> None:
        self._address.unlink(missing_ok=True)

    def token(self) -> str:
        """The admin's token for the API. It is made once, so that links outlast a restart."""
        with os.fdopen(os.open(self.token_file, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            os.fchmod(file.fileno(), 0o600)
            if not (token := file.read().strip()):
                file.write((token := secrets.token_hex(32).encode()) + b"\n")
        return token.decode(errors="replace")

    def make_scratch(self) -> Path:
        return Path(tempfile.mkdtemp(prefix=self._scratch_prefix, dir=_short_temp()))

    def clear_scratch(self) -> None:
        """Remove this home's scratch folders, a dead stack's too. Only for the lock's holder."""
        for folder in _short_temp().glob(f"{self._scratch_prefix}*"):
            shutil.rmtree(folder, ignore_errors=True)


def _short_temp() -> Path:
    temp = Path(tempfile.gettempdir())
    return temp if len(bytes(temp)) <= MAX_TEMP_PATH_BYTES else Path("/tmp")
