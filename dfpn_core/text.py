"""Text from users' files, made safe to show: it steers no terminal and gives away no key."""

import re

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_PASSWORD = re.compile(r"(?<=://)([^/\s]*|[^/\s:\[]*:(?![0-9]+/)\S*?)@")
_QUERY = re.compile(r"(https?://[^\s?#]*)\?[^\s#]*", re.IGNORECASE)


def printable(text: object, *, in_lines: bool = False) -> str:
    """Control characters are spelled out as Python spells them. Line breaks may stay."""

    def spelled(sign: re.Match[str]) -> str:
        return sign[0] if in_lines and sign[0] == "\n" else ascii(sign[0])[1:-1]

    return _CONTROL.sub(spelled, without_secrets(str(text)))


def without_secrets(text: str) -> str:
    """Less each address's password and query, in which signed links carry their keys."""
    return _QUERY.sub(r"\1", _PASSWORD.sub("", text))
