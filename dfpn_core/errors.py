"""Errors that are shown to the user without a traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the cause and the remedy."""


def require_format(what: str, found: object, supported: int) -> None:
    """Refuse stored data whose format version this release does not know."""
    if found != supported:
        raise UserError(
            f"{what} has format version {found}, and this release reads version {supported}. "
            "Upgrade dfpn."
        )
