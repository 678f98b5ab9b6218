"""Errors that are shown to the user without a traceback."""

from typing import Any

TRAIN_ANEW = "Restore it, or train anew with --fresh."


class UserError(Exception):
    """Something the user can put right. The message names the cause and the remedy."""


class ServiceError(UserError):
    """Storage, a registry or a cluster did not answer as it should. A later try may work."""


class DamagedError(UserError):
    """A stored file is not as it was written."""

    def __init__(self, file: object, remedy: str) -> None:
        super().__init__(file := str(file), remedy)
        self.file, self.remedy = file, remedy

    def __str__(self) -> str:
        return f"{self.file} is missing or damaged. {self.remedy}"


class RunError(Exception):
    """Work failed in another process, or a recipe of a run did.

    Attributes:
        outcome: What the run's other recipes gave, if any gave a model.
        is_mistake: Whether the user can put it right.
    """

    def __init__(self, message: str, outcome: Any = None, is_mistake: bool = False) -> None:
        super().__init__(message)
        self.outcome, self.is_mistake = outcome, is_mistake


def is_full_disk(error: BaseException | None) -> bool:
    """Whether that is among its causes. Libraries pass it on as text."""
    said = "No space left on device", "Disk quota exceeded", "disk is full"
    return error is not None and (
        any(text in str(error) for text in said) or is_full_disk(error.__cause__)
    )


def full_disk(place: object) -> ServiceError:
    return ServiceError(
        f"The disk is full, so {place} cannot be written. Free some space, as with `dfpn clean`, "
        "and repeat the command."
    )


def require_format(what: str, found: object, latest: int) -> None:
    """Refuse stored data whose format version this release does not know."""
    if found not in range(1, latest + 1):
        raise UserError(
            f"{what} has format version {found}, and this release reads up to version {latest}. "
            "Upgrade dfpn."
        )
