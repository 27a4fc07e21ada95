"""Who holds which token, and what is theirs."""

import hmac
import re
from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

from gavel.protocols.config.users import OPERATOR, UserConfig
from gavel.protocols.errors import InputError

_TOKEN = re.compile(r"[!-~]{16,512}")
_MAKE_ONE = "Make one with: openssl rand -hex 32"


class User(NamedTuple):
    name: str
    admin: bool

    def may_see(self, owner: str | None) -> bool:
        return self.admin or owner == self.name


def stored_space(owner: str, space: str | None) -> str | None:
    """The name under which an owner's space is kept. The operator's are the command line's."""
    return space if space is None or owner == OPERATOR else f"{owner}/{space}"


def given_space(owner: str, stored: str | None) -> str | None:
    return stored if stored is None or owner == OPERATOR else stored.removeprefix(f"{owner}/")


class Tokens:
    def __init__(self, users: Mapping[str, UserConfig], environ: Mapping[str, str]) -> None:
        variables = {User(name, user.admin): user.token_env for name, user in users.items()}
        if not variables or (
            environ.get("GAVEL_TOKEN") and "GAVEL_TOKEN" not in variables.values()
        ):
            variables[User(OPERATOR, admin=True)] = "GAVEL_TOKEN"
        self.variables = list(variables.values())
        self._users: dict[bytes, User] = {}
        for user, variable in variables.items():
            token = environ.get(variable, "").strip()
            if not _TOKEN.fullmatch(token):
                raise InputError(
                    f"The API needs a token for the user {user.name!r}: set {variable} to 16 to "
                    f"512 ASCII characters with no spaces. {_MAKE_ONE}"
                )
            other = self._users.setdefault(sha256(token.encode()).digest(), user)
            if other != user:
                raise InputError(
                    f"The users {other.name!r} and {user.name!r} have the same token. {_MAKE_ONE}"
                )

    def holder(self, token: bytes) -> User | None:
        """Takes the same time whichever token this is, or is close to."""
        shown = sha256(token).digest()
        found = [user for known, user in self._users.items() if hmac.compare_digest(known, shown)]
        return found[0] if found else None
