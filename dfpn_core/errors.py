"""Errors that are shown to the user without a traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the cause and the remedy."""


class ServiceError(UserError):
    """Storage, a registry or a cluster did not answer as it should. A later try may work."""


def require_format(what: str, found: object, latest: int) -> None:
    """Refuse stored data whose format version this release does not know."""
    if found not in range(1, latest + 1):
        raise UserError(
            f"{what} has format version {found}, and this release reads up to version {latest}. "
            "Upgrade dfpn."
        )
