"""What may name a model, and a key in MLflow."""

import re

from dfpn_core.errors import UserError
from dfpn_core.hashing import content_name

NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"


def require_valid_name(name: str) -> None:
    if not re.fullmatch(NAME, name):
        raise UserError(
            f"'{name}' cannot name a model. Give --name up to 100 letters, digits, dots, dashes "
            "and underscores, starting with a letter or digit."
        )


def class_ap_key(protocol: str, name: str) -> str:
    return f"{protocol}/class/{key_part(name)}/AP"


def key_part(text: str) -> str:
    """`text` in the few characters that MLflow allows in a key. Distinct texts stay distinct."""
    plain = re.sub(r"[^\w\- ]", "_", text)[:100]
    return plain if plain == text else f"{plain}-{content_name([text])[:6]}"
