"""Addresses with a password or a signature. Only a stand-in is passed on, logged or stored.

The address itself stays in the environment, where this process and its children find it.
"""

import json
import os
import re
from itertools import count

from dfpn_core.text import without_secrets

_VARIABLE = "DFPN_LINKS"
_ADDRESS = re.compile(r"\w+://.*", re.DOTALL)
_NUMBER = re.compile(r"#link\d+")


def concealed(text: str) -> str:
    """`text` with a stand-in for an address that is all of it."""
    if not _ADDRESS.fullmatch(text) or without_secrets(text) == text:
        return text
    links = _links()
    address, hash_sign, fragment = without_secrets(re.sub(r"\s", "%20", text)).partition("#")
    stand_ins = (f"{address}#link{number}{hash_sign}{fragment}" for number in count(1))
    stand_in = next(one for one in stand_ins if links.get(one, text) == text)
    os.environ[_VARIABLE] = json.dumps(links | {stand_in: text})
    return stand_in


def revealed(text: str) -> str:
    return _links().get(text, text)


def public_part(text: str) -> str:
    """What a stand-in shares with those of the same file under other keys."""
    return _NUMBER.sub("", concealed(text))


def _links() -> dict[str, str]:
    return dict(json.loads(os.environ.get(_VARIABLE, "{}")))
