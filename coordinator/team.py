"""Who may give work to which specialist, who answers a question, and what each may spend.

An admin sees and steers every goal, but has none of these rights unless the config names them.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from gavel.protocols.award import Question
from gavel.protocols.config import Config
from gavel.protocols.config.limits import LimitsConfig
from gavel.protocols.config.specialists import SpecialistConfig
from gavel.protocols.config.users import OPERATOR, UserConfig


class Team(NamedTuple):
    config: Config
    users: Mapping[str, UserConfig]
    """As they are now, which may be newer than the rest of the config."""

    @classmethod
    def of(cls, config: Config) -> "Team":
        return cls(config, config.users)

    def is_among(self, user: str, parties: Collection[str]) -> bool:
        names = (user, *self.users[user].groups) if user in self.users else ()
        return any(name in parties for name in ((OPERATOR,) if user == OPERATOR else names))

    def barred(self, user: str) -> set[str]:
        """The specialists that the user may not use. The operator writes the config, so may."""
        return {
            name
            for name, settings in self.config.specialists.items()
            if settings.users and user != OPERATOR and not self.is_among(user, settings.users)
        }

    def why_barred(self, user: str, specialist: str) -> str:
        parties = ", ".join(self.config.specialists[specialist].users or ())
        said = (
            f"The user {user} may not give work to the specialist {specialist}: "
            f"users in [specialists.{specialist}] names only {parties}."
        )
        return " ".join((said, *self.mistakes(specialist)))

    def addressed(self, question: Question, now: float) -> Question:
        """With whom it waits for, and until when."""
        update: dict[str, object] = {"asked_at": now, "approvers": self.approvers(question)}
        settings = self._settings(question)
        if settings and settings.approval_minutes:
            update["expires_at"] = now + 60 * settings.approval_minutes
        return question.model_copy(update=update)

    def approvers(self, question: Question) -> tuple[str, ...]:
        """Empty if it is the owner's. No change to the config makes it theirs once it is asked."""
        settings = self._settings(question)
        return (settings and settings.approvers) or question.approvers

    def _settings(self, question: Question) -> SpecialistConfig | None:
        """They govern a specialist's calls. What the goal means is for its owner to say."""
        return None if question.why == "ask" else self.config.specialists.get(question.specialist)

    def refusal(self, user: str, owner: str, question: Question) -> str | None:
        """Why the user may not answer it, if they may not."""
        if not (approvers := self.approvers(question)):
            is_admin = user == OPERATOR or (user in self.users and self.users[user].admin)
            return None if user == owner or is_admin else f"It is for {owner} to answer."
        if user != owner and self.is_among(user, approvers):
            return None
        said = (
            f"Only {' or '.join(approvers)} may answer the questions of the specialist "
            f"{question.specialist}, and never for a goal of their own."
        )
        return " ".join((said, *self.mistakes(question.specialist)))

    def day_usd(self, user: str) -> float | None:
        """A mistake in a user's section locks them out, and must not lift their cap."""
        section = self.users.get(user) or self.config.users.get(user)
        return section.day_usd if section else None

    def limits_of(self, user: str) -> LimitsConfig:
        own, limits = self.day_usd(user), self.config.limits
        return limits if own is None else limits.model_copy(update={"user_day_usd": own})

    def mistakes(self, specialist: str | None = None) -> list[str]:
        """Names that are nobody's. They let nobody in, so the rest can run."""
        known = {OPERATOR, *self.users, *(g for user in self.users.values() for g in user.groups)}
        return [
            f"specialists.{name}.{field}: there is no user or group {party!r}. "
            "Correct it, or add it to the groups of a user."
            for name, settings in self.config.specialists.items()
            for field, parties in (("users", settings.users), ("approvers", settings.approvers))
            for party in parties or ()
            if party not in known and specialist in (None, name)
        ]
